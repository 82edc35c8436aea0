#include "control/ctl/policy_commands.h"

#include "control/ctl/commands.h"
#include "control/ctl/units.h"

#define MAX_ARGUMENTS 3

/* How one option becomes part of the policy's value. */
struct argument {
	enum {
		ARGUMENT_NONE,
		ARGUMENT_AMOUNT,
		ARGUMENT_TEXT,
		ARGUMENT_SWITCH, /* `option`, or the one after it, which says the opposite. */
		ARGUMENT_FLAG,
	} kind;
	enum option_id option;
	const char *key; /* NULL if it is the whole value. */
	enum unit unit;
	bool is_optional;
	const char *fallback;
};

#define AMOUNT(option_, unit_, key_) \
	.kind = ARGUMENT_AMOUNT, .option = OPTION_##option_, .unit = UNIT_##unit_, .key = (key_)
#define TEXT(option_, key_) .kind = ARGUMENT_TEXT, .option = OPTION_##option_, .key = (key_)
#define SWITCH(option_, key_) \
	.kind = ARGUMENT_SWITCH, .option = OPTION_##option_, .key = (key_), .is_optional = true
#define OR(fallback_) .is_optional = true, .fallback = (fallback_)

struct policy_route {
	const char *name; /* NULL if that level has no such policy. */
	enum {
		SET_BY_POST,
		SET_BY_PUT,
		SET_BY_QUERY,
	} how;
};

static const struct policy_command {
	const char *name, *help;
	struct policy_route of_namespace, of_topic;
	struct argument arguments[MAX_ARGUMENTS];
	bool is_quota;
} policies[] = {
	{ .name = "retention",
	  .help = "What is kept of acknowledged messages.",
	  .of_namespace.name = "retention",
	  .of_topic.name = "retention",
	  .arguments = { { AMOUNT(RETENTION_TIME, MINUTES, "retentionTimeInMinutes") },
			 { AMOUNT(RETENTION_SIZE, MIB, "retentionSizeInMB") } } },
	{ .name = "backlog-quota",
	  .help = "How large or how old a backlog may get.",
	  .of_namespace.name = "backlogQuota",
	  .of_topic.name = "backlogQuota",
	  .arguments = { { AMOUNT(LIMIT, BYTES, "limitSize"), OR("-1") },
			 { AMOUNT(LIMIT_TIME, SECONDS, "limitTime"), OR("-1") },
			 { TEXT(QUOTA_POLICY, "policy") } },
	  .is_quota = true },
	{ .name = "message-ttl",
	  .help = "When a message counts as acknowledged.",
	  .of_namespace.name = "messageTTL",
	  .of_topic = { "messageTTL", SET_BY_QUERY },
	  .arguments = { { AMOUNT(TTL, SECONDS, NULL) } } },
	{ .name = "deduplication",
	  .help = "Whether a resent message is stored only once.",
	  .of_namespace.name = "deduplication",
	  .of_topic.name = "deduplicationEnabled",
	  .arguments = { { SWITCH(ENABLE, NULL) } } },
	{ .name = "inactive-topic-policies",
	  .help = "When an unused topic is deleted.",
	  .of_namespace.name = "inactiveTopicPolicies",
	  .of_topic.name = "inactiveTopicPolicies",
	  .arguments = { { SWITCH(DELETE_INACTIVE, "deleteWhileInactive") },
			 { AMOUNT(INACTIVE_TIME, SECONDS, "maxInactiveDurationSeconds") },
			 { TEXT(DELETE_MODE, "inactiveTopicDeleteMode") } } },
	{ .name = "subscription-expiration-time",
	  .help = "When an unused subscription is deleted.",
	  .of_namespace.name = "subscriptionExpirationTime",
	  .of_topic = { "subscriptionExpirationTime", SET_BY_QUERY },
	  .arguments = { { AMOUNT(EXPIRY_MINUTES, COUNT, NULL) } } },
	{ .name = "compaction-threshold",
	  .help = "When compaction starts by itself.",
	  .of_namespace = { "compactionThreshold", SET_BY_PUT },
	  .of_topic.name = "compactionThreshold",
	  .arguments = { { AMOUNT(THRESHOLD, BYTES, NULL) } } },
	{ .name = "delayed-delivery",
	  .help = "Whether messages wait for their delivery time.",
	  .of_namespace.name = "delayedDelivery",
	  .of_topic.name = "delayedDelivery",
	  .arguments = { { SWITCH(ENABLE, "active") },
			 { AMOUNT(TICK_TIME, MILLISECONDS, "tickTime"), OR("1s") },
			 { AMOUNT(MAX_DELAY, MILLISECONDS, "maxDeliveryDelayInMillis"),
			   OR("0") } } },
	{ .name = "max-unacked-messages-per-consumer",
	  .help = "When a consumer gets no more.",
	  .of_namespace.name = "maxUnackedMessagesPerConsumer",
	  .of_topic.name = "maxUnackedMessagesOnConsumer",
	  .arguments = { { AMOUNT(MAX_UNACKED, COUNT, NULL) } } },
	{ .name = "max-unacked-messages-per-subscription",
	  .help = "When a subscription gets no more.",
	  .of_namespace.name = "maxUnackedMessagesPerSubscription",
	  .of_topic.name = "maxUnackedMessagesOnSubscription",
	  .arguments = { { AMOUNT(MAX_UNACKED, COUNT, NULL) } } },
	{ .name = "auto-topic-creation",
	  .help = "Whether using a topic creates it.",
	  .of_namespace.name = "autoTopicCreation",
	  .arguments = { { SWITCH(ENABLE, "allowAutoTopicCreation") },
			 { TEXT(TOPIC_TYPE, "topicType"), OR("non-partitioned") },
			 { AMOUNT(NUM_PARTITIONS, COUNT, "defaultNumPartitions"), OR(NULL) } } },
	{ .name = "auto-subscription-creation",
	  .help = "Whether using a subscription creates it.",
	  .of_namespace.name = "autoSubscriptionCreation",
	  .of_topic.name = "autoSubscriptionCreation",
	  .arguments = { { .kind = ARGUMENT_FLAG,
			   .option = OPTION_ENABLE,
			   .key = "allowAutoSubscriptionCreation",
			   OR(NULL) } } },
	{ .name = "schema-compatibility-strategy",
	  .help = "How a new schema must relate to earlier ones.",
	  .of_namespace = { "schemaCompatibilityStrategy", SET_BY_PUT },
	  .of_topic = { "schemaCompatibilityStrategy", SET_BY_PUT },
	  .arguments = { { TEXT(STRATEGY, NULL) } } },
	{ .name = "is-allow-auto-update-schema",
	  .help = "Whether clients may add schema versions.",
	  .of_namespace.name = "isAllowAutoUpdateSchema",
	  .arguments = { { SWITCH(ENABLE, NULL) } } },
	{ .name = "schema-validation-enforce",
	  .help = "Whether producers need the topic's schema.",
	  .of_namespace.name = "schemaValidationEnforced",
	  .of_topic.name = "schemaValidationEnforced",
	  .arguments = { { SWITCH(ENABLE, NULL) } } },
};

