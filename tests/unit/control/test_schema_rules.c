#include <stdlib.h>

#include "control/schemas/rest_form.h"
#include "dataplane/base/base64.h"
#include "dataplane/base/heap.h"
#include "tests/unit/control/schema_texts.h"
#include "tests/unit/testing.h"

#define AVRO(fields) schema_of(SCHEMA_AVRO, RECORD("R", fields))
#define PLAIN(type) schema_of(type, "")
#define A FIELD("a", "'int'")
#define B FIELD("b", "'int'")
#define MAYBE_A OPTIONAL("a", "'int'", "0")
#define MAYBE_TEXT_A OPTIONAL("a", "'string'", "''")

#define SCHEMAS(...)                      \
	(struct schema[]){ __VA_ARGS__ }, \
		sizeof((struct schema[]){ __VA_ARGS__ }) / sizeof(struct schema)

static struct history history_of(const struct schema *schemas, size_t count)
{
	struct history history = { .records = heap_zeroed(count + 1, sizeof(*history.records)),
				   .record_count = count };
	char key[RECORD_KEY_SIZE];

	for (size_t i = 0; i < count; i++) {
		history_key("/schemas/t/n/topic/", i, key);
		history.records[i].key = heap_string(key);
		history.records[i].value = history_encode_version(&schemas[i], 1);
		history.bytes += strlen(history.records[i].value);
	}
	return history;
}

struct verdict {
	struct schema_result result;
	bool adds;
};

static struct verdict decide(struct schema_request request, struct schema_policy policy,
			     const struct schema *schemas, size_t count)
{
	struct history history = history_of(schemas, count);
	struct schema_decision decision;

	schema_decide(&request, &policy, &history, 2, &decision);

	struct verdict verdict = { decision.result, decision.record };
	free(decision.record);
	history_clear(&history);
	return verdict;
}

static struct verdict upload(struct schema schema, const struct schema *schemas, size_t count)
{
	return decide((struct schema_request){ .verb = SCHEMA_UPLOAD, .schema = schema },
		      (struct schema_policy){ .strategy = STRATEGY_FULL }, schemas, count);
}

static void expect_version(struct verdict verdict, uint64_t version, bool adds)
{
	if (verdict.result.status != SCHEMA_OK)
		fail_msg("%s", verdict.result.reason.text);
	assert_true(verdict.result.has_version);
	assert_int_equal(verdict.result.version, version);
	assert_int_equal(verdict.adds, adds);
}

static void expect_refusal(struct verdict verdict, enum schema_status status, const char *cause)
{
	assert_contains(verdict.result.reason.text, cause);
	assert_int_equal(verdict.result.status, status);
	assert_false(verdict.adds);
}

static void each_strategy_admits_what_pulsar_does(void **state)
{
	/* A verdict for each of ALWAYS_INCOMPATIBLE, ALWAYS_COMPATIBLE, B, F, FULL, B_T, F_T,
	 * FULL_T. */
	const struct {
		struct schema first, latest, candidate;
		const char *producer, *consumer;
	} cases[] = {
		{ AVRO(""), AVRO(MAYBE_A), AVRO(OPTIONAL("b", "'int'", "0")), "-+++++++",
		  "-+++++++" },
		{ AVRO(A), AVRO(MAYBE_A), AVRO(A "," B), "-+-+--+-", "-+------" },
		{ AVRO(A "," B), AVRO(B "," A), AVRO(A), "-++--+--", "-++++++-" },
		{ AVRO(MAYBE_A), AVRO(""), AVRO(MAYBE_TEXT_A), "-++++---", "-++++-+-" },
		{ AVRO(A), AVRO(MAYBE_A), AVRO(""), "-+++++--", "-++++++-" },
		{ AVRO(""), AVRO(MAYBE_A), AVRO(A), "-++++-+-", "-++++-+-" },
		{ PLAIN(SCHEMA_STRING), AVRO(A), AVRO(MAYBE_A), "-++++---", "-++++-+-" },
		{ AVRO(A), AVRO(MAYBE_A), schema_of(SCHEMA_JSON, RECORD("R", A)), "-+------",
		  "-+------" },
		/* A producer may return to any version. A consumer must still read the latest. */
		{ AVRO(A), AVRO(B), AVRO(A), "++++++++", "-+------" },
		{ AVRO(A), AVRO(B), AVRO(B), "++++++++", "+++++-+-" },
	};

	(void)state;
	for (size_t i = 0; i < ARRAY_LEN(cases); i++) {
		for (int is_consumer = 0; is_consumer < 2; is_consumer++) {
			const char *want = is_consumer ? cases[i].consumer : cases[i].producer;
			struct schema_request request = {
				.verb = is_consumer ? SCHEMA_ADMIT_CONSUMER : SCHEMA_ADMIT_PRODUCER,
				.schema = cases[i].candidate,
			};
			char got[9] = "";

			for (size_t j = 0; j < 8; j++) {
				struct verdict verdict = decide(
					request,
					(struct schema_policy){ STRATEGY_ALWAYS_INCOMPATIBLE + j,
								true, false },
					SCHEMAS(cases[i].first, cases[i].latest));

				got[j] = verdict.result.status == SCHEMA_OK ? '+' : '-';
				assert_false(is_consumer && verdict.adds);
			}
			if (strcmp(got, want) != 0)
				fail_msg("case %zu, consumer %d: %s", i, is_consumer, got);
		}
	}
}

