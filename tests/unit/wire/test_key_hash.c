#include "tests/unit/testing.h"

#include <string.h>

#include "dataplane/base/macros.h"
#include "dataplane/wire/key_hash.h"

static struct metadata_text text(const char *string)
{
	return (struct metadata_text){ (const uint8_t *)string, string ? strlen(string) : 0 };
}

static uint16_t hash_of(const char *key, bool is_base64, const char *ordering_key)
{
	return key_hash_of(&(struct entry_facts){
		.key = text(key), .key_is_base64 = is_base64, .ordering_key = text(ordering_key) });
}

/* The numbers are Guava's Murmur3, reduced as Pulsar 4 does for sticky ranges. */
static void keys_fall_where_applications_expect(void **state)
{
	static const struct {
		const char *key, *base64;
		uint16_t hash;
	} cases[] = {
		{ "", "", 1 },
		{ "a", "YQ==", 27058 },
		{ "ab", "YWI=", 55135 },
		{ "abc", "YWJj", 37882 },
		{ "hello", "aGVsbG8", 64071 },
		{ "😀", "8J+YgA==", 12026 },
	};

	(void)state;
	for (size_t i = 0; i < ARRAY_LEN(cases); i++) {
		assert_int_equal(hash_of(cases[i].key, false, NULL), cases[i].hash);
		assert_int_equal(hash_of(cases[i].base64, true, NULL), cases[i].hash);
		assert_int_equal(hash_of("overruled", true, cases[i].key), cases[i].hash);
	}
	assert_int_equal(hash_of(NULL, false, NULL), hash_of("NONE_KEY", false, NULL));
}

static void a_long_encoded_key_is_decoded_whole(void **state)
{
	char key[3 * 500 + 1] = "", base64[4 * 500 + 1] = "";

	(void)state;
	for (size_t i = 0; i < sizeof(key) - 1; i++)
		key[i] = "abc"[i % 3];
	for (size_t i = 0; i < sizeof(base64) - 1; i++)
		base64[i] = "YWJj"[i % 4];
	assert_int_equal(hash_of(base64, true, NULL), hash_of(key, false, NULL));
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(keys_fall_where_applications_expect),
		cmocka_unit_test(a_long_encoded_key_is_decoded_whole),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
