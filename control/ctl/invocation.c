#include "control/ctl/invocation.h"

#include <string.h>

#include "control/ctl/policy_commands.h"

#define GLOBAL_OPTIONS (OPTION_BIT(PARTITIONS) - 1)

static const struct option_spec {
	const char *names[5];
	const char *value; /* NULL for a flag. */
	const char *help;
} option_specs[OPTION_COUNT] = {
	[OPTION_SOCKET] = { { "--socket" }, "PATH", "the control socket (./data/control.sock)" },
	[OPTION_URL] = { { "--url", "--admin-url" },
			 "URL",
			 "the web port, as in http://localhost:8080" },
	[OPTION_JSON] = { { "--json" }, NULL, "print results as JSON" },
	[OPTION_HELP] = { { "--help", "-h" }, NULL, "print help" },
	[OPTION_VERSION] = { { "--version" }, NULL, "print the version" },
	[OPTION_PARTITIONS] = { { "--partitions", "-p" }, "N", "the number of partitions" },
	[OPTION_FORCE] = { { "--force", "-f" }, NULL, "disconnect its producers and consumers" },
	[OPTION_TOPIC_DOMAIN] = { { "--topic-domain", "-td" },
				  "SCHEME",
				  "persistent or non-persistent (both)" },
	[OPTION_LISTENER_NAME] = { { "--listener-name" },
				   "NAME",
				   "kernel, bypass or one of advertisedListeners" },
	[OPTION_BUNDLES] = { { "--bundles", "-b" },
			     "N",
			     "the number of bundles (the broker's default)" },
	[OPTION_ADMIN_ROLES] = { { "--admin-roles", "-r" }, "A,B", "roles to record" },
	[OPTION_CLUSTERS] = { { "--clusters", "--allowed-clusters", "-c" },
			      "NAME",
			      "the broker's cluster" },
	[OPTION_WAIT] = { { "--wait-complete", "-w" }, NULL, "wait while it is running" },
	[OPTION_SCHEMA_VERSION] = { { "--version", "-v" }, "N", "that version (the latest)" },
	[OPTION_ALL_VERSIONS] = { { "--all-version", "-a" }, NULL, "every version" },
	[OPTION_FILENAME] = { { "--filename", "-f" },
			      "FILE",
			      "JSON with type, schema and properties" },
	[OPTION_FORCE_SCHEMA] = { { "--force", "-f" },
				  NULL,
				  "leave no trace, so that versions start again" },
	[OPTION_APPLIED] = { { "--applied", "-ap" },
			     NULL,
			     "show the value in force, from whichever level" },
	[OPTION_ENABLE] = { { "--enable", "-e" }, NULL, "switch it on" },
	[OPTION_DISABLE] = { { "--disable", "-d" }, NULL, "switch it off" },
	[OPTION_RETENTION_TIME] = { { "--time", "-t" },
				    "TIME",
				    "as in 100m, 3h or 2d; 0: none, -1: no limit" },
	[OPTION_RETENTION_SIZE] = { { "--size", "-s" },
				    "SIZE",
				    "as in 10M or 16G; 0: none, -1: no limit" },
	[OPTION_LIMIT] = { { "--limit", "-l" },
			   "SIZE",
			   "as in 10M or 16G, for destination_storage" },
	[OPTION_LIMIT_TIME] = { { "--limitTime", "-lt" },
				"TIME",
				"as in 100m or 3h, for message_age" },
	[OPTION_QUOTA_POLICY] = { { "--policy", "-p" },
				  "NAME",
				  "producer_request_hold, producer_exception or "
				  "consumer_backlog_eviction" },
	[OPTION_QUOTA_TYPE] = { { "--type", "-t" },
				"NAME",
				"destination_storage (the default) or message_age" },
	[OPTION_TTL] = { { "--messageTTL", "-ttl", "--ttl", "-t" },
			 "TIME",
			 "as in 90 or 3h; 0: never" },
	[OPTION_DELETE_INACTIVE] = { { "--enable-delete-while-inactive", "-e" },
				     NULL,
				     "delete inactive topics" },
	[OPTION_KEEP_INACTIVE] = { { "--disable-delete-while-inactive", "-d" }, NULL, "keep them" },
	[OPTION_INACTIVE_TIME] = { { "--max-inactive-duration", "-t" }, "TIME", "as in 90 or 3h" },
	[OPTION_DELETE_MODE] = { { "--delete-mode", "-m" },
				 "NAME",
				 "delete_when_no_subscriptions or "
				 "delete_when_subscriptions_caught_up" },
	[OPTION_EXPIRY_MINUTES] = { { "--time", "-t" }, "MINUTES", "0: never" },
	[OPTION_THRESHOLD] = { { "--threshold", "-t" },
			       "SIZE",
			       "as in 10M or 16G; 0: only on request" },
	[OPTION_TICK_TIME] = { { "--time", "-t" },
			       "TIME",
			       "the tick, which is only recorded (1s)" },
	[OPTION_MAX_DELAY] = { { "--maxDelay", "-md" }, "TIME", "the longest delay (no limit)" },
	[OPTION_MAX_UNACKED] = { { "--maxNum", "-m", "-c", "--max-unacked-messages-per-topic",
				   "--max-unacked-messages-per-subscription" },
				 "N",
				 "0: no limit" },
	[OPTION_TOPIC_TYPE] = { { "--type", "-t" },
				"NAME",
				"non-partitioned (the default) or partitioned" },
	[OPTION_NUM_PARTITIONS] = { { "--num-partitions", "-n" }, "N", "for partitioned topics" },
	[OPTION_STRATEGY] = { { "--compatibility", "-c", "--strategy", "-s" },
			      "NAME",
			      "such as FULL, BACKWARD or ALWAYS_COMPATIBLE" },
};

