/* Which patterns the broker evaluates, and the hash that clients compare lists by. */
#include "tests/unit/testing.h"

#include <string.h>

#include "control/discovery/topic_list.h"

#define NAMESPACE "persistent://public/default/"

static struct topic_pattern *compile(const char *text, size_t max_len)
{
	struct failure failure;

	return topic_pattern_compile(text, strlen(text), max_len, &failure);
}

static void a_pattern_must_match_the_whole_name_but_for_its_scheme(void **state)
{
	static const struct {
		const char *pattern, *name;
		enum pattern_verdict want;
	} cases[] = {
		{ NAMESPACE "a.*", NAMESPACE "abc", PATTERN_MATCHES },
		{ NAMESPACE "a", NAMESPACE "abc", PATTERN_DIFFERS },
		{ "default/abc", NAMESPACE "abc", PATTERN_DIFFERS },
		{ "public/default/(a|abc)", NAMESPACE "abc", PATTERN_MATCHES },
		{ NAMESPACE "a|b", NAMESPACE "ab", PATTERN_DIFFERS },
		{ "non-" NAMESPACE "a", NAMESPACE "a", PATTERN_MATCHES },
		{ NAMESPACE "a", "non-" NAMESPACE "a", PATTERN_MATCHES },
		{ "^" NAMESPACE "a\\d+$", NAMESPACE "a12", PATTERN_MATCHES },
		{ "\\Q" NAMESPACE "a.[\\E", NAMESPACE "a.[", PATTERN_MATCHES },
		{ "\\Q" NAMESPACE "a.\\E", NAMESPACE "ab", PATTERN_DIFFERS },
		{ NAMESPACE "(?!x)[^\\]0-9]{2}", NAMESPACE "ab", PATTERN_MATCHES },
		{ NAMESPACE ".", NAMESPACE "é", PATTERN_MATCHES },
		{ NAMESPACE "\\w", NAMESPACE "é", PATTERN_DIFFERS },
		{ NAMESPACE "(a+)+[bc]", NAMESPACE "aaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaa",
		  PATTERN_TOO_COSTLY },
	};

	(void)state;
	for (size_t i = 0; i < ARRAY_LEN(cases); i++) {
		struct topic_pattern *pattern = compile(cases[i].pattern, 50);

		if (!pattern || topic_pattern_match(pattern, cases[i].name) != cases[i].want)
			fail_msg("%s on %s", cases[i].pattern, cases[i].name);
		topic_pattern_free(pattern);
	}
}

static void syntax_that_engines_read_differently_is_left_to_the_client(void **state)
{
	static const char *const patterns[] = {
		"",
		"[a-z&&[^b]]",
		"[[:alpha:]]",
		"\\p{Lower}",
		"(?i)a",
		"(*ACCEPT)",
		"a{,2}",
		"(a)\\1",
		"[]a]",
		"[a",
		"a\\",
		"(a",
		"\xff",
		"a\n",
		"topic://public/default/a",
		"persistent://a/b/c|persistent://a/b/d",
	};

	(void)state;
	for (size_t i = 0; i < ARRAY_LEN(patterns); i++)
		if (compile(patterns[i], 100))
			fail_msg("%s was taken", patterns[i]);
}

static void the_scheme_does_not_count_towards_the_length(void **state)
{
	struct topic_pattern *pattern = compile("persistent://a/b/c", 5);

	(void)state;
	assert_non_null(pattern);
	assert_null(compile("persistent://a/b/cd", 5));
	topic_pattern_free(pattern);
}

static void random_patterns_are_taken_or_left_without_harm(void **state)
{
	static const char alphabet[] = "ab.*+?|()[]{}^$\\QE&,:/-<=!1d";
	uint64_t seed = test_seed();
	unsigned taken = 0;

	(void)state;
	for (unsigned i = 0; i < 50000; i++) {
		char text[12] = "";

		for (size_t len = random_below(&seed, sizeof(text)); len--;)
			text[len] = alphabet[random_below(&seed, sizeof(alphabet) - 1)];

		struct topic_pattern *pattern = compile(text, 50);
		taken += pattern && topic_pattern_match(pattern, NAMESPACE "ab") != PATTERN_MATCHES;
		topic_pattern_free(pattern);
	}
	assert_in_range(taken, 1000, 49000);
}

static void the_hash_is_pulsars(void **state)
{
	char *names[] = { NAMESPACE "my-topic", NAMESPACE "orders-partition-10",
			  NAMESPACE "orders-partition-2" };
	char hash[TOPICS_HASH_SIZE];

	(void)state;
	topic_names_hash((struct topic_names){ names, ARRAY_LEN(names) }, hash);
	assert_string_equal(hash, "852b26e5");
	topic_names_hash((struct topic_names){ names, 0 }, hash);
	assert_string_equal(hash, "00000000");
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(a_pattern_must_match_the_whole_name_but_for_its_scheme),
		cmocka_unit_test(syntax_that_engines_read_differently_is_left_to_the_client),
		cmocka_unit_test(the_scheme_does_not_count_towards_the_length),
		cmocka_unit_test(random_patterns_are_taken_or_left_without_harm),
		cmocka_unit_test(the_hash_is_pulsars),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
