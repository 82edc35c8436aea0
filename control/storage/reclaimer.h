/*
 * What the storage thread does between requests to give disk space back: it trims closed ledgers,
 * rewrites sparse segments and deletes idle spares.
 */
#pragma once

#include <pthread.h>

#include "control/storage/inventory.h"

/* All else is zero at first. */
struct reclaimer {
	struct inventory *inventory;
	pthread_mutex_t *lock; /* The inventory's. The calls below take it. */
	uint64_t survey_us;
	struct rewrite *rewrite;
	uint64_t next_target; /* 0 until rewrites have a stream. */
	bool has_warned;      /* Of a failure that may pass, since the last success. */
};

/* Does a bounded piece of work. Returns when there is more, on the monotonic clock. */
uint64_t reclaimer_step(struct reclaimer *reclaimer);

/* Gives up a rewrite that is under way. */
void reclaimer_stop(struct reclaimer *reclaimer);
