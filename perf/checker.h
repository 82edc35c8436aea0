/*
 * Finds duplicates, reordering and gaps among the messages of each origin: one producer on one
 * partition in one run. Each consumer must see an origin's messages in rising order, and together
 * they must see each one once. That is Shared's promise, and Exclusive's when there is one
 * consumer.
 */
#pragma once

#include <stdbool.h>

#include "dataplane/base/failure.h"
#include "dataplane/base/idmap.h"
#include "perf/driver.h"

/* Beyond either bound the check fails. */
#define CHECKER_MAX_ORIGINS (1 << 22)
#define CHECKER_MAX_GAPS_PER_ORIGIN (1 << 20)

/* Set the first two fields, and the rest to zero. */
struct checker {
	uint32_t consumer_count;
	/* What precedes an origin's lowest message is not missing. */
	bool joins_midstream;

	struct idmap origins;
	uint64_t missing; /* Messages not yet seen, though a later one was. */
};

void checker_destroy(struct checker *checker);

/* Returns 0, or -EPROTO with what is wrong in `failure`. */
int checker_add(struct checker *checker, uint32_t consumer, const struct stamp *stamp,
		struct failure *failure);

/*
 * In place of checker_add(), where one key may overtake another. It asks only that the origin's
 * messages were stored in order, by comparing each with the highest so far.
 */
int checker_add_placed(struct checker *checker, log_place place, const struct stamp *stamp,
		       struct failure *failure);

/* Whether this message or a later one of its origin was seen. */
bool checker_has_reached(const struct checker *checker, const struct stamp *stamp);

/* Names one of the missing messages. False if there is none. */
bool checker_find_missing(const struct checker *checker, struct stamp *stamp);

/* "message 7 of producer 0 on partition 3" */
#define STAMP_FORMAT "message %llu of producer %u on partition %u"
#define STAMP_ARGUMENTS(stamp) \
	(unsigned long long)(stamp)->sequence, (stamp)->producer, (stamp)->partition
