/*
 * Adds up the reports of a topic's partitions. As in Pulsar, subscriptions are matched by name, and
 * publishers and consumers by their places in the lists.
 */
#pragma once

#include <jansson.h>

#include "control/stats/records.h"

struct stats_sum;

struct stats_sum *stats_sum_create(void);
void stats_sum_destroy(struct stats_sum *sum);

/* Returns about how many bytes the reply has grown by. */
size_t stats_sum_add(struct stats_sum *sum, struct report report);

/* After at least one report. */
json_t *stats_sum_json(const struct stats_sum *sum);
