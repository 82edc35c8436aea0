#include "tests/unit/testing.h"

#include <stdlib.h>

#include "control/ctl/policy_commands.h"
#include "control/ctl/printing.h"
#include "control/ctl/session.h"
#include "control/ctl/units.h"

static struct invocation invocation;
static struct failure failure;

/* Words are separated by spaces. */
static enum status parse(const char *line)
{
	static char text[256];
	char *words[16] = { "blitzarctl" }, *rest = text;
	int count = 1;

	snprintf(text, sizeof(text), "%s", line);
	while (rest && *rest)
		words[count++] = strsep(&rest, " ");
	return invocation_parse(count, words, &invocation, &failure);
}

static void options_go_anywhere_in_any_spelling(void **state)
{
	static const char *const lines[] = {
		"--json topics create-partitioned-topic t --partitions 12",
		"topics create-partitioned-topic -p 12 public/default/t --json",
		"topics --json create-partitioned-topic --partitions=12 -- t",
	};

	(void)state;
	for (size_t i = 0; i < ARRAY_LEN(lines); i++) {
		assert_int_equal(parse(lines[i]), STATUS_OK);
		assert_string_equal(invocation.command->name, "create-partitioned-topic");
		assert_string_equal(invocation.topic.full, "persistent://public/default/t");
		assert_string_equal(invocation.options[OPTION_PARTITIONS], "12");
		assert_non_null(invocation.options[OPTION_JSON]);
	}
}

static void mistakes_are_named(void **state)
{
	static const struct {
		const char *line, *cause;
		enum status status;
	} cases[] = {
		{ "", "expected GROUP COMMAND", STATUS_USAGE },
		{ "topic list", "unknown group 'topic'", STATUS_USAGE },
		{ "topics stats t", "unknown command 'stats'", STATUS_USAGE },
		{ "topics create", "needs TOPIC", STATUS_USAGE },
		{ "topics create a b", "unexpected argument 'b'", STATUS_USAGE },
		{ "topics create t -p 2", "does not take --partitions", STATUS_USAGE },
		{ "topics create-partitioned-topic t", "needs --partitions", STATUS_USAGE },
		{ "topics create-partitioned-topic t -p", "needs a value", STATUS_USAGE },
		{ "topics delete t --force=no", "takes no value", STATUS_USAGE },
		{ "topics delete t -x", "unknown option -x", STATUS_USAGE },
		{ "--url a --url b tenants list", "given twice", STATUS_USAGE },
		{ "--url a --socket b tenants list", "not both", STATUS_USAGE },
		{ "namespaces set-retention a/b -t 1h", "needs --size", STATUS_USAGE },
		{ "namespaces get-retention a/b -ap", "does not take --applied", STATUS_USAGE },
		{ "topicPolicies get-auto-topic-creation t", "unknown command", STATUS_USAGE },
		{ "tenants get-retention t", "unknown command", STATUS_USAGE },
		{ "topics create a/b", "a topic name must be", STATUS_REFUSED },
		{ "topics list public", "expected TENANT/NAMESPACE", STATUS_REFUSED },
		{ "topics list public/..", "expected TENANT/NAMESPACE", STATUS_REFUSED },
		{ "tenants create a?b", "expected TENANT", STATUS_REFUSED },
	};

	(void)state;
	for (size_t i = 0; i < ARRAY_LEN(cases); i++)
		if (parse(cases[i].line) != cases[i].status ||
		    !strstr(failure.text, cases[i].cause))
			fail_msg("%s: %s", cases[i].line, failure.text);
}

static void a_spelling_means_what_its_command_takes(void **state)
{
	(void)state;
	assert_int_equal(parse("topicPolicies set-retention t -t -1 -s 2G"), STATUS_OK);
	assert_string_equal(invocation.options[OPTION_RETENTION_TIME], "-1");
	assert_int_equal(parse("namespaces remove-backlog-quota a/b -t message_age"), STATUS_OK);
	assert_string_equal(invocation.options[OPTION_QUOTA_TYPE], "message_age");
	assert_int_equal(parse("schemas get t --version 3"), STATUS_OK);
	assert_string_equal(invocation.options[OPTION_SCHEMA_VERSION], "3");
	assert_null(invocation.options[OPTION_VERSION]);
}

