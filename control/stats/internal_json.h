/* Reports in the forms that Pulsar has for a managed ledger. A partition is one ledger here. */
#pragma once

#include <jansson.h>

#include "control/stats/records.h"

json_t *internal_stats_json(struct report report);
json_t *internal_info_json(struct report report);