static const struct policy_route *route_for(const struct policy_command *policy, const char *group)
{
	return strcmp(group, "namespaces") == 0 ? &policy->of_namespace : &policy->of_topic;
}

static const struct policy_command *policy_of(const struct session *session)
{
	return session->invocation->policy;
}

static const struct policy_route *route_of(const struct session *session)
{
	return route_for(policy_of(session), session->invocation->group);
}

/* Takes `body`. */
static enum status ask(struct session *session, const char *method, const char *suffix,
		       json_t *body, json_t **result)
{
	bool is_topic = session->invocation->command->operand == OPERAND_TOPIC;
	char path[TOPIC_PATH_SIZE];

	if (is_topic)
		topic_path(&session->invocation->topic, path);
	return session_request(session, method, body, result, ADMIN "%s%s/%s%s",
			       is_topic ? "" : "namespaces/", is_topic ? path : operand(session),
			       route_of(session)->name, suffix);
}

static enum status get_policy(struct session *session)
{
	char suffix[32];
	json_t *result = NULL;

	snprintf(suffix, sizeof(suffix), "%s%s", policy_of(session)->is_quota ? "Map" : "",
		 option(session, OPTION_APPLIED) ? "?applied=true" : "");

	enum status status = ask(session, "GET", suffix, NULL, &result);
	return show(session, status, result, print_json);
}

static enum status read_quota_type(struct session *session, bool *is_age)
{
	const char *type = option(session, OPTION_QUOTA_TYPE);

	*is_age = type && strcmp(type, "message_age") == 0;
	if (type && !*is_age && strcmp(type, "destination_storage") != 0)
		return failure_set(&session->failure, STATUS_USAGE,
				   "--type must be destination_storage or message_age");
	return STATUS_OK;
}

static const char *quota_query(bool is_age)
{
	return is_age ? "?backlogQuotaType=message_age" : "";
}

static enum status remove_policy(struct session *session)
{
	bool is_age;

	return read_quota_type(session, &is_age)
		       ?: ask(session, "DELETE", quota_query(is_age), NULL, NULL);
}

