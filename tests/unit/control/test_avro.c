#include <errno.h>
#include <stdlib.h>

#include "control/schemas/avro.h"
#include "control/schemas/rules.h"
#include "tests/unit/control/schema_texts.h"
#include "tests/unit/testing.h"

#define R(fields) RECORD("R", fields)
#define WITH(type) R(FIELD("f", type))
#define A_INT FIELD("a", "'int'")
#define B_INT FIELD("b", "'int'")
#define ALIASED(name, alias) "{'name':'" name "','type':'int','aliases':['" alias "']}"
#define LIST(item) RECORD("L", FIELD("item", item) "," FIELD("next", "['null','L']"))

static struct avro parse(const char *text)
{
	struct avro avro;
	struct failure failure;

	if (avro_parse(quoted(text), &avro, &failure))
		fail_msg("%.200s: %s", text, failure.text);
	return avro;
}

static int can_read(const char *reader_text, const char *writer_text, struct failure *failure)
{
	struct avro reader = parse(reader_text), writer = parse(writer_text);
	int64_t steps = SCHEMA_MAX_STEPS;
	int err = avro_can_read(&reader, &writer, &steps, failure);

	avro_clear(&reader);
	avro_clear(&writer);
	return err;
}

static void expect_invalid(const char *text, const char *cause)
{
	struct avro avro;
	struct failure failure;

	if (avro_parse(quoted(text), &avro, &failure) != -EINVAL)
		fail_msg("%.200s was accepted", text);
	assert_contains(failure.text, cause);
	avro_clear(&avro);
}

static void a_valid_definition_equals_and_reads_itself(void **state)
{
	static const char *const cases[] = {
		"'string'",
		"[]",
		R(""),
		LIST("'int'"),
		"/* a */ {'type':'int', // b\n 'doc':'// \\' /*'} // c",
		"{'type':'error','name':'a.b$.Größe','fields':[]}",
		WITH("{'type':'bytes','logicalType':'decimal','scale':'nonsense'}"),
		R(OPTIONAL("a", FIXED("F", 1), "'\\u0000'") "," OPTIONAL("b", "'float'", "'NaN'")),
		R(OPTIONAL("a", "'int'", "'checked only where it is used'")),
		R(FIELD("early", "'E'") "," FIELD("late", ENUM("E", "'X'"))),
		R(FIELD("a", ENUM("E", "'X'")) "," FIELD("again", ENUM("E", "'X'"))),
		RECORD("n.R", FIELD("a", FIXED("F", 0)) "," FIELD("b", "['n.F',{'type':'R'}]")),
		RECORD("n.R", FIELD("a", FIXED(".F", 0)) "," FIELD("b", "'F'")),
		/* Were these aliases applied to the writer, its fields would swap. */
		R(ALIASED("a", "b") ",{'name':'b','type':'string','aliases':['a']}"),
	};
	struct failure failure;

	(void)state;
	for (size_t i = 0; i < ARRAY_LEN(cases); i++) {
		struct avro a = parse(cases[i]), b = parse(cases[i]);

		if (!avro_equal(&a, &b) || can_read(cases[i], cases[i], &failure))
			fail_msg("%s", cases[i]);
		avro_clear(&a);
		avro_clear(&b);
	}
}