_Static_assert(OPTION_COUNT <= 64, "an option_set has a bit for each");

static const char *const operand_names[] = {
	[OPERAND_NONE] = "",
	[OPERAND_TENANT] = " TENANT",
	[OPERAND_NAMESPACE] = " TENANT/NAMESPACE",
	[OPERAND_TOPIC] = " TOPIC",
};

#define REFUSE(...) failure_set(failure, STATUS_USAGE, __VA_ARGS__)

const char *option_name(enum option_id id)
{
	return option_specs[id].names[0];
}

static bool includes(option_set options, unsigned id)
{
	return options >> id & 1;
}

static const struct option_spec *find_option(option_set among, const char *word, size_t len)
{
	for (unsigned id = 0; id < OPTION_COUNT; id++) {
		const struct option_spec *spec = &option_specs[id];

		for (size_t i = 0; i < ARRAY_LEN(spec->names) && spec->names[i]; i++)
			if (includes(among, id) && strlen(spec->names[i]) == len &&
			    memcmp(word, spec->names[i], len) == 0)
				return spec;
	}
	return NULL;
}

/* Leaves `*words` at the last word that it used. */
static enum status take_option(char *const **words, struct invocation *invocation,
			       struct failure *failure)
{
	const char *word = **words, *equals = strchrnul(word, '=');
	size_t len = (size_t)(equals - word);
	/* A spelling such as -t means different things to different commands. */
	option_set own = invocation->command ? invocation->command->options : 0;
	const struct option_spec *spec =
		find_option(own, word, len) ?: find_option(UINT64_MAX, word, len);

	if (!spec)
		return REFUSE("unknown option %s; see --help", word);

	const char **value = &invocation->options[spec - option_specs];
	if (*value)
		return REFUSE("%s is given twice", spec->names[0]);
	if (!spec->value) {
		*value = "";
		return *equals ? REFUSE("%s takes no value", spec->names[0]) : STATUS_OK;
	}
	*value = *equals ? equals + 1 : *++*words;
	return *value && **value ? STATUS_OK : REFUSE("%s needs a value", spec->names[0]);
}

/* A NULL `name` finds the group's first command. */
static const struct command *find_command(const char *group, const char *name)
{
	for (const struct command *command = commands; command->group; command++)
		if (strcmp(command->group, group) == 0 &&
		    (!name || strcmp(command->name, name) == 0))
			return command;
	return NULL;
}

static enum status take_word(const char *word, struct invocation *invocation,
			     struct failure *failure)
{
	if (!invocation->group) {
		invocation->group = word;
		if (!find_command(word, NULL) && !group_has_policies(word))
			return REFUSE("unknown group '%s'; see --help", word);
	} else if (!invocation->command) {
		invocation->policy =
			policy_command_find(invocation->group, word, &invocation->policy_command);
		invocation->command = invocation->policy ? &invocation->policy_command
							 : find_command(invocation->group, word);
		if (!invocation->command)
			return REFUSE("unknown command '%s'; see %s --help", word,
				      invocation->group);
	} else if (invocation->operand || invocation->command->operand == OPERAND_NONE) {
		return REFUSE("unexpected argument '%s'", word);
	} else {
		invocation->operand = word;
	}
	return STATUS_OK;
}

static enum status check_options(const struct invocation *invocation, struct failure *failure)
{
	const struct command *command = invocation->command;

	for (unsigned id = 0; id < OPTION_COUNT; id++) {
		const char *name = option_specs[id].names[0];

		if (invocation->options[id] && !includes(command->options | GLOBAL_OPTIONS, id))
			return REFUSE("%s %s does not take %s", command->group, command->name,
				      name);
		if (!invocation->options[id] && includes(command->required_options, id))
			return REFUSE("%s %s needs %s", command->group, command->name, name);
	}
	if (invocation->options[OPTION_SOCKET] && invocation->options[OPTION_URL])
		return REFUSE("give --socket or --url, not both");
	return STATUS_OK;
}

