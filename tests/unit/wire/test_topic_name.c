#include "tests/unit/testing.h"

#include <errno.h>
#include <stdio.h>
#include <string.h>

#include "dataplane/wire/topic_name.h"

static void names_are_expanded_and_split(void **state)
{
	static const struct {
		const char *text, *full;
		int32_t partition;
	} cases[] = {
		{ "t", "persistent://public/default/t", -1 },
		{ "acme/prod/t", "persistent://acme/prod/t", -1 },
		{ "non-persistent://a-b/n.1=x:y/t", "non-persistent://a-b/n.1=x:y/t", -1 },
		{ "a b+主题😀", "persistent://public/default/a b+主题😀", -1 },
		{ "t-partition-0", "persistent://public/default/t-partition-0", 0 },
		{ "t-partition-1-partition-12",
		  "persistent://public/default/t-partition-1-partition-12", 12 },
		{ "t-partition-01", "persistent://public/default/t-partition-01", -1 },
		{ "t-partition--1", "persistent://public/default/t-partition--1", -1 },
		{ "t-partition-", "persistent://public/default/t-partition-", -1 },
		{ "t-partition-2147483648", "persistent://public/default/t-partition-2147483648",
		  -1 },
	};
	struct topic_name name;
	struct failure failure;

	(void)state;
	for (size_t i = 0; i < ARRAY_LEN(cases); i++) {
		if (topic_name_parse(&name, cases[i].text, &failure))
			fail_msg("%s: %s", cases[i].text, failure.text);
		assert_string_equal(name.full, cases[i].full);
		assert_int_equal(name.len, strlen(cases[i].full));
		assert_int_equal(name.partition, cases[i].partition);
		assert_int_equal(name.persistent, cases[i].full[0] == 'p');
		assert_int_equal(name.base_len == name.len, cases[i].partition < 0);
		assert_string_equal(name.full + name.local_at, strrchr(name.full, '/') + 1);
		assert_int_equal(name.namespace_at + name.namespace_len + 1, name.local_at);
	}
}

static void bad_names_are_refused_with_the_cause(void **state)
{
	static const struct {
		const char *text;
		int err;
		const char *cause;
	} cases[] = {
		{ "", -EINVAL, "must be TOPIC" },
		{ "ns/t", -EINVAL, "must be TOPIC" },
		{ "a/b/c/d", -EINVAL, "legacy" },
		{ "persistent://a/b/", -EINVAL, "must be TOPIC" },
		{ "persistent:///b/t", -EINVAL, "tenant or namespace" },
		{ "persistent://a b/c/t", -EINVAL, "tenant or namespace" },
		{ "persistent://a/../t", -EINVAL, "tenant or namespace" },
		{ "..", -EINVAL, "may not be named" },
		{ " ", -EINVAL, "blank" },
		{ "-partition-3", -EINVAL, "blank" },
		{ "http://a/b/t", -EINVAL, "scheme" },
		{ "line\nbreak", -EINVAL, "control" },
		{ "\xc2\x9b", -EINVAL, "control" },
		{ "\xff", -EINVAL, "UTF-8" },
		{ "\xc0\xaf", -EINVAL, "UTF-8" },
		{ "\xe4\xb8", -EINVAL, "UTF-8" },
		{ "\xed\xa0\x80", -EINVAL, "UTF-8" },
		{ "persistent://prop/use/ns/t", -ENOTSUP, "legacy" },
		{ "topic://a/b/t", -ENOTSUP, "scalable" },
	};
	struct topic_name name;
	struct failure failure;

	(void)state;
	for (size_t i = 0; i < ARRAY_LEN(cases); i++)
		if (topic_name_parse(&name, cases[i].text, &failure) != cases[i].err ||
		    !strstr(failure.text, cases[i].cause))
			fail_msg("case %zu: %s", i, failure.text);
	assert_int_equal(topic_name_parse_bytes(&name, "a\0b", 3, &failure), -EINVAL);
	assert_int_equal(topic_name_parse_bytes(&name, NULL, 0, &failure), -EINVAL);
}

static void the_longest_name_still_has_partitions(void **state)
{
	int local_len = TOPIC_BASE_NAME_MAX - (int)strlen("persistent://public/default/");
	struct topic_name base, partition, parsed;
	struct failure failure;
	char text[2 * TOPIC_NAME_SIZE];

	(void)state;
	snprintf(text, sizeof(text), "%0*d", local_len, 7);
	assert_int_equal(topic_name_parse(&base, text, &failure), 0);
	topic_name_of_partition(&partition, &base, INT32_MAX);
	assert_int_equal(topic_name_parse(&parsed, partition.full, &failure), 0);
	assert_int_equal(parsed.partition, INT32_MAX);
	assert_int_equal(parsed.len, partition.len);
	for (int len = local_len + 1; len < (int)sizeof(text); len++) {
		snprintf(text, sizeof(text), "%0*d", len, 7);
		assert_int_equal(topic_name_parse_bytes(&base, text, (size_t)len, &failure),
				 -EINVAL);
	}
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(names_are_expanded_and_split),
		cmocka_unit_test(bad_names_are_refused_with_the_cause),
		cmocka_unit_test(the_longest_name_still_has_partitions),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