static void an_invalid_definition_is_told_its_fault(void **state)
{
	static const char *const cases[][2] = {
		{ "", "not JSON" },
		{ "/*\n*/ 'int' 'int'", "not JSON: line 2" },
		{ "'int' /* open", "not JSON" },
		{ "7", "a type must be" },
		{ "{'type':{'type':'int'}}", "a type must be" },
		{ "'int\\u0000'", "a type must be" },
		{ "{'type':'object','properties':{}}", "type 'object' is not defined" },
		{ RECORD("n.R", FIELD("a", FIXED("m.F", 1)) "," FIELD("b", "'F'")),
		  "type 'n.F' is not defined" },
		{ "{'type':'record','fields':[]}", "record has no \"name\"" },
		{ "{'type':'record','name':'R'}", "needs an array of \"fields\"" },
		{ RECORD("a-b", ""), "the type name 'a-b'" },
		{ RECORD("a..b", ""), "the namespace part ''" },
		{ RECORD("int", ""), "cannot be named 'int'" },
		{ R("{'type':'int'}"), "a field of 'R' has no \"name\"" },
		{ R("{'name':'a'}"), "field 'a': a type must be" },
		{ R(FIELD("1a", "'int'")), "the field name '1a'" },
		{ R(A_INT "," A_INT), "field 'a': 'R' has it twice" },
		{ R("{'name':'a','type':'int','order':'up'}"), "\"order\" must be" },
		{ R("{'name':'a','type':'int','aliases':'b'}"), "\"aliases\" must be" },
		{ R(OPTIONAL("a", "'double'", "'many'")), "the default is not a number" },
		{ WITH(R("")), "field 'f': 'R' is defined twice" },
		{ "[" ARRAY(FIXED("F", 1)) "," FIXED("F", 2) "]", "'F' is defined twice" },
		{ WITH("['int',{'type':'int'}]"), "the union has 'int' twice" },
		{ WITH("['int',['long']]"), "cannot be a branch" },
		{ "{'type':'array'}", "has no \"items\"" },
		{ "{'type':'map'}", "has no \"values\"" },
		{ FIXED("F", -1), "needs a \"size\"" },
		{ ENUM("E", "'X','X'"), "has 'X' twice" },
		{ ENUM("E", "1"), "the symbol" },
		{ "{'type':'enum','name':'E','symbols':['X'],'default':'Y'}", "not among" },
	};

	(void)state;
	for (size_t i = 0; i < ARRAY_LEN(cases); i++)
		expect_invalid(cases[i][0], cases[i][1]);
}

static void equality_ignores_only_what_avro_ignores(void **state)
{
	static const struct {
		const char *a, *b;
		bool equal;
	} cases[] = {
		{ "'int'", "{ 'type': 'int', 'doc': 'a' }", true },
		{ RECORD("n.R", ""), "{'fields':[],'name':'R','namespace':'n','type':'record'}",
		  true },
		{ R(A_INT), R(ALIASED("a", "b")), true },
		{ R(A_INT), R("{'name':'a','type':'int','order':'ASCENDING'}"), true },
		{ ENUM("E", "'X'"), "{'type':'enum','name':'E','symbols':['X'],'default':'X'}",
		  true },
		{ R(A_INT), R("{'name':'a','type':'int','order':'ignore'}"), false },
		{ R(A_INT), R("{'name':'a','type':'int','owner':'me'}"), false },
		{ R(A_INT), R(OPTIONAL("a", "'int'", "0")), false },
		{ R(A_INT "," B_INT), R(B_INT "," A_INT), false },
		{ R(""), RECORD("n.R", ""), false },
		{ "'int'", "{'type':'int','logicalType':'date'}", false },
		{ "['int','null']", "['null','int']", false },
		{ WITH(ENUM("E", "'X','Y'")), WITH(ENUM("E", "'Y','X'")), false },
		{ WITH(FIXED("F", 1)), WITH(FIXED("F", 2)), false },
		{ WITH(LIST("'int'")), WITH(LIST("'long'")), false },
	};

	(void)state;
	for (size_t i = 0; i < ARRAY_LEN(cases); i++) {
		struct avro a = parse(cases[i].a), b = parse(cases[i].b);

		if (avro_equal(&a, &b) != cases[i].equal || avro_equal(&b, &a) != cases[i].equal)
			fail_msg("%s and %s", cases[i].a, cases[i].b);
		avro_clear(&a);
		avro_clear(&b);
	}
}