static bool is_namespace(const char *text)
{
	const char *slash = strchr(text, '/');

	return slash && name_part_is_valid(text, (size_t)(slash - text)) &&
	       name_part_is_valid(slash + 1, strlen(slash + 1));
}

/* A name that passes is safe in a URL's path, a topic's once its last part is encoded. */
static enum status check_operand(struct invocation *invocation, struct failure *failure)
{
	const struct command *command = invocation->command;
	const char *text = invocation->operand;

	if (command->operand == OPERAND_NONE)
		return STATUS_OK;
	if (!text)
		return REFUSE("%s %s needs%s", command->group, command->name,
			      operand_names[command->operand]);
	if (command->operand == OPERAND_TOPIC)
		return topic_name_parse(&invocation->topic, text, failure) ? STATUS_REFUSED
									   : STATUS_OK;
	if (command->operand == OPERAND_TENANT ? name_part_is_valid(text, strlen(text))
					       : is_namespace(text))
		return STATUS_OK;
	return failure_set(failure, STATUS_REFUSED,
			   "expected%s, made of ASCII letters, digits and _-=:. but got '%s'",
			   operand_names[command->operand], text);
}

enum status invocation_parse(int argc, char *const *argv, struct invocation *invocation,
			     struct failure *failure)
{
	bool options_ended = false;

	*invocation = (struct invocation){ 0 };
	for (char *const *words = argv + 1; words < argv + argc; words++) {
		enum status status = STATUS_OK;

		if (options_ended || **words != '-')
			status = take_word(*words, invocation, failure);
		else if (strcmp(*words, "--") == 0)
			options_ended = true;
		else
			status = take_option(&words, invocation, failure);
		if (status)
			return status;
	}
	if (invocation->options[OPTION_HELP] || invocation->options[OPTION_VERSION])
		return STATUS_OK;
	if (!invocation->command)
		return REFUSE("expected GROUP COMMAND; see --help");
	return check_options(invocation, failure) ?: check_operand(invocation, failure);
}

static void print_options(option_set options, FILE *file)
{
	fputs("\nOptions:\n", file);
	for (unsigned id = 0; id < OPTION_COUNT; id++) {
		const struct option_spec *spec = &option_specs[id];
		int width = 0;

		if (!includes(options, id))
			continue;
		for (size_t i = 0; i < ARRAY_LEN(spec->names) && spec->names[i]; i++)
			width += fprintf(file, "%s%s", i ? ", " : "  ", spec->names[i]);
		width += fprintf(file, " %s", spec->value ?: "");
		fprintf(file, "%*s %s\n", MAX(42 - width, 0), "", spec->help);
	}
}

static void print_command_help(const struct command *command, FILE *file)
{
	fprintf(file, "Usage: blitzarctl [OPTION]... %s %s%s", command->group, command->name,
		operand_names[command->operand]);
	for (unsigned id = 0; id < OPTION_COUNT; id++)
		if (includes(command->required_options, id))
			fprintf(file, " %s %s", option_specs[id].names[0], option_specs[id].value);
	fprintf(file, "\n\n%s\n", command->help);
	if (command->operand == OPERAND_TOPIC)
		fputs("TOPIC is NAME, TENANT/NAMESPACE/NAME or SCHEME://TENANT/NAMESPACE/NAME.\n",
		      file);
	print_options(command->options | GLOBAL_OPTIONS, file);
}

static void print_policies(const char *group, FILE *file)
{
	const char *name, *help;

	fprintf(file,
		"\nPolicies, as %s get-NAME, set-NAME and remove-NAME (but get-backlog-quotas):\n",
		group);
	for (size_t i = 0; (name = policy_command_at(group, i, &help)); i++)
		fprintf(file, "  %-48s %s\n", name, help);
}

void invocation_print_help(const struct invocation *invocation, FILE *file)
{
	if (invocation->command) {
		print_command_help(invocation->command, file);
		return;
	}
	fprintf(file, "Usage: blitzarctl [--socket PATH | --url URL] [--json] %s COMMAND ...\n",
		invocation->group ?: "GROUP");
	if (!invocation->group || find_command(invocation->group, NULL))
		fputc('\n', file);
	for (const struct command *command = commands; command->group; command++) {
		if (invocation->group && strcmp(command->group, invocation->group) != 0)
			continue;

		int width = fprintf(file, "  %s %s%s", command->group, command->name,
				    operand_names[command->operand]);
		fprintf(file, "%*s %s\n", MAX(50 - width, 0), "", command->help);
	}
	if (!invocation->group)
		fputs("\nFor policies, see namespaces --help and topicPolicies --help.\n", file);
	else if (group_has_policies(invocation->group))
		print_policies(invocation->group, file);
	print_options(GLOBAL_OPTIONS, file);
	fputs("\nExit status: 0 done, 1 the broker failed, 2 bad usage, 3 broker unavailable,\n"
	      "4 not found, 5 conflict, 6 refused, 7 not supported.\n",
	      file);
}
