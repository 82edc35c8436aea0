#include "control/schemas/rules.h"

#include <inttypes.h>
#include <stdlib.h>

struct hearing {
	const struct schema_request *request;
	const struct schema_policy *policy;
	const struct history *history;
	uint64_t now_ms;
	struct schema_decision *decision;
	struct schema_result *result;
	struct parsed_schema *candidate; /* Parsed when it is first needed. */
};

struct demand {
	unsigned duties;
	bool to_all_versions;
};

static const struct demand demands[] = {
	[STRATEGY_BACKWARD] = { READS_OLD_DATA, false },
	[STRATEGY_FORWARD] = { IS_READ_BY_OLD, false },
	[STRATEGY_FULL] = { READS_OLD_DATA | IS_READ_BY_OLD, false },
	[STRATEGY_BACKWARD_TRANSITIVE] = { READS_OLD_DATA, true },
	[STRATEGY_FORWARD_TRANSITIVE] = { IS_READ_BY_OLD, true },
	[STRATEGY_FULL_TRANSITIVE] = { READS_OLD_DATA | IS_READ_BY_OLD, true },
};

bool schema_refuse(struct schema_result *result, enum schema_status status, const char *format, ...)
{
	va_list arguments;

	va_start(arguments, format);
	vsnprintf(result->reason.text, sizeof(result->reason.text), format, arguments);
	va_end(arguments);
	result->status = status;
	result->has_version = false;
	return false;
}

static bool give_version(struct hearing *hearing, uint64_t number)
{
	hearing->result->has_version = true;
	hearing->result->version = number;
	return true;
}

static bool parse_candidate(struct hearing *hearing)
{
	struct failure failure;

	if (!hearing->candidate)
		hearing->candidate = schema_parse(&hearing->request->schema, &failure);
	return hearing->candidate ||
	       schema_refuse(hearing->result, SCHEMA_INVALID, "%s", failure.text);
}

static struct parsed_schema *parse_version(struct hearing *hearing,
					   const struct schema_version *version)
{
	struct failure failure;
	struct parsed_schema *parsed = schema_parse(&version->schema, &failure);

	if (!parsed)
		schema_refuse(hearing->result, SCHEMA_STORE_FAILED,
			      "schema version %" PRIu64 " is damaged: %s", version->number,
			      failure.text);
	return parsed;
}

static bool find_identical(struct hearing *hearing)
{
	const struct history *history = hearing->history;

	for (size_t i = 0; i < history->version_count; i++)
		if (schema_is_identical(&history->versions[i].schema, &hearing->request->schema))
			return give_version(hearing, history->versions[i].number);
	return false;
}

/* True if that ends the hearing, with a version or with an error. */
static bool find_equivalent(struct hearing *hearing)
{
	enum schema_type type = hearing->request->schema.type;

	for (size_t i = hearing->history->version_count;
	     schema_may_have_equivalents(type) && i--;) {
		const struct schema_version *version = &hearing->history->versions[i];

		if (version->schema.type != type)
			continue;

		struct parsed_schema *older = parse_version(hearing, version);
		if (!older)
			return true;

		bool is_equivalent = schema_is_equivalent(hearing->candidate, older);
		schema_parsed_free(older);
		if (is_equivalent)
			return give_version(hearing, version->number);
	}
	return false;
}

static bool check_version(struct hearing *hearing, const struct schema_version *version,
			  unsigned duties, int64_t *steps_left)
{
	enum schema_strategy strategy = hearing->policy->strategy;
	struct failure cause = { "that strategy allows no change" };

	if (schema_is_identical(&version->schema, &hearing->request->schema))
		return true;
	if (strategy != STRATEGY_ALWAYS_INCOMPATIBLE) {
		struct parsed_schema *older =
			parse_candidate(hearing) ? parse_version(hearing, version) : NULL;
		if (!older)
			return false;

		int err =
			schema_check_duties(hearing->candidate, older, duties, steps_left, &cause);
		schema_parsed_free(older);
		if (!err)
			return true;
	}
	return schema_refuse(hearing->result, SCHEMA_INCOMPATIBLE,
			     "the schema is incompatible with version %" PRIu64 " under %s: %s",
			     version->number, schema_strategy_names[strategy], cause.text);
}

static bool check_compatible(struct hearing *hearing, struct demand demand)
{
	size_t count = hearing->history->version_count;
	int64_t steps_left = SCHEMA_MAX_STEPS;

	if (hearing->policy->strategy == STRATEGY_ALWAYS_COMPATIBLE)
		return true;
	for (size_t age = 0; age < count && (!age || demand.to_all_versions); age++)
		if (!check_version(hearing, &hearing->history->versions[count - 1 - age],
				   demand.duties, &steps_left))
			return false;
	return true;
}