static void reading_follows_pulsars_rules(void **state)
{
	static const struct {
		const char *written, *read, *cause;
	} cases[] = {
		{ "'int'", "'double'", NULL },
		{ "'long'", "'float'", NULL },
		{ "'long'", "'int'", "long cannot be read as int" },
		{ "'string'", "'bytes'", NULL },
		{ "'boolean'", "'int'", "boolean cannot be read as int" },
		{ "{'type':'long','logicalType':'time-micros'}", "'long'", NULL },
		{ ARRAY(MAP("'int'")), ARRAY(MAP("'long'")), NULL },
		{ ARRAY("'long'"), ARRAY("'int'"), "long cannot be read as int" },
		{ ARRAY("'int'"), MAP("'int'"), "array cannot be read as map" },

		{ R(A_INT "," B_INT), RECORD("Other", B_INT), NULL },
		{ R(A_INT), R(A_INT "," B_INT),
		  "field 'b': the data lacks it, and it has no default" },
		{ R(""), WITH("['null','int']"), "has no default" },
		{ R(""), R(OPTIONAL("a", "['int','null']", "null")), NULL },
		{ R(""), R(OPTIONAL("a", RECORD("S", B_INT), "{'b':1}")), NULL },
		{ R(""), R(OPTIONAL("a", RECORD("S", B_INT), "{}")), "not of its type" },
		{ R(""), R(OPTIONAL("a", ARRAY("'int'"), "[1,'2']")), "not of its type" },
		{ R(""), R(OPTIONAL("a", ENUM("E", "'X'"), "'Y'")), "not of its type" },
		{ WITH(LIST("'int'")), WITH(LIST("'long'")), NULL },
		{ WITH(LIST("'long'")), WITH(LIST("'int'")), "field 'f.item': long cannot" },

		{ R(A_INT), R(ALIASED("b", "a")), NULL },
		{ R(ALIASED("a", "b")), R(B_INT), "has no default" },
		{ RECORD("Old", A_INT), R(ALIASED("b", "a")), "has no default" },
		{ RECORD("Old", A_INT),
		  "{'type':'record','name':'R','aliases':['Old'],'fields':[" ALIASED("b", "a") "]}",
		  NULL },
		{ R(A_INT "," B_INT), R(ALIASED("b", "a")), "under two of its names" },

		{ ENUM("a.E", "'X','Y'"), ENUM("b.E", "'X'"), NULL },
		{ ENUM("E", "'X'"), ENUM("F", "'X'"), "E cannot be read as F" },
		{ FIXED("E", 1), "{'type':'fixed','name':'F','size':1,'aliases':['E']}", NULL },
		{ FIXED("F", 1), FIXED("F", 2), "a fixed of 1 bytes" },

		{ "'int'", "['null','long']", NULL },
		{ "['int','long']", "'long'", NULL },
		{ "['null','int']", "'int'", "null cannot be read as int" },
		{ "['null','int']", "['null','string']", "no branch of the union can read int" },
		{ "['null'," ENUM("a.E", "'X'") "]", "['null'," ENUM("b.E", "'X'") "]", NULL },
		{ "['null'," ENUM("a.E", "'X'") "]", "[" ENUM("b.E", "'X'") ",'null']",
		  "no branch" },
		{ R(A_INT), "[" RECORD("S", B_INT) "," RECORD("T", A_INT) "]", NULL },
		/* The branch of the same name is taken, though another would do. */
		{ R(A_INT), "[" RECORD("S", A_INT) "," R(B_INT) "]", "field 'b'" },
	};

	(void)state;
	for (size_t i = 0; i < ARRAY_LEN(cases); i++) {
		struct failure failure = { "" };
		int err = can_read(cases[i].read, cases[i].written, &failure);

		if (err != (cases[i].cause ? -EPROTO : 0) ||
		    !strstr(failure.text, cases[i].cause ?: ""))
			fail_msg("%s as %s: %d %s", cases[i].written, cases[i].read, err,
				 failure.text);
	}
}

/* A union of records that each have two fields of the next, so the paths double with each. */
static char *chain(const char *prefix, unsigned length, const char *last)
{
	char *text;
	size_t len;
	FILE *out = open_memstream(&text, &len);

	fputs("[", out);
	for (unsigned i = 0; i < length; i++)
		fprintf(out,
			RECORD("%1$s%2$u",
			       FIELD("a", "'%1$s%3$u'") "," FIELD("b", "'%1$s%3$u'")) ",",
			prefix, i, i + 1);
	fprintf(out, RECORD("%s%u", FIELD("a", "'%s'")) "]", prefix, length, last);
	fclose(out);
	return text;
}

