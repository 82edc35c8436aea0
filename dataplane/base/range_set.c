#include "dataplane/base/range_set.h"

#include <stdlib.h>
#include <string.h>

#include "dataplane/base/heap.h"
#include "dataplane/base/macros.h"

/* The index of the first range whose end is at or above `number`, or the count. */
static size_t first_reaching(const struct range_set *set, uint64_t number)
{
	size_t low = 0, left = set->count;

	if (!left || set->ranges[left - 1].end < number)
		return left;
	/* Without a branch, which would be mispredicted at every other level. */
	for (; left > 1; left -= left / 2)
		low += (set->ranges[low + left / 2 - 1].end < number) * (left / 2);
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
	*set = (struct range_set){ ranges, set->count, storage, capacity, NULL };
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

static bool add_to_page(struct range_set *set, uint64_t first, uint64_t end)
{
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

static bool remove_from_page(struct range_set *set, uint64_t first, uint64_t end)
{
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

static struct range *last_range(const struct range_set *page)
{
	return &page->ranges[page->count - 1];
}

/* The index of the page that has the first range reaching `number`, or else of the last. */
static size_t page_reaching(const struct range_set *set, uint64_t number)
{
	size_t low = 0, high = range_set_page_count(set) - 1;

	if (high && last_range(&set->pages->at[high - 1])->end < number)
		return high;
	while (low < high) {
		size_t middle = low + (high - low) / 2;

		if (last_range(&set->pages->at[middle])->end < number)
			low = middle + 1;
		else
			high = middle;
	}
	return low;
}

static void split_page(struct range_set *set, size_t index)
{
	struct range_pages *pages = set->pages;

	if (pages->count == pages->capacity) {
		pages->capacity *= 2;
		set->pages = pages =
			heap_resize(pages, 1, sizeof(*pages) + pages->capacity * sizeof(*set));
	}
	struct range_set *page = &pages->at[index];
	size_t kept = page->count / 2;

	memmove(page + 2, page + 1, (pages->count++ - index - 1) * sizeof(*page));
	page[1] = (struct range_set){ .ranges = page->ranges + kept, .count = page->count - kept };
	recentre(&page[1]);
	page->count = kept;
	recentre(page);
}

static void begin_pages(struct range_set *set)
{
	struct range_pages *pages = heap_alloc(sizeof(*pages) + 2 * sizeof(*set));

	*pages = (struct range_pages){ .count = 1, .capacity = 2 };
	pages->at[0] = *set;
	set->storage = NULL;
	set->capacity = 0;
	set->pages = pages;
	split_page(set, 0);
	set->ranges = set->pages->at[0].ranges;
}

/* Restores the rules after a change to the pages in [first, end). Only the first can have grown. */
static void tidy_pages(struct range_set *set, size_t first, size_t end)
{
	struct range_pages *pages = set->pages;
	size_t kept = first;

	for (size_t i = first; i < end; i++) {
		if (pages->at[i].count)
			pages->at[kept++] = pages->at[i];
		else
			free(pages->at[i].storage);
	}
	if (kept < end) {
		memmove(&pages->at[kept], &pages->at[end], (pages->count - end) * sizeof(*set));
		pages->count -= end - kept;
	}
	if (kept > first && pages->at[first].count > RANGE_PAGE_MAX)
		split_page(set, first);
	pages = set->pages;
	if (pages->count > 1) {
		set->ranges = pages->at[0].ranges;
		return;
	}
	*set = pages->count ? pages->at[0] : (struct range_set){ 0 };
	free(pages);
}

static bool add_to_pages(struct range_set *set, uint64_t first, uint64_t end)
{
	size_t index = page_reaching(set, first), next = index + 1;
	struct range_set *page = &set->pages->at[index];

	set->count -= page->count;
	bool changed = add_to_page(page, first, end);

	set->count += page->count;
	/* Its last range swallows what it now touches in later pages. */
	for (; next < set->pages->count && set->pages->at[next].ranges->first <= end; next++) {
		struct range_set *later = &set->pages->at[next];
		uint64_t merged_end = range_set_next_absent(later, end);

		set->count -= later->count;
		remove_from_page(later, 0, merged_end);
		set->count += later->count;
		last_range(page)->end = merged_end;
	}
	tidy_pages(set, index, next);
	return changed;
}

static bool remove_from_pages(struct range_set *set, uint64_t first, uint64_t end)
{
	size_t index = page_reaching(set, first + 1), next = index;
	bool changed = false;

	for (; next < set->pages->count && set->pages->at[next].ranges->first < end; next++) {
		struct range_set *page = &set->pages->at[next];

		set->count -= page->count;
		changed |= remove_from_page(page, first, end);
		set->count += page->count;
	}
	tidy_pages(set, index, next);
	return changed;
}

bool range_set_add(struct range_set *set, uint64_t first, uint64_t end)
{
	if (first >= end)
		return false;
	if (UNLIKELY(set->pages))
		return add_to_pages(set, first, end);

	bool changed = add_to_page(set, first, end);
	if (UNLIKELY(set->count > RANGE_PAGE_MAX))
		begin_pages(set);
	return changed;
}

bool range_set_remove(struct range_set *set, uint64_t first, uint64_t end)
{
	if (first >= end)
		return false;
	if (UNLIKELY(set->pages))
		return remove_from_pages(set, first, end);

	bool changed = remove_from_page(set, first, end);
	if (UNLIKELY(set->count > RANGE_PAGE_MAX))
		begin_pages(set);
	return changed;
}

uint64_t range_set_next_absent(const struct range_set *set, uint64_t from)
{
	if (UNLIKELY(set->pages))
		set = &set->pages->at[page_reaching(set, from)];

	size_t at = first_reaching(set, from);
	return at < set->count && set->ranges[at].first <= from ? set->ranges[at].end : from;
}

uint64_t range_set_count_absent(const struct range_set *set, uint64_t first, uint64_t end)
{
	if (first >= end)
		return 0;

	uint64_t absent = end - first;
	for (size_t i = page_reaching(set, first); i < range_set_page_count(set); i++) {
		const struct range_set *page = range_set_page(set, i);

		for (size_t at = first_reaching(page, first); at < page->count; at++) {
			if (page->ranges[at].first >= end)
				return absent;
			absent -=
				MIN(page->ranges[at].end, end) - MAX(page->ranges[at].first, first);
		}
	}
	return absent;
}

void range_set_clear(struct range_set *set)
{
	for (size_t i = 0; i < range_set_page_count(set); i++)
		free(range_set_page(set, i)->storage);
	free(set->pages);
	*set = (struct range_set){ 0 };
}