static void an_equal_schema_gets_its_old_version(void **state)
{
	struct schema documented = AVRO("{'name':'a','type':{'type':'int'},'doc':'A count'}");

	(void)state;
	expect_version(upload(documented, NULL, 0), 0, true);
	expect_version(upload(documented, SCHEMAS(AVRO(A), AVRO(B))), 0, false);
	expect_version(upload(AVRO(MAYBE_A), SCHEMAS(AVRO(B), AVRO(A))), 2, true);
	/* Only Avro definitions are looked into. */
	expect_version(upload(schema_of(SCHEMA_STRING, "null"), SCHEMAS(PLAIN(SCHEMA_STRING))), 1,
		       true);
	expect_version(upload(pair_of(AVRO(A), documented), SCHEMAS(pair_of(AVRO(A), AVRO(A)))), 1,
		       true);
}

static void the_policies_hold_back_clients_but_not_uploads(void **state)
{
	struct schema_policy open = { STRATEGY_FULL, true, false },
			     strict = { STRATEGY_FULL, false, true };
	struct schema_request bytes = { .verb = SCHEMA_ADMIT_PRODUCER };
	struct schema_request producer = { .verb = SCHEMA_ADMIT_PRODUCER, .schema = AVRO(A) };
	struct schema_request consumer = { .verb = SCHEMA_ADMIT_CONSUMER, .schema = AVRO(A) };

	(void)state;
	assert_int_equal(decide(bytes, open, SCHEMAS(AVRO(A))).result.status, SCHEMA_OK);
	assert_false(decide(bytes, open, SCHEMAS(AVRO(A))).result.has_version);
	assert_int_equal(decide(bytes, strict, NULL, 0).result.status, SCHEMA_OK);
	expect_refusal(decide(bytes, strict, SCHEMAS(AVRO(A))), SCHEMA_INCOMPATIBLE, "Enforced");

	expect_version(decide(producer, strict, SCHEMAS(AVRO(A))), 0, false);
	expect_refusal(decide(producer, strict, SCHEMAS(AVRO(MAYBE_A))), SCHEMA_INCOMPATIBLE,
		       "auto updating");
	expect_version(upload(AVRO(A), SCHEMAS(AVRO(MAYBE_A))), 1, true);

	expect_refusal(decide(consumer, open, NULL, 0), SCHEMA_INCOMPATIBLE, "in use without");
	consumer.topic_is_idle = true;
	expect_version(decide(consumer, open, NULL, 0), 0, true);
	expect_refusal(decide(consumer, strict, NULL, 0), SCHEMA_INCOMPATIBLE, "auto updating");
	assert_false(decide(consumer, open, SCHEMAS(AVRO(MAYBE_A))).adds);
}

