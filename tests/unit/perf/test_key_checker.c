#include "perf/checker.h"
#include "perf/key_checker.h"
#include "tests/unit/perf/fixtures.h"

/* "ax03" is consumer 0 getting, of key x on partition 0, the entry at place 3. */
static void a_key_keeps_its_consumer_and_its_order(void **state)
{
	static const struct {
		const char *arrivals, *fault;
	} cases[] = {
		{ "ax00 by01 ax02 by03", NULL },
		{ "ay01 ax00", NULL },
		{ "ax05 bx10", NULL },
		{ "ax00 ax00", NULL }, /* As on a non-persistent topic. */
		{ "ax00 bx01", "misrouted: key x came to consumers 0 and 1" },
		{ "bx02 by03 bx01", "reordered: consumer 1 got an entry of key x " },
	};

	(void)state;
	for (size_t i = 0; i < ARRAY_LEN(cases); i++) {
		struct key_checker checker = { 0 };
		struct failure failure = { "" };
		int err = 0;

		for (const char *at = cases[i].arrivals; *at; at += at[4] ? 5 : 4) {
			struct incoming message = { .consumer = at[0] - 'a',
						    .key = at + 1,
						    .key_len = 1,
						    .partition = at[2] - '0',
						    .place = log_place_of(1, at[3] - '0') };

			assert_int_equal(err, 0);
			err = key_checker_add(&checker, &message, &failure);
		}
		assert_int_equal(err != 0, cases[i].fault != NULL);
		if (err)
			assert_mentions(failure.text, cases[i].fault);
		key_checker_destroy(&checker);
	}
}

/* "25" is a producer's message 2 arriving from place 5. */
static void places_must_agree_with_the_order_of_sending(void **state)
{
	static const struct {
		const char *arrivals, *fault;
	} cases[] = {
		{ "01 13 27", NULL },
		{ "27 01 13", NULL },
		{ "04 14 24", NULL }, /* A batch. */
		{ "05 13", "reordered: message 1 " },
		{ "13 05", "reordered: message 0 " },
		{ "01 01", "duplicate" },
	};

	(void)state;
	for (size_t i = 0; i < ARRAY_LEN(cases); i++) {
		struct checker checker = { 0 };
		struct failure failure = { "" };
		int err = 0;

		for (const char *at = cases[i].arrivals; *at; at += at[2] ? 3 : 2) {
			assert_int_equal(err, 0);
			err = checker_add_placed(&checker, log_place_of(1, at[1] - '0'),
						 &(struct stamp){ .sequence = at[0] - '0' },
						 &failure);
		}
		assert_int_equal(err != 0, cases[i].fault != NULL);
		if (err)
			assert_mentions(failure.text, cases[i].fault);
		checker_destroy(&checker);
	}
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(a_key_keeps_its_consumer_and_its_order),
		cmocka_unit_test(places_must_agree_with_the_order_of_sending),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
