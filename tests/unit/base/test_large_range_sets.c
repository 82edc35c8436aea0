/* Sets with so many ranges that they are kept in pages. */
#include <stdlib.h>

#include "dataplane/base/heap.h"
#include "dataplane/base/range_set.h"
#include "tests/unit/testing.h"

#define NUMBERS 40000

static void expect_same(const struct range_set *set, const bool *model)
{
	uint64_t at = 0, absent = 0;
	size_t count = 0;

	for (size_t i = 0; i < range_set_page_count(set); i++) {
		const struct range_set *page = range_set_page(set, i);

		assert_in_range(page->count, i > 0, RANGE_PAGE_MAX);
		assert_true(i || !set->count || set->ranges == page->ranges);
		for (size_t j = 0; j < page->count; j++, count++) {
			const struct range *range = &page->ranges[j];

			assert_true(range->first < range->end && (!at || at < range->first));
			for (; at < range->end; at++)
				assert_true(model[at] == (at >= range->first));
		}
	}
	assert_int_equal(count, set->count);
	for (; at < NUMBERS; at++)
		assert_false(model[at]);
	for (uint64_t next_absent = at = NUMBERS; at-- > 0;) {
		next_absent = model[at] ? next_absent : at;
		absent += !model[at];
		assert_true(range_set_next_absent(set, at) == next_absent);
		if (at % 4999 == 0)
			assert_int_equal(range_set_count_absent(set, at, NUMBERS), absent);
	}
}

static void change(struct range_set *set, bool *model, bool adds, uint64_t first, uint64_t length)
{
	uint64_t end = MIN(first + length, NUMBERS);
	bool changes = false;

	for (uint64_t i = first; i < end; i++) {
		changes |= model[i] != adds;
		model[i] = adds;
	}
	assert_int_equal((adds ? range_set_add : range_set_remove)(set, first, end), changes);
}

static void it_matches_a_bitmap_as_it_grows_and_shrinks(void **state)
{
	bool *model = heap_zeroed(NUMBERS, sizeof(*model));
	struct range_set set = { 0 };
	uint64_t random = test_seed();
	size_t most_pages = 0;

	(void)state;
	for (unsigned phase = 0; phase < 24; phase++) {
		/* In eighths: a phase that only adds or only removes ends in few ranges. */
		static const unsigned adding[] = { 4, 4, 8, 4, 0, 4 };

		for (unsigned i = 0; i < 2 * NUMBERS; i++) {
			change(&set, model,
			       random_below(&random, 8) < adding[phase % ARRAY_LEN(adding)],
			       random_below(&random, NUMBERS), random_below(&random, 5));
			if (i % 20000 == 0)
				expect_same(&set, model);
		}
		most_pages = MAX(most_pages, range_set_page_count(&set));
		for (unsigned i = 0; i < 3; i++) {
			change(&set, model, random_below(&random, 2),
			       random_below(&random, 4) ? random_below(&random, NUMBERS) : 0,
			       random_below(&random, NUMBERS));
			expect_same(&set, model);
		}
	}
	assert_true(most_pages > 4);
	range_set_clear(&set);
	free(model);
}

/* In one array this would move some 2 TB. */
static void a_million_holes_are_filled_in_a_scattered_order(void **state)
{
	const uint64_t holes = 1000000, prime = 611953;
	struct range_set set = { 0 };

	(void)state;
	for (uint64_t i = 0; i < holes; i++)
		range_set_add(&set, 2 * i + 1, 2 * i + 2);
	assert_int_equal(set.count, holes);
	assert_int_equal(range_set_count_absent(&set, 0, 2 * holes), holes);
	for (uint64_t i = 0; i < holes; i++) {
		uint64_t hole = 2 * (i * prime % holes);

		assert_true(range_set_add(&set, hole, hole + 1));
	}
	assert_int_equal(set.count, 1);
	assert_int_equal(range_set_next_absent(&set, 0), 2 * holes);
	range_set_clear(&set);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(it_matches_a_bitmap_as_it_grows_and_shrinks),
		cmocka_unit_test(a_million_holes_are_filled_in_a_scattered_order),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
