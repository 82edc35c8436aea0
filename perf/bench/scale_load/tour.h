/* Does the same to many topics, a window of them at a time, over one connection. */
#pragma once

#include "perf/bench/scale_load/peer.h"

enum tour_kind {
	TOUR_FILL,    /* Creates the topic, its subscription and its message. */
	TOUR_LOOK_UP, /* What a client asks before it attaches: the partitions, then the broker. */
	TOUR_READ,    /* Checks the message, and leaves it unacknowledged. */
};

struct tour_plan {
	enum tour_kind kind;
	uint16_t port;
	uint32_t first, count; /* Of the topics' numbers. */
	/* 0: all, in order. Otherwise so many scattered ones, one at a time, or as many as 10 s
	 * allow. */
	uint32_t samples;
};

/* Prints the result as JSON. */
void tour_run(struct transport *transport, const struct tour_plan *plan);
