/* Reports in the form of Pulsar's TopicStats. A field that has no meaning here is left out. */
#pragma once

#include <jansson.h>

#include "control/stats/records.h"

json_t *stats_json(struct report report);

/* Its parts, for sums. The arrays and objects of clients and subscriptions are empty. */
json_t *topic_json(const struct partition_record *partition);
json_t *publisher_json(const struct measurement *in);
json_t *subscription_json(const struct subscription_record *subscription);
json_t *consumer_json(const struct consumer_figures *figures);
