#include "perf/checker.h"

#include <errno.h>
#include <stdlib.h>

#include "dataplane/base/heap.h"
#include "dataplane/base/range_set.h"

struct origin {
	/* The numbers that should have been seen by now. */
	struct range span;
	/* Those among them that were not. Keeping these makes an orderly stream cost nothing. */
	struct range_set gaps;
	uint16_t producer, partition;
	log_place place_of_highest;
	uint64_t next_for_consumer[];
};

static struct origin *origin_create(struct checker *checker, const struct stamp *stamp)
{
	struct origin *origin =
		heap_zeroed(1, sizeof(*origin) + checker->consumer_count * sizeof(uint64_t));

	origin->producer = stamp->producer;
	origin->partition = stamp->partition;
	if (checker->joins_midstream)
		origin->span = (struct range){ stamp->sequence, stamp->sequence };
	idmap_put_pointer(&checker->origins, stamp->origin, origin);
	return origin;
}

void checker_destroy(struct checker *checker)
{
	struct origin *origin;

	for (uint32_t at = 0; (origin = idmap_next_pointer(&checker->origins, &at));) {
		range_set_clear(&origin->gaps);
		free(origin);
	}
	idmap_clear(&checker->origins);
}

static void open_gap(struct checker *checker, struct origin *origin, uint64_t first, uint64_t end)
{
	range_set_add(&origin->gaps, first, end);
	checker->missing += end - first;
}

/* For a message that does not simply extend the span. False if it was seen before. */
static bool mark_out_of_turn(struct checker *checker, struct origin *origin, uint64_t sequence)
{
	if (sequence > origin->span.end) {
		open_gap(checker, origin, origin->span.end, sequence);
		origin->span.end = sequence + 1;
	} else if (sequence < origin->span.first) {
		open_gap(checker, origin, sequence + 1, origin->span.first);
		origin->span.first = sequence;
	} else if (range_set_remove(&origin->gaps, sequence, sequence + 1)) {
		checker->missing--;
	} else {
		return false;
	}
	return true;
}

/* Returns the message's origin, or NULL with what is wrong in `failure`. */
static inline struct origin *mark_seen(struct checker *checker, const struct stamp *stamp,
				       struct failure *failure)
{
	struct origin *origin = idmap_get_pointer(&checker->origins, stamp->origin);

	if (UNLIKELY(!origin)) {
		if (checker->origins.count == CHECKER_MAX_ORIGINS) {
			failure_set(failure, -EPROTO,
				    "cannot check over %d pairs of producer and partition",
				    CHECKER_MAX_ORIGINS);
			return NULL;
		}
		origin = origin_create(checker, stamp);
	}

	if (stamp->sequence == origin->span.end) {
		origin->span.end++;
	} else if (!mark_out_of_turn(checker, origin, stamp->sequence)) {
		failure_set(failure, -EPROTO, "duplicate: " STAMP_FORMAT " arrived twice",
			    STAMP_ARGUMENTS(stamp));
		return NULL;
	} else if (origin->gaps.count > CHECKER_MAX_GAPS_PER_ORIGIN) {
		failure_set(failure, -EPROTO, "lost: over %d gaps precede " STAMP_FORMAT,
			    CHECKER_MAX_GAPS_PER_ORIGIN, STAMP_ARGUMENTS(stamp));
		return NULL;
	}
	return origin;
}

int checker_add_placed(struct checker *checker, log_place place, const struct stamp *stamp,
		       struct failure *failure)
{
	struct origin *origin = mark_seen(checker, stamp, failure);

	if (!origin)
		return -EPROTO;

	bool is_highest = stamp->sequence + 1 == origin->span.end;
	if (UNLIKELY(is_highest ? place < origin->place_of_highest
				: place > origin->place_of_highest))
		return failure_set(failure, -EPROTO,
				   "reordered: " STAMP_FORMAT " was stored out of its turn",
				   STAMP_ARGUMENTS(stamp));
	if (is_highest)
		origin->place_of_highest = place;
	return 0;
}

int checker_add(struct checker *checker, uint32_t consumer, const struct stamp *stamp,
		struct failure *failure)
{
	struct origin *origin = mark_seen(checker, stamp, failure);

	if (!origin)
		return -EPROTO;

	uint64_t *next = &origin->next_for_consumer[consumer];
	if (UNLIKELY(stamp->sequence < *next))
		return failure_set(failure, -EPROTO,
				   "reordered: consumer %u got " STAMP_FORMAT " after message %llu",
				   consumer, STAMP_ARGUMENTS(stamp), (unsigned long long)*next - 1);
	*next = stamp->sequence + 1;
	return 0;
}

bool checker_has_reached(const struct checker *checker, const struct stamp *stamp)
{
	const struct origin *origin = idmap_get_pointer(&checker->origins, stamp->origin);

	return origin && stamp->sequence < origin->span.end;
}

bool checker_find_missing(const struct checker *checker, struct stamp *stamp)
{
	const struct origin *origin;

	for (uint32_t at = 0; (origin = idmap_next_pointer(&checker->origins, &at));) {
		if (origin->gaps.count) {
			*stamp = (struct stamp){ .producer = origin->producer,
						 .partition = origin->partition,
						 .sequence = origin->gaps.ranges[0].first };
			return true;
		}
	}
	return false;
}