static void each_type_has_its_own_valid_data(void **state)
{
	struct schema nested = PLAIN(SCHEMA_STRING), cut = pair_of(AVRO(A), AVRO(A));
	struct schema from_cpp = pair_of(PLAIN(SCHEMA_STRING), AVRO(A));
	enum schema_type int64;

	(void)state;
	assert_true(schema_type_parse("INT64", &int64));
	assert_int_equal(int64, 9);
	expect_version(upload(PLAIN(int64), NULL, 0), 0, true);
	expect_refusal(upload(schema_of(int64, "null"), NULL, 0), SCHEMA_INVALID, "must be empty");
	expect_refusal(upload(schema_of(SCHEMA_STRING, "x"), NULL, 0), SCHEMA_INVALID,
		       "must be empty");
	expect_version(upload(schema_of(SCHEMA_EXTERNAL, "\xff"), NULL, 0), 0, true);
	expect_version(upload(schema_of(SCHEMA_JSON, "['int']"), NULL, 0), 0, true);
	expect_refusal(upload(schema_of(SCHEMA_AVRO, "['int']"), NULL, 0), SCHEMA_INVALID,
		       "a union");
	expect_refusal(upload(schema_of(SCHEMA_PROTOBUF, "'int'"),
			      SCHEMAS(schema_of(SCHEMA_PROTOBUF, "'long'"))),
		       SCHEMA_INCOMPATIBLE, "long cannot be read as int");

	memset((char *)from_cpp.data.bytes, 0xff, 4);
	expect_version(upload(from_cpp, NULL, 0), 0, true);
	while (cut.data.len--)
		expect_refusal(upload(cut, NULL, 0), SCHEMA_INVALID, "is cut short");
	for (int i = 0; i < SCHEMA_MAX_NESTING; i++)
		nested = pair_of(AVRO(A), nested);
	expect_version(upload(nested, NULL, 0), 0, true);
	expect_refusal(upload(pair_of(AVRO(A), nested), NULL, 0), SCHEMA_INVALID,
		       "nested more than");
}

static void a_key_value_is_judged_by_its_halves(void **state)
{
	struct schema stored = pair_of(AVRO(A), AVRO(B));

	(void)state;
	expect_version(upload(pair_of(AVRO(MAYBE_A), AVRO(B "," MAYBE_A)), &stored, 1), 1, true);
	expect_refusal(upload(pair_of(AVRO(A "," B), AVRO(B)), &stored, 1), SCHEMA_INCOMPATIBLE,
		       "in the key, it cannot read that version's data: field 'b'");
	expect_refusal(upload(pair_of(AVRO(A), AVRO("")), &stored, 1), SCHEMA_INCOMPATIBLE,
		       "in the value, that version cannot read its data: field 'b'");
	expect_refusal(upload(pair_of(PLAIN(SCHEMA_STRING), AVRO(B)), &stored, 1),
		       SCHEMA_INCOMPATIBLE,
		       "in the key, the type cannot change from AVRO to STRING");
	expect_refusal(upload(pair_of(AVRO(A), AVRO(B "," B)), &stored, 1), SCHEMA_INVALID,
		       "in the value");
}

static struct schema native(size_t set_len, const char *file, const char *message)
{
	/* File "f" of package "p", with message M { message N {} } and message O {}. */
	static const char set[] = "\x0a\x15\x0a\x01"
				  "f\x12\x01p\x22\x08\x0a\x01M\x1a\x03\x0a\x01N\x22\x03\x0a\x01O";
	char text[256], *encoded = base64_encode(set, MIN(set_len, sizeof(set) - 1));

	snprintf(text, sizeof(text),
		 "{'fileDescriptorSet':'%s','rootFileDescriptorName':'%s','rootMessageTypeName':'%"
		 "s'}",
		 encoded, file, message);
	free(encoded);
	return schema_of(SCHEMA_PROTOBUF_NATIVE, text);
}

static void a_native_protobuf_keeps_its_root_message(void **state)
{
	struct schema stored = native(SIZE_MAX, "f", "p.M.N");

	(void)state;
	expect_version(upload(native(SIZE_MAX, "f", "M.N"), &stored, 1), 1, true);
	expect_refusal(upload(native(SIZE_MAX, "f", "p.O"), &stored, 1), SCHEMA_INCOMPATIBLE,
		       "from p.M.N to p.O");
	expect_refusal(upload(native(SIZE_MAX, "f", "p.N"), NULL, 0), SCHEMA_INVALID,
		       "lacks the root message");
	expect_refusal(upload(native(SIZE_MAX, "g", "p.M"), NULL, 0), SCHEMA_INVALID,
		       "lacks the root file");
	expect_refusal(upload(PLAIN(SCHEMA_PROTOBUF_NATIVE), NULL, 0), SCHEMA_INVALID,
		       "must be JSON");
	for (size_t len = 0; len < 23; len++)
		expect_refusal(upload(native(len, "f", "p.O"), NULL, 0), SCHEMA_INVALID, "lacks");
}

