#include "control/ctl/commands.h"

#include <stdlib.h>
#include <unistd.h>

#define COMPACTION_POLL_US 200000

enum status show(struct session *session, enum status status, json_t *result, printer_fn *print)
{
	if (!status)
		(option(session, OPTION_JSON) ? print_json : print)(result, stdout);
	json_decref(result);
	return status;
}

/* Shows what is at `prefix`, the operand if there is one, and `suffix`. */
static enum status fetch(struct session *session, const char *prefix, const char *suffix,
			 printer_fn *print)
{
	json_t *result = NULL;
	enum status status = session_request(session, "GET", NULL, &result, "%s%s%s", prefix,
					     operand(session) ?: "", suffix);

	return show(session, status, result, print);
}

static enum status ask_topic(struct session *session, const char *method, const char *prefix,
			     const char *suffix, json_t *body, json_t **result)
{
	char path[TOPIC_PATH_SIZE];

	topic_path(&session->invocation->topic, path);
	return session_request(session, method, body, result, "%s%s%s", prefix, path, suffix);
}

static enum status read_number(struct session *session, enum option_id id, json_t **number)
{
	const char *text = option(session, id);
	char *end;

	errno = 0;

	long long value = strtoll(text, &end, 10);
	if (*end || errno)
		return failure_set(&session->failure, STATUS_USAGE, "'%s' is not a whole number",
				   text);
	*number = json_integer(value);
	return STATUS_OK;
}

/* Adds a comma-separated option to `body`, if it was given. */
static enum status add_list(struct session *session, enum option_id id, json_t *body,
			    const char *key)
{
	const char *text = option(session, id);

	if (!text)
		return STATUS_OK;
	if (!name_is_text(text, strlen(text)))
		return failure_set(&session->failure, STATUS_USAGE, "%s must be UTF-8 text", key);

	json_t *list = json_array();
	for (size_t len; *text; text += len + (text[len] == ',')) {
		len = strcspn(text, ",");
		json_array_append_new(list, json_stringn(text, len));
	}
	json_object_set_new(body, key, list);
	return STATUS_OK;
}

static enum status create_topic(struct session *session)
{
	return ask_topic(session, "PUT", ADMIN, "", json_object(), NULL);
}

static enum status create_partitioned_topic(struct session *session)
{
	json_t *count = NULL;
	enum status status = read_number(session, OPTION_PARTITIONS, &count);

	return status ?: ask_topic(session, "PUT", ADMIN, "/partitions", count, NULL);
}

static enum status delete_topic(struct session *session)
{
	return ask_topic(session, "DELETE", ADMIN,
			 option(session, OPTION_FORCE) ? "?force=true" : "", NULL, NULL);
}

static enum status delete_partitioned_topic(struct session *session)
{
	return ask_topic(session, "DELETE", ADMIN,
			 option(session, OPTION_FORCE) ? "/partitions?force=true" : "/partitions",
			 NULL, NULL);
}

static enum status list_in_schemes(struct session *session, const char *suffix)
{
	static const char *const schemes[] = { "persistent", "non-persistent" };
	const char *only = option(session, OPTION_TOPIC_DOMAIN);
	enum status status = STATUS_OK;

	/* pulsar-admin spells it with an underscore. */
	if (only && strcmp(only, "non_persistent") == 0)
		only = schemes[1];
	if (only && strcmp(only, schemes[0]) != 0 && strcmp(only, schemes[1]) != 0)
		return failure_set(&session->failure, STATUS_USAGE,
				   "--topic-domain must be persistent or non-persistent");

	json_t *all = json_array();
	for (size_t i = 0; !status && i < ARRAY_LEN(schemes); i++) {
		json_t *names = NULL;

		if (!only || strcmp(only, schemes[i]) == 0)
			status = session_request(session, "GET", NULL, &names, ADMIN "%s/%s%s",
						 schemes[i], operand(session), suffix);
		json_array_extend(all, names);
		json_decref(names);
	}
	return show(session, status, all, print_strings);
}

static enum status list_topics(struct session *session)
{
	return list_in_schemes(session, "");
}

static enum status list_partitioned_topics(struct session *session)
{
	return list_in_schemes(session, "/partitioned");
}

static enum status show_of_topic(struct session *session, const char *method, const char *suffix)
{
	json_t *result = NULL;
	enum status status = ask_topic(session, method, ADMIN, suffix, NULL, &result);

	return show(session, status, result, print_json);
}

static enum status show_partition_count(struct session *session)
{
	return show_of_topic(session, "GET", "/partitions");
}

static enum status show_last_id(struct session *session)
{
	return show_of_topic(session, "GET", "/lastMessageId");
}

static enum status terminate_topic(struct session *session)
{
	return show_of_topic(session, "POST", "/terminate");
}

static enum status terminate_partitions(struct session *session)
{
	return show_of_topic(session, "POST", "/terminate/partitions");
}

