/*
 * A set of 64-bit numbers, as sorted ranges that neither touch nor overlap. All zeros is empty.
 * A change moves the ranges on its shorter side, so changes near either end are cheap.
 *
 * A set that outgrows RANGE_PAGE_MAX ranges splits into pages, so that no change moves many more.
 */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#define RANGE_PAGE_MAX 1024

struct range {
	uint64_t first;
	uint64_t end; /* One past the last. */
};

struct range_set {
	struct range
		*ranges; /* The lowest. Unless there are pages, the rest follow in `storage`. */
	size_t count;
	struct range *storage;
	size_t capacity;
	struct range_pages *pages;
};

/* At least two. Each is a set that is not empty and has no pages. */
struct range_pages {
	size_t count, capacity;
	struct range_set at[];
};

/* To visit every range of a set that may be large. A small set is its own only page. */
static inline size_t range_set_page_count(const struct range_set *set)
{
	return set->pages ? set->pages->count : 1;
}

static inline const struct range_set *range_set_page(const struct range_set *set, size_t index)
{
	return set->pages ? &set->pages->at[index] : set;
}

/* Both take [first, end), which may be empty, and return whether the set changed. */
bool range_set_add(struct range_set *set, uint64_t first, uint64_t end);
bool range_set_remove(struct range_set *set, uint64_t first, uint64_t end);

/* The lowest number at or above `from` that is not in the set. */
uint64_t range_set_next_absent(const struct range_set *set, uint64_t from);

/* How many of [first, end) are not in the set. */
uint64_t range_set_count_absent(const struct range_set *set, uint64_t first, uint64_t end);

static inline bool range_set_contains(const struct range_set *set, uint64_t number)
{
	return range_set_next_absent(set, number) != number;
}

/* Frees the storage and leaves the set empty. */
void range_set_clear(struct range_set *set);