/* `*value` stays NULL for an optional argument that was left out. */
static enum status read_argument(struct session *session, const struct argument *argument,
				 json_t **value)
{
	const char *text = option(session, argument->option) ?: argument->fallback;
	const char *name = option_name(argument->option);
	int64_t amount;

	if (argument->kind == ARGUMENT_SWITCH && !text == !option(session, argument->option + 1))
		return failure_set(&session->failure, STATUS_USAGE, "give either %s or %s", name,
				   option_name(argument->option + 1));
	if (argument->kind == ARGUMENT_SWITCH || argument->kind == ARGUMENT_FLAG) {
		*value = json_boolean(text);
	} else if (text && argument->kind == ARGUMENT_TEXT) {
		*value = json_string(text);
		if (!*value)
			return failure_set(&session->failure, STATUS_USAGE, "%s must be UTF-8 text",
					   name);
	} else if (text) {
		if (!amount_parse(text, argument->unit, &amount))
			return failure_set(&session->failure, STATUS_USAGE,
					   "%s must be %s, not '%.80s'", name,
					   unit_describe(argument->unit), text);
		*value = json_integer(amount);
	}
	return STATUS_OK;
}

/* The caller owns `*value`, whatever this returns. */
static enum status read_value(struct session *session, json_t **value)
{
	const struct argument *arguments = policy_of(session)->arguments;
	enum status status = STATUS_OK;

	if (!arguments->key)
		return read_argument(session, arguments, value);
	*value = json_object();
	for (size_t i = 0; !status && i < MAX_ARGUMENTS && arguments[i].kind; i++) {
		json_t *field = NULL;

		status = read_argument(session, &arguments[i], &field);
		if (field)
			json_object_set_new(*value, arguments[i].key, field);
	}
	return status;
}

static enum status check_quota_limit(struct session *session, bool is_age)
{
	enum option_id needed = is_age ? OPTION_LIMIT_TIME : OPTION_LIMIT;

	if (!policy_of(session)->is_quota || option(session, needed))
		return STATUS_OK;
	return failure_set(&session->failure, STATUS_USAGE, "a quota of --type %s needs %s",
			   is_age ? "message_age" : "destination_storage", option_name(needed));
}

static enum status set_policy(struct session *session)
{
	const struct policy_route *route = route_of(session);
	json_t *value = NULL;
	char query[64];
	bool is_age;

	enum status status = read_quota_type(session, &is_age);
	status = status ?: check_quota_limit(session, is_age);
	status = status ?: read_value(session, &value);
	if (!status && route->how == SET_BY_QUERY) {
		snprintf(query, sizeof(query), "?%s=%lld", route->name, json_integer_value(value));
		status = ask(session, "POST", query, json_null(), NULL);
	} else if (!status) {
		status = ask(session, route->how == SET_BY_PUT ? "PUT" : "POST",
			     quota_query(is_age), json_incref(value), NULL);
	}
	json_decref(value);
	return status;
}

static void allow_arguments(struct command *command, const struct argument *arguments)
{
	for (size_t i = 0; i < MAX_ARGUMENTS && arguments[i].kind; i++) {
		option_set bit = (option_set)1 << arguments[i].option;

		command->options |= arguments[i].kind == ARGUMENT_SWITCH ? bit | bit << 1 : bit;
		if (!arguments[i].is_optional)
			command->required_options |= bit;
	}
}

static bool is_command(const char *name, const char *verb, const char *noun)
{
	return strncmp(name, verb, strlen(verb)) == 0 && strcmp(name + strlen(verb), noun) == 0;
}

static bool choose_verb(struct command *command, const struct policy_command *policy)
{
	if (is_command(command->name, "get-", policy->is_quota ? "backlog-quotas" : policy->name)) {
		command->run = get_policy;
		command->options = command->operand == OPERAND_TOPIC ? OPTION_BIT(APPLIED) : 0;
		return true;
	}
	command->options = policy->is_quota ? OPTION_BIT(QUOTA_TYPE) : 0;
	if (is_command(command->name, "set-", policy->name)) {
		command->run = set_policy;
		allow_arguments(command, policy->arguments);
	} else if (is_command(command->name, "remove-", policy->name)) {
		command->run = remove_policy;
	}
	return command->run;
}

bool group_has_policies(const char *group)
{
	return strcmp(group, "namespaces") == 0 || strcmp(group, "topics") == 0 ||
	       strcmp(group, "topicPolicies") == 0;
}

static const struct policy_command *policy_at(const char *group, size_t index)
{
	for (size_t i = 0; group_has_policies(group) && i < ARRAY_LEN(policies); i++)
		if (route_for(&policies[i], group)->name && !index--)
			return &policies[i];
	return NULL;
}

const struct policy_command *policy_command_find(const char *group, const char *name,
						 struct command *command)
{
	const struct policy_command *policy;

	for (size_t i = 0; (policy = policy_at(group, i)); i++) {
		bool is_topic = route_for(policy, group) == &policy->of_topic;

		*command =
			(struct command){ .group = group,
					  .name = name,
					  .operand = is_topic ? OPERAND_TOPIC : OPERAND_NAMESPACE,
					  .help = policy->help };
		if (choose_verb(command, policy))
			break;
	}
	return policy;
}

const char *policy_command_at(const char *group, size_t index, const char **help)
{
	const struct policy_command *policy = policy_at(group, index);

	*help = policy ? policy->help : NULL;
	return policy ? policy->name : NULL;
}