static void add_version(struct hearing *hearing)
{
	const struct history *history = hearing->history;
	char *record = history_encode_version(&hearing->request->schema, hearing->now_ms);

	if (history->version_count < HISTORY_MAX_VERSIONS &&
	    history->bytes + strlen(record) <= HISTORY_MAX_BYTES) {
		hearing->decision->record = record;
		give_version(hearing, history_next_number(history));
		return;
	}
	free(record);
	schema_refuse(
		hearing->result, SCHEMA_INCOMPATIBLE,
		"the topic has reached its limit of %d schema versions, or of %zu MiB of them",
		HISTORY_MAX_VERSIONS, HISTORY_MAX_BYTES / MIB);
}

static void find_or_add(struct hearing *hearing, bool may_add)
{
	if (find_identical(hearing) || !parse_candidate(hearing) || find_equivalent(hearing))
		return;
	if (!may_add)
		schema_refuse(hearing->result, SCHEMA_INCOMPATIBLE,
			      "the topic does not have this schema, and schema auto updating is "
			      "disabled (isAllowAutoUpdateSchema)");
	else if (check_compatible(hearing, demands[hearing->policy->strategy]))
		add_version(hearing);
}

static void admit_producer(struct hearing *hearing)
{
	if (hearing->request->schema.type != SCHEMA_NONE)
		find_or_add(hearing, hearing->policy->auto_updates);
	else if (hearing->policy->is_enforced && hearing->history->version_count)
		schema_refuse(hearing->result, SCHEMA_INCOMPATIBLE,
			      "the topic has a schema and schemaValidationEnforced is on, so a "
			      "producer needs one too");
}

static void admit_consumer(struct hearing *hearing)
{
	enum schema_strategy strategy = hearing->policy->strategy;
	/* Under any other strategy a consumer need only read the latest version's data. */
	bool is_held_to_strategy =
		strategy == STRATEGY_BACKWARD_TRANSITIVE || strategy == STRATEGY_FULL_TRANSITIVE;

	if (hearing->history->version_count)
		check_compatible(hearing,
				 demands[is_held_to_strategy ? strategy : STRATEGY_BACKWARD]);
	else if (hearing->request->topic_is_idle)
		find_or_add(hearing, hearing->policy->auto_updates);
	else if (strategy != STRATEGY_ALWAYS_COMPATIBLE)
		schema_refuse(hearing->result, SCHEMA_INCOMPATIBLE,
			      "the topic is in use without a schema, so a consumer cannot give it "
			      "one of type %s",
			      schema_type_name(hearing->request->schema.type));
}

static void render(struct hearing *hearing, const struct schema_version *versions, size_t count)
{
	struct schema_result *result = hearing->result;

	if (hearing->request->render &&
	    !(result->text = hearing->request->render(versions, count, &result->reason)))
		result->status = SCHEMA_INVALID;
}

static void get_version(struct hearing *hearing)
{
	uint64_t wanted = hearing->request->version;

	for (size_t i = hearing->history->version_count; i--;) {
		const struct schema_version *version = &hearing->history->versions[i];

		if (wanted == SCHEMA_LATEST || wanted == version->number) {
			hearing->result->schema = &version->schema;
			give_version(hearing, version->number);
			render(hearing, version, 1);
			return;
		}
	}
	schema_refuse(hearing->result, SCHEMA_NOT_FOUND, "the topic has no %s",
		      hearing->history->version_count ? "such schema version" : "schema");
}

static void list_versions(struct hearing *hearing)
{
	const struct history *history = hearing->history;

	if (history->version_count)
		give_version(hearing, history->versions[history->version_count - 1].number);
	render(hearing, history->versions, history->version_count);
}

static void delete_all(struct hearing *hearing)
{
	hearing->decision->removes_all = hearing->history->record_count > 0;
	if (hearing->request->force)
		return;
	hearing->decision->record = history_encode_deletion();
	give_version(hearing, history_next_number(hearing->history));
}

static void hear(struct hearing *hearing)
{
	switch (hearing->request->verb) {
	case SCHEMA_ADMIT_PRODUCER:
		admit_producer(hearing);
		break;
	case SCHEMA_ADMIT_CONSUMER:
		admit_consumer(hearing);
		break;
	case SCHEMA_UPLOAD:
		find_or_add(hearing, true);
		break;
	case SCHEMA_TEST:
		if (parse_candidate(hearing))
			check_compatible(hearing, demands[hearing->policy->strategy]);
		break;
	case SCHEMA_FIND:
		find_identical(hearing);
		break;
	case SCHEMA_GET:
		get_version(hearing);
		break;
	case SCHEMA_LIST:
		list_versions(hearing);
		break;
	case SCHEMA_DELETE:
		delete_all(hearing);
		break;
	}
}

void schema_decide(const struct schema_request *request, const struct schema_policy *policy,
		   struct history *history, uint64_t now_ms, struct schema_decision *decision)
{
	struct hearing hearing = { request,           policy, history, now_ms, decision,
				   &decision->result, NULL };

	*decision = (struct schema_decision){ .result.strategy = policy->strategy };
	/* Deleting needs only the keys, so it is the way out of a damaged history. */
	if (request->verb != SCHEMA_DELETE && history_decode(history, &decision->result.reason))
		decision->result.status = SCHEMA_STORE_FAILED;
	else
		hear(&hearing);
	schema_parsed_free(hearing.candidate);
}