static void amounts_take_pulsar_admins_units(void **state)
{
	static const struct {
		const char *text;
		enum unit unit;
		int64_t amount;
	} cases[] = {
		{ "90", UNIT_SECONDS, 90 },      { "3h", UNIT_MINUTES, 180 },
		{ "1s", UNIT_MINUTES, 1 },       { "2", UNIT_MILLISECONDS, 2000 },
		{ "1W", UNIT_SECONDS, 604800 },  { "0", UNIT_MIB, 0 },
		{ "10m", UNIT_BYTES, 10 << 20 }, { "3T", UNIT_MIB, 3 << 20 },
		{ "1025K", UNIT_MIB, 2 },        { "-1", UNIT_MINUTES, -1 },
	};
	static const char *const bad[] = { "M",  "1.5G", "10MB",     "1h",
					   "-2", " 1",   "9999999T", "9223372036854775808" };
	int64_t amount;

	(void)state;
	for (size_t i = 0; i < ARRAY_LEN(cases); i++)
		if (!amount_parse(cases[i].text, cases[i].unit, &amount) ||
		    amount != cases[i].amount)
			fail_msg("%s", cases[i].text);
	for (size_t i = 0; i < ARRAY_LEN(bad); i++)
		if (amount_parse(bad[i], UNIT_BYTES, &amount))
			fail_msg("accepted %s", bad[i]);
}

static void a_topics_own_name_is_encoded(void **state)
{
	char path[TOPIC_PATH_SIZE];

	(void)state;
	assert_int_equal(parse("topics create non-persistent://t/n/a+b%?#\xc3\xa9"), STATUS_OK);
	topic_path(&invocation.topic, path);
	assert_string_equal(path, "non-persistent/t/n/a%2Bb%25%3F%23%C3%A9");
}

static void every_command_has_help_and_is_in_the_manual(void **state)
{
	FILE *file = fopen("docs/admin.md", "r");
	char *manual = NULL, *help, line[128];
	const char *name, *description;
	size_t size = 0;

	(void)state;
	assert_non_null(file);
	assert_true(getdelim(&manual, &size, '\0', file) > 0);
	fclose(file);
	for (const struct command *command = commands; command->group; command++) {
		snprintf(line, sizeof(line), "%s %s --help", command->group, command->name);
		assert_int_equal(parse(line), STATUS_OK);
		file = open_memstream(&help, &size);
		invocation_print_help(&invocation, file);
		fclose(file);
		assert_non_null(strstr(help, command->help));
		free(help);

		snprintf(line, sizeof(line), "`%s", command->name);
		if (!strstr(manual, line))
			fail_msg("docs/admin.md lacks %s", command->name);
	}
	for (size_t i = 0; (name = policy_command_at("namespaces", i, &description)); i++) {
		snprintf(line, sizeof(line), "`%s`", name);
		if (!strstr(manual, line))
			fail_msg("docs/admin.md lacks %s", name);
	}
	free(manual);
}

static void control_characters_do_not_reach_the_terminal(void **state)
{
	json_t *names = json_pack("[s,s]", "a\x1b[2J", "b\nc");
	char *text;
	size_t len;
	FILE *file = open_memstream(&text, &len);

	(void)state;
	print_strings(names, file);
	fclose(file);
	assert_string_equal(text, "a?[2J\nb?c\n");
	free(text);
	json_decref(names);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(options_go_anywhere_in_any_spelling),
		cmocka_unit_test(mistakes_are_named),
		cmocka_unit_test(a_spelling_means_what_its_command_takes),
		cmocka_unit_test(amounts_take_pulsar_admins_units),
		cmocka_unit_test(a_topics_own_name_is_encoded),
		cmocka_unit_test(every_command_has_help_and_is_in_the_manual),
		cmocka_unit_test(control_characters_do_not_reach_the_terminal),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
