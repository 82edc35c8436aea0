/* A command line, taken apart by the tables of commands and options. */
#pragma once

#include <stdio.h>

#include "control/ctl/status.h"
#include "dataplane/wire/topic_name.h"

enum option_id {
	OPTION_SOCKET,
	OPTION_URL,
	OPTION_JSON,
	OPTION_HELP,
	OPTION_VERSION,
	/* The rest belong to single commands. */
	OPTION_PARTITIONS,
	OPTION_FORCE,
	OPTION_TOPIC_DOMAIN,
	OPTION_LISTENER_NAME,
	OPTION_BUNDLES,
	OPTION_ADMIN_ROLES,
	OPTION_CLUSTERS,
	OPTION_WAIT,
	OPTION_SCHEMA_VERSION,
	OPTION_ALL_VERSIONS,
	OPTION_FILENAME,
	OPTION_FORCE_SCHEMA,
	/* For policies. An option that switches something on is followed by its opposite. */
	OPTION_APPLIED,
	OPTION_ENABLE,
	OPTION_DISABLE,
	OPTION_RETENTION_TIME,
	OPTION_RETENTION_SIZE,
	OPTION_LIMIT,
	OPTION_LIMIT_TIME,
	OPTION_QUOTA_POLICY,
	OPTION_QUOTA_TYPE,
	OPTION_TTL,
	OPTION_DELETE_INACTIVE,
	OPTION_KEEP_INACTIVE,
	OPTION_INACTIVE_TIME,
	OPTION_DELETE_MODE,
	OPTION_EXPIRY_MINUTES,
	OPTION_THRESHOLD,
	OPTION_TICK_TIME,
	OPTION_MAX_DELAY,
	OPTION_MAX_UNACKED,
	OPTION_TOPIC_TYPE,
	OPTION_NUM_PARTITIONS,
	OPTION_STRATEGY,
	OPTION_COUNT,
};

typedef uint64_t option_set;
#define OPTION_BIT(name) ((option_set)1 << OPTION_##name)

/* Its first spelling. */
const char *option_name(enum option_id id);

enum operand {
	OPERAND_NONE,
	OPERAND_TENANT,
	OPERAND_NAMESPACE,
	OPERAND_TOPIC,
};

struct session;
struct policy_command;

/* On failure the cause is in the session. */
typedef enum status command_fn(struct session *session);

struct command {
	const char *group, *name;
	enum operand operand;
	option_set options, required_options;
	command_fn *run;
	const char *help;
};

/* A group's commands are together. The last entry is all zeros. Policies have their own table. */
extern const struct command commands[];

/* Points into the arguments, and into itself. */
struct invocation {
	const char *group; /* These two may be NULL with --help or --version. */
	const struct command *command;
	const char *operand;
	struct topic_name topic;           /* If the operand is one. */
	const char *options[OPTION_COUNT]; /* NULL if not given; a flag has "". */

	const struct policy_command *policy; /* If not NULL, the command is the next field. */
	struct command policy_command;
};

/* Returns STATUS_OK, or another with the cause in `failure`. */
enum status invocation_parse(int argc, char *const *argv, struct invocation *invocation,
			     struct failure *failure);

/* For as much of a command as the invocation names. */
void invocation_print_help(const struct invocation *invocation, FILE *file);