static enum status unload_topic(struct session *session)
{
	return ask_topic(session, "PUT", ADMIN, "/unload", NULL, NULL);
}

static enum status compact_topic(struct session *session)
{
	return ask_topic(session, "PUT", ADMIN, "/compaction", NULL, NULL);
}

static bool has_status(const json_t *result, const char *status)
{
	return strcmp(json_string_value(json_object_get(result, "status")) ?: "", status) == 0;
}

static enum status show_compaction(struct session *session)
{
	json_t *result = NULL;
	enum status status;

	while (!(status = ask_topic(session, "GET", ADMIN, "/compaction", NULL, &result)) &&
	       option(session, OPTION_WAIT) && has_status(result, "RUNNING")) {
		json_decref(result);
		result = NULL;
		usleep(COMPACTION_POLL_US);
	}
	if (has_status(result, "ERROR"))
		status = failure_set(&session->failure, STATUS_FAILED,
				     "the compaction failed: %.400s",
				     json_string_value(json_object_get(result, "lastError")) ?: "");
	return show(session, status, result, print_json);
}

static enum status show_bundle_range(struct session *session)
{
	json_t *result = NULL;
	enum status status =
		ask_topic(session, "GET", "/lookup/v2/topic/", "/bundle", NULL, &result);

	return show(session, status, result, print_strings);
}

static enum status find_owner(struct session *session, const struct topic_name *topic,
			      json_t **owner)
{
	char *listener = curl_easy_escape(NULL, option(session, OPTION_LISTENER_NAME) ?: "", 0);
	char path[TOPIC_PATH_SIZE];

	topic_path(topic, path);

	enum status status = session_request(session, "GET", NULL, owner, "/lookup/v2/topic/%s%s%s",
					     path, *listener ? "?listenerName=" : "", listener);
	curl_free(listener);
	if (!status)
		json_object_set_new(*owner, "topic", json_string(topic->full));
	return status;
}

static enum status look_up(struct session *session)
{
	json_t *owner = NULL;
	enum status status = find_owner(session, &session->invocation->topic, &owner);

	return show(session, status, owner, print_lookups);
}

static enum status look_up_partitions(struct session *session)
{
	const struct topic_name *base = &session->invocation->topic;
	json_t *metadata = NULL, *owners = json_array();
	enum status status = ask_topic(session, "GET", ADMIN, "/partitions", NULL, &metadata);
	json_int_t count = json_integer_value(json_object_get(metadata, "partitions"));

	json_decref(metadata);
	if (!status && (count < 1 || count > INT32_MAX || base->partition >= 0))
		status = failure_set(&session->failure, STATUS_NOT_FOUND,
				     "the topic is not partitioned; use lookup");
	for (int32_t i = 0; !status && i < count; i++) {
		struct topic_name partition;
		json_t *owner = NULL;

		topic_name_of_partition(&partition, base, i);
		status = find_owner(session, &partition, &owner);
		json_array_append_new(owners, owner);
	}
	return show(session, status, owners, print_lookups);
}

/* Takes `body`, and sends it unless building it failed. */
static enum status create_named(struct session *session, enum status status, const char *prefix,
				json_t *body)
{
	if (!status)
		return session_request(session, "PUT", body, NULL, "%s%s", prefix,
				       operand(session));
	json_decref(body);
	return status;
}

static enum status create_tenant(struct session *session)
{
	json_t *body = json_object();
	enum status status = add_list(session, OPTION_ADMIN_ROLES, body, "adminRoles");

	status = status ?: add_list(session, OPTION_CLUSTERS, body, "allowedClusters");
	return create_named(session, status, ADMIN "tenants/", body);
}

static enum status create_namespace(struct session *session)
{
	json_t *body = json_object(), *count = NULL;
	enum status status = add_list(session, OPTION_CLUSTERS, body, "replication_clusters");

	if (!status && option(session, OPTION_BUNDLES))
		status = read_number(session, OPTION_BUNDLES, &count);
	if (count)
		json_object_set_new(body, "bundles", json_pack("{s:o}", "numBundles", count));
	return create_named(session, status, ADMIN "namespaces/", body);
}

static enum status list_tenants(struct session *session)
{
	return fetch(session, ADMIN "tenants", "", print_strings);
}

static enum status show_tenant(struct session *session)
{
	return fetch(session, ADMIN "tenants/", "", print_json);
}

static enum status list_namespaces(struct session *session)
{
	return fetch(session, ADMIN "namespaces/", "", print_strings);
}

static enum status show_bundles(struct session *session)
{
	return fetch(session, ADMIN "namespaces/", "/bundles", print_json);
}

static enum status show_policies(struct session *session)
{
	return fetch(session, ADMIN "namespaces/", "", print_json);
}

static enum status list_clusters(struct session *session)
{
	return fetch(session, ADMIN "clusters", "", print_strings);
}

static enum status check_health(struct session *session)
{
	return fetch(session, ADMIN "brokers/health", "", print_strings);
}

