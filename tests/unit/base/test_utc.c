#include "tests/unit/testing.h"

#include <stdio.h>
#include <time.h>

#include "dataplane/base/random.h"
#include "dataplane/base/utc.h"

static void times_read_as_the_c_library_has_them(void **state)
{
	uint64_t random = test_seed();

	(void)state;
	for (unsigned i = 0; i < 5000; i++) {
		time_t seconds = (time_t)random_below(&random, UINT64_C(1) << 35);
		char expected[UTC_TEXT_SIZE], text[UTC_TEXT_SIZE];
		struct tm parts;

		strftime(expected, sizeof(expected), "%FT%T.007Z", gmtime_r(&seconds, &parts));
		utc_format(text, (uint64_t)seconds * 1000 + 7);
		assert_string_equal(text, expected);
	}
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(times_read_as_the_c_library_has_them),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