/* A union of records, each with one field that is named after it. */
static char *crowd(const char *prefix, unsigned count)
{
	char *text;
	size_t len;
	FILE *out = open_memstream(&text, &len);

	for (unsigned i = 0; i < count; i++)
		fprintf(out, "%c" RECORD("%s%u", FIELD("f%u", "'int'")), i ? ',' : '[', prefix, i,
			i);
	fputs("]", out);
	fclose(out);
	return text;
}

static void expect_reading(char *read, char *written, int want)
{
	struct failure failure;

	assert_int_equal(can_read(read, written, &failure), want);
	free(read);
	free(written);
}

static void work_and_depth_are_bounded(void **state)
{
	char text[AVRO_MAX_DEPTH * 32] = "", *end = text;
	struct failure failure;

	(void)state;
	expect_reading(chain("A", 500, "long"), chain("A", 500, "int"), 0);
	expect_reading(chain("A", 500, "int"), chain("A", 500, "long"), -EPROTO);
	expect_reading(chain("A", 9000, "long"), chain("A", 9000, "int"), -E2BIG);
	expect_reading(crowd("A", 100), crowd("B", 100), 0);
	expect_reading(crowd("A", 5000), crowd("B", 5000), -E2BIG);
	assert_int_equal(can_read(R(OPTIONAL("self", "'R'", "{}")), R(""), &failure), -E2BIG);

	for (int i = 0; i < AVRO_MAX_DEPTH; i++)
		end = stpcpy(end, "{'type':'array','items':");
	memset(stpcpy(end, "'int'"), '}', AVRO_MAX_DEPTH);
	expect_invalid(text, "nested more than 256 deep");
	snprintf(text, sizeof(text), RECORD("R%0512d", ""), 0);
	expect_invalid(text, "longer than 512 bytes");
}

/* Whatever still parses must read itself, and compare with the original without a fault. */
static void damaged_definitions_are_survived(void **state)
{
	static const char original[] = RECORD(
		"n.R", ALIASED("a", "b") "," OPTIONAL(
			       "c", "['null'," LIST("'R'") "]",
			       "null") "," OPTIONAL("d", MAP(ENUM("E", "'X','Y'")),
						    "{'k':'X'}") "," FIELD("e", FIXED("F", 4)));
	static const char bytes[] = "abcdeRLEFXn.04'[]{},:/*\\";
	uint64_t random = test_seed();
	struct avro intact = parse(original), damaged;
	struct failure failure;
	unsigned parsed = 0;

	(void)state;
	for (int round = 0; round < 10000; round++) {
		char text[sizeof(original)];
		int64_t steps = SCHEMA_MAX_STEPS;

		memcpy(text, original, sizeof(text));
		for (int i = 0; i <= round % 2; i++)
			text[random_below(&random, sizeof(text) - 1)] =
				bytes[random_below(&random, sizeof(bytes))];
		if (avro_parse(quoted(text), &damaged, &failure) == 0) {
			parsed++;
			assert_int_equal(avro_can_read(&damaged, &damaged, &steps, &failure), 0);
			assert_int_not_equal(avro_can_read(&intact, &damaged, &steps, &failure),
					     -E2BIG);
			assert_int_not_equal(avro_can_read(&damaged, &intact, &steps, &failure),
					     -E2BIG);
		}
		avro_clear(&damaged);
	}
	assert_true(parsed > 100);
	avro_clear(&intact);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(a_valid_definition_equals_and_reads_itself),
		cmocka_unit_test(an_invalid_definition_is_told_its_fault),
		cmocka_unit_test(equality_ignores_only_what_avro_ignores),
		cmocka_unit_test(reading_follows_pulsars_rules),
		cmocka_unit_test(work_and_depth_are_bounded),
		cmocka_unit_test(damaged_definitions_are_survived),
	};

	return cmocka_run_group_tests(tests, NULL, schema_texts_free);
}