static enum status show_counters(struct session *session)
{
	return fetch(session, "/blitzar/v1/counters", "", print_counters);
}

const struct command commands[] = {
	{ "topics", "create", OPERAND_TOPIC, 0, 0, create_topic,
	  "Create a non-partitioned topic." },
	{ "topics", "create-partitioned-topic", OPERAND_TOPIC, OPTION_BIT(PARTITIONS),
	  OPTION_BIT(PARTITIONS), create_partitioned_topic, "Create a partitioned topic." },
	{ "topics", "list", OPERAND_NAMESPACE, OPTION_BIT(TOPIC_DOMAIN), 0, list_topics,
	  "List topics, with each partition." },
	{ "topics", "list-partitioned-topics", OPERAND_NAMESPACE, OPTION_BIT(TOPIC_DOMAIN), 0,
	  list_partitioned_topics, "List partitioned topics." },
	{ "topics", "get-partitioned-topic-metadata", OPERAND_TOPIC, 0, 0, show_partition_count,
	  "Show the number of partitions." },
	{ "topics", "lookup", OPERAND_TOPIC, OPTION_BIT(LISTENER_NAME), 0, look_up,
	  "Show the URL that serves a topic." },
	{ "topics", "partitioned-lookup", OPERAND_TOPIC, OPTION_BIT(LISTENER_NAME), 0,
	  look_up_partitions, "Show each partition's URL and shard." },
	{ "topics", "bundle-range", OPERAND_TOPIC, 0, 0, show_bundle_range,
	  "Show a topic's bundle." },
	{ "topics", "delete", OPERAND_TOPIC, OPTION_BIT(FORCE), 0, delete_topic,
	  "Delete a non-partitioned topic." },
	{ "topics", "delete-partitioned-topic", OPERAND_TOPIC, OPTION_BIT(FORCE), 0,
	  delete_partitioned_topic, "Delete a partitioned topic." },
	{ "topics", "unload", OPERAND_TOPIC, 0, 0, unload_topic,
	  "Close a topic; its clients reconnect." },
	{ "topics", "last-message-id", OPERAND_TOPIC, 0, 0, show_last_id,
	  "Show the id of the last message." },
	{ "topics", "terminate", OPERAND_TOPIC, 0, 0, terminate_topic,
	  "End publishing for good, and show the last id." },
	{ "topics", "partitioned-terminate", OPERAND_TOPIC, 0, 0, terminate_partitions,
	  "Terminate every partition." },
	{ "topics", "compact", OPERAND_TOPIC, 0, 0, compact_topic, "Start a compaction." },
	{ "topics", "compaction-status", OPERAND_TOPIC, OPTION_BIT(WAIT), 0, show_compaction,
	  "Show how the last compaction went." },

	{ "schemas", "get", OPERAND_TOPIC, OPTION_BIT(SCHEMA_VERSION) | OPTION_BIT(ALL_VERSIONS), 0,
	  show_schema, "Show a topic's schema." },
	{ "schemas", "upload", OPERAND_TOPIC, OPTION_BIT(FILENAME), OPTION_BIT(FILENAME),
	  upload_schema, "Add a version." },
	{ "schemas", "compatibility", OPERAND_TOPIC, OPTION_BIT(FILENAME), OPTION_BIT(FILENAME),
	  test_schema, "Show whether a version could be added." },
	{ "schemas", "delete", OPERAND_TOPIC, OPTION_BIT(FORCE_SCHEMA), 0, delete_schema,
	  "Delete every version." },

	{ "namespaces", "list", OPERAND_TENANT, 0, 0, list_namespaces,
	  "List a tenant's namespaces." },
	{ "namespaces", "create", OPERAND_NAMESPACE, OPTION_BIT(BUNDLES) | OPTION_BIT(CLUSTERS), 0,
	  create_namespace, "Create a namespace." },
	{ "namespaces", "bundles", OPERAND_NAMESPACE, 0, 0, show_bundles,
	  "Show the bundles' boundaries." },
	{ "namespaces", "policies", OPERAND_NAMESPACE, 0, 0, show_policies,
	  "Show all its policies." },

	{ "tenants", "list", OPERAND_NONE, 0, 0, list_tenants, "List tenants." },
	{ "tenants", "get", OPERAND_TENANT, 0, 0, show_tenant, "Show a tenant." },
	{ "tenants", "create", OPERAND_TENANT, OPTION_BIT(ADMIN_ROLES) | OPTION_BIT(CLUSTERS), 0,
	  create_tenant, "Create a tenant." },

	{ "clusters", "list", OPERAND_NONE, 0, 0, list_clusters, "Show the cluster's name." },

	{ "brokers", "healthcheck", OPERAND_NONE, 0, 0, check_health,
	  "Check that every shard is running." },
	{ "brokers", "counters", OPERAND_NONE, 0, 0, show_counters, "Show each shard's counters." },
	{ 0 },
};
