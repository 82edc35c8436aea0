/*
 * The series that a survey yields. The highest-ranking partitions get their own. The rest of each
 * namespace share one without a `topic` label, so that a sum over either counts each just once.
 */
#pragma once

#include <event2/buffer.h>

#include "control/stats/records.h"

/* Subscriptions have series of their own up to this many times the limit on topics. */
#define SUBSCRIPTION_SERIES_PER_TOPIC 4

struct topic_metrics;

/* `labels`, which every series gets, outlives it. */
struct topic_metrics *topic_metrics_create(const char *labels, size_t max_topics);
void topic_metrics_destroy(struct topic_metrics *metrics);

void topic_metrics_add(struct topic_metrics *metrics, struct report report);

/* After the last report. Writes one family each time, and returns whether there are more. */
bool topic_metrics_write_next(struct topic_metrics *metrics, struct evbuffer *text);
