#include "dataplane/base/range_set.h"

#include <stdlib.h>
#include <string.h>

#include "dataplane/base/heap.h"
#include "dataplane/base/macros.h"

/* The index of the first range whose end is at or above `number`, or the count. */
static size_t first_reaching(const struct range_set *set, uint64_t number)
{
	size_t low = 0, high = set->count;

	while (low < high) {
		size_t middle = low + (high - low) / 2;

		if (set->ranges[middle].end < number)
			low = middle + 1;
		else
			high = middle;
	}
	return low;
}

/* Leaves room on both sides. */
static void recentre(struct range_set *set)
{
	size_t capacity = set->count * 2 + 3;
	struct range *storage = heap_alloc(capacity * sizeof(*storage));
	struct range *ranges = storage + (capacity - set->count) / 2;

	if (set->count)
		memcpy(ranges, set->ranges, set->count * sizeof(*ranges));
	free(set->storage);
	*set = (struct range_set){ ranges, set->count, storage, capacity };
}

static void insert_at(struct range_set *set, size_t at, struct range range)
{
	size_t after = set->count - at;
	bool move_front = at < after;

	if (!set->storage ||
	    (move_front ? set->ranges == set->storage
			: set->ranges + set->count == set->storage + set->capacity))
		recentre(set);
	if (move_front) {
		memmove(set->ranges - 1, set->ranges, at * sizeof(range));
		set->ranges--;
	} else {
		memmove(set->ranges + at + 1, set->ranges + at, after * sizeof(range));
	}
	set->ranges[at] = range;
	set->count++;
}

static void erase_at(struct range_set *set, size_t at, size_t count)
{
	size_t after = set->count - at - count;

	if (!count)
		return;
	if (at < after) {
		memmove(set->ranges + count, set->ranges, at * sizeof(struct range));
		set->ranges += count;
	} else {
		memmove(set->ranges + at, set->ranges + at + count, after * sizeof(struct range));
	}
	set->count -= count;
}

bool range_set_add(struct range_set *set, uint64_t first, uint64_t end)
{
	if (first >= end)
		return false;

	size_t at = first_reaching(set, first);
	if (at == set->count || set->ranges[at].first > end) {
		insert_at(set, at, (struct range){ first, end });
		return true;
	}

	struct range *merged = &set->ranges[at];
	if (merged->first <= first && end <= merged->end)
		return false;

	size_t last = at;
	while (last + 1 < set->count && set->ranges[last + 1].first <= end)
		last++;
	*merged = (struct range){ MIN(first, merged->first), MAX(end, set->ranges[last].end) };
	erase_at(set, at + 1, last - at);
	return true;
}

bool range_set_remove(struct range_set *set, uint64_t first, uint64_t end)
{
	if (first >= end)
		return false;

	size_t at = first_reaching(set, first + 1);
	if (at == set->count || set->ranges[at].first >= end)
		return false;

	struct range cut = set->ranges[at];
	if (cut.first < first) {
		set->ranges[at++].end = first;
		if (cut.end > end) {
			insert_at(set, at, (struct range){ end, cut.end });
			return true;
		}
	}

	size_t kept = at;
	while (kept < set->count && set->ranges[kept].end <= end)
		kept++;
	if (kept < set->count)
		set->ranges[kept].first = MAX(set->ranges[kept].first, end);
	erase_at(set, at, kept - at);
	return true;
}

uint64_t range_set_next_absent(const struct range_set *set, uint64_t from)
{
	size_t at = first_reaching(set, from);

	return at < set->count && set->ranges[at].first <= from ? set->ranges[at].end : from;
}

uint64_t range_set_count_absent(const struct range_set *set, uint64_t first, uint64_t end)
{
	if (first >= end)
		return 0;

	uint64_t absent = end - first;
	for (size_t at = first_reaching(set, first); at < set->count && set->ranges[at].first < end;
	     at++)
		absent -= MIN(set->ranges[at].end, end) - MAX(set->ranges[at].first, first);
	return absent;
}

void range_set_clear(struct range_set *set)
{
	free(set->storage);
	*set = (struct range_set){ 0 };
}
