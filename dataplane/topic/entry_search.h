/* Finds the first entry at or after a time, by a binary search that can wait for the disk. */
#pragma once

#include "dataplane/store/log.h"

enum entry_clock {
	CLOCK_OF_BROKER,
	/* Producers' clocks may disagree. The search then ends at some place where time crosses. */
	CLOCK_OF_PRODUCER,
};

struct entry_search {
	uint64_t low, high; /* The answer is in [low, high]. Start with the entries [low, high). */
	uint64_t time_ms;
	enum entry_clock clock;
};

/*
 * Returns 0 once `low` is the answer, which is the first `high` if all are earlier; or log_peek()'s
 * error, and then it can go on later. Entries that have been dropped count as earlier.
 */
int entry_search_run(struct entry_search *search, struct log *log);