static void a_full_history_still_serves_what_it_has(void **state)
{
	struct schema *many = heap_zeroed(HISTORY_MAX_VERSIONS, sizeof(*many));
	struct schema large = { SCHEMA_EXTERNAL, { heap_zeroed(MIB, 1), MIB - 1 }, NULL };
	struct schema other = { SCHEMA_EXTERNAL, { large.data.bytes, MIB }, NULL };

	(void)state;
	for (size_t i = 0; i < HISTORY_MAX_VERSIONS; i++)
		many[i] = PLAIN(SCHEMA_EXTERNAL);
	expect_version(upload(other, many, HISTORY_MAX_VERSIONS - 1), HISTORY_MAX_VERSIONS - 1,
		       true);
	expect_refusal(upload(other, many, HISTORY_MAX_VERSIONS), SCHEMA_INCOMPATIBLE,
		       "limit of 4096");
	expect_version(upload(many[0], many, HISTORY_MAX_VERSIONS), 0, false);

	for (size_t i = 0; i < 11; i++)
		many[i] = large;
	expect_refusal(upload(other, many, 11), SCHEMA_INCOMPATIBLE, "16 MiB");
	free((void *)large.data.bytes);
	free(many);
}

static void base64_matches_rfc_4648(void **state)
{
	static const char *const encoded[] = { "", "Zg==", "Zm8=", "Zm9v", "Zm9v+w==", "Zm9v+/8=" };
	size_t len;

	(void)state;
	for (size_t i = 0; i < ARRAY_LEN(encoded); i++) {
		struct span plain = { "foo\xfb\xff", i };
		char *text = base64_encode(plain.bytes, plain.len),
		     *bytes = base64_decode(text, &len);

		assert_string_equal(text, encoded[i]);
		assert_true(span_equal((struct span){ bytes, len }, plain));
		free(text);
		free(bytes);
	}
	assert_null(base64_decode("Zm9vY", &len));
	assert_null(base64_decode("Zg=a", &len));
}

/* Jansson would write 0.1 as 0.10000000000000001, and so make a new version of it. */
static void a_key_value_crosses_rest_byte_for_byte(void **state)
{
	struct schema_version version = {
		.schema =
			pair_of(PLAIN(SCHEMA_STRING),
				AVRO(OPTIONAL("key", "'double'",
					      "0.1") ",{'name':'b','type':'int','doc':' \\' }'}")),
	};
	struct failure failure;
	struct schema read;
	char *text = rest_render_version(&version, 1, &failure);
	json_t *body = json_loads(text, 0, NULL);

	(void)state;
	json_object_set(body, "schema", json_object_get(body, "data"));
	assert_int_equal(rest_read_schema(body, &read, &failure), 0);
	assert_true(schema_is_identical(&read, &version.schema));
	assert_true(json_equal(read.properties, version.schema.properties));
	free((void *)read.data.bytes);
	json_decref(read.properties);
	json_decref(body);
	free(text);

	version.schema = pair_of(AVRO(A), version.schema);
	assert_null(rest_render_versions(&version, 1, &failure));
	assert_contains(failure.text, "no JSON form");
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(each_strategy_admits_what_pulsar_does),
		cmocka_unit_test(an_equal_schema_gets_its_old_version),
		cmocka_unit_test(the_policies_hold_back_clients_but_not_uploads),
		cmocka_unit_test(each_type_has_its_own_valid_data),
		cmocka_unit_test(a_key_value_is_judged_by_its_halves),
		cmocka_unit_test(a_native_protobuf_keeps_its_root_message),
		cmocka_unit_test(a_full_history_still_serves_what_it_has),
		cmocka_unit_test(base64_matches_rfc_4648),
		cmocka_unit_test(a_key_value_crosses_rest_byte_for_byte),
	};

	return cmocka_run_group_tests(tests, NULL, schema_texts_free);
}
