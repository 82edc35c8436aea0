#include <errno.h>

#include "control/api/policy_routes.h"

/* As JSON. Every tenant's stay in memory. */
#define MAX_ROLES_BYTES (16 * KIB)

static const char *cluster_name(const struct call *call)
{
	return call->api->plane->config.settings->cluster_name;
}

static void reply_created(void *context, int err, const char *cause)
{
	if (!err)
		call_reply_no_content(context);
	else if (err == -EEXIST)
		call_refuse(context, HTTP_CONFLICT, "%s", cause);
	else if (err == -ENOENT)
		call_refuse(context, HTTP_NOTFOUND, "%s", cause);
	else if (err == -EDQUOT)
		call_refuse(context, HTTP_PRECONDITION_FAILED, "%s", cause);
	else
		call_refuse(context, HTTP_INTERNAL, "the metadata store failed: %s", cause);
}

/* NULL if absent or null. */
static json_t *field(const json_t *object, const char *name)
{
	json_t *value = json_object_get(object, name);

	return json_is_null(value) ? NULL : value;
}

static bool check_object(struct call *call)
{
	return !call->body || json_is_object(call->body) ||
	       call_refuse(call, HTTP_BADREQUEST, "the body must be a JSON object");
}

static bool check_strings(struct call *call, json_t *array, const char *name)
{
	json_t *element;
	bool valid = !array || json_is_array(array);
	size_t i;

	json_array_foreach (array, i, element)
		valid &= json_is_string(element);
	return valid || call_refuse(call, HTTP_BADREQUEST, "%s must be an array of strings", name);
}

static bool check_cluster_list(struct call *call, json_t *list, const char *name)
{
	json_t *cluster;
	size_t i;

	if (!check_strings(call, list, name))
		return false;
	json_array_foreach (list, i, cluster)
		if (strcmp(json_string_value(cluster), cluster_name(call)) != 0)
			return call_refuse(call, HTTP_PRECONDITION_FAILED,
					   "Blitzar does not support geo-replication: the only "
					   "cluster is %s, not %s",
					   cluster_name(call), json_string_value(cluster));
	return true;
}

static bool check_clusters(struct call *call, const char *name)
{
	return check_cluster_list(call, field(call->body, name), name);
}

static json_t *needs_tenant(struct call *call)
{
	json_t *roles = namespaces_tenant_roles(call->api->plane->namespaces, call->tenant);

	if (!roles)
		call_refuse(call, HTTP_NOTFOUND, "tenant %s does not exist", call->tenant);
	return roles;
}

void route_list_tenants(struct call *call)
{
	call_reply_json(call, namespaces_list_tenants(call->api->plane->namespaces));
}

void route_get_tenant(struct call *call)
{
	json_t *roles = needs_tenant(call);

	if (roles)
		call_reply_json(call, json_pack("{s:O,s:[s]}", "adminRoles", roles,
						"allowedClusters", cluster_name(call)));
}

static bool check_roles(struct call *call, json_t *roles)
{
	return check_strings(call, roles, "adminRoles") &&
	       (json_dumpb(roles, NULL, 0, JSON_COMPACT) <= MAX_ROLES_BYTES ||
		call_refuse(call, HTTP_BADREQUEST, "adminRoles may take at most %zu bytes",
			    MAX_ROLES_BYTES));
}

void route_create_tenant(struct call *call)
{
	if (check_object(call) && check_roles(call, field(call->body, "adminRoles")) &&
	    check_clusters(call, "allowedClusters"))
		namespaces_create_tenant(call->api->plane->namespaces, call->tenant,
					 field(call->body, "adminRoles"), reply_created, call);
}

void route_list_namespaces(struct call *call)
{
	if (needs_tenant(call))
		call_reply_json(call, namespaces_list(call->api->plane->namespaces, call->tenant));
}

/* Admin clients send a whole policies object, with these values where nothing was chosen. */
static bool asks_for_nothing(json_t *value)
{
	const char *text = json_string_value(value), *key;
	json_t *member;

	if (text)
		return !*text || strcmp(text, "None") == 0 || strcmp(text, "UNDEFINED") == 0;
	if (json_is_number(value))
		return json_number_value(value) == 0 || json_number_value(value) == -1;
	json_object_foreach (value, key, member)
		if (!asks_for_nothing(member))
			return false;
	return !json_is_true(value) && !json_array_size(value);
}

static bool check_all_are_enforced(struct call *call)
{
	const char *name;
	json_t *value;

	json_object_foreach (call->body, name, value) {
		bool honoured = policy_key_is_known(name) || strcmp(name, "bundles") == 0 ||
				strcmp(name, "replication_clusters") == 0 ||
				strcmp(name, "allowed_clusters") == 0;

		if (!honoured && !asks_for_nothing(value))
			return call_refuse(call, HTTP_NOTIMPLEMENTED,
					   "Blitzar does not support the namespace policy %s",
					   name);
	}
	return true;
}

static bool read_policies(struct call *call, struct policy_set *policies)
{
	struct policy_levels levels;
	struct failure failure;
	int err = policy_set_decode(call->body, policies, &failure);

	if (!call_check_decoding(call, err, &failure) ||
	    !call_check_partition_limit(call, &policies->values[POLICY_AUTO_TOPICS]))
		return false;
	policy_levels_init(&levels, call_settings(call));
	levels.at[LEVEL_NAMESPACE] = *policies;

	const char *conflict = policy_conflict(&levels, LEVEL_NAMESPACE, POLICY_RETENTION);
	return !conflict || call_refuse(call, HTTP_PRECONDITION_FAILED, "%s", conflict);
}

/* As the bundle map divides them. */
static json_t *even_boundaries(uint32_t count)
{
	json_t *boundaries = json_array();

	for (uint32_t i = 0; i < count; i++)
		json_array_append_new(
			boundaries,
			json_sprintf("0x%08x", (uint32_t)(i * ((UINT64_C(1) << 32) / count))));
	json_array_append_new(boundaries, json_sprintf("0x%08x", UINT32_MAX));
	return boundaries;
}

/* A policies object that was read from a broker has boundaries, though nobody chose them. */
static bool check_boundaries(struct call *call, const json_t *boundaries, uint32_t count)
{
	json_t *even = even_boundaries(count);
	bool valid = !json_array_size(boundaries) || json_equal(boundaries, even);

	json_decref(even);
	return valid || call_refuse(call, HTTP_NOTIMPLEMENTED,
				    "Blitzar does not support chosen bundle boundaries");
}

static bool read_bundle_count(struct call *call, uint32_t *count)
{
	json_t *bundles = field(call->body, "bundles"), *number = field(bundles, "numBundles");
	json_int_t value = json_integer_value(number);

	if ((bundles && !json_is_object(bundles)) || (number && !json_is_integer(number)) ||
	    value < 0 || value > BUNDLES_LIMIT)
		return call_refuse(call, HTTP_BADREQUEST,
				   "bundles.numBundles must be a whole number from 0 to %d",
				   BUNDLES_LIMIT);
	*count = (uint32_t)value;
	return check_boundaries(call, field(bundles, "boundaries"), *count);
}

void route_create_namespace(struct call *call)
{
	struct policy_set policies;
	uint32_t bundle_count = 0;

	if (check_object(call) && check_all_are_enforced(call) && read_policies(call, &policies) &&
	    check_clusters(call, "replication_clusters") &&
	    check_clusters(call, "allowed_clusters") && read_bundle_count(call, &bundle_count))
		namespaces_create(call->api->plane->namespaces, call->tenant, call->namespace,
				  bundle_count, &policies, reply_created, call);
}

static json_t *describe_bundles(const struct call *call)
{
	uint32_t count;
	const struct bundle *bundles = call_bundles(call, &count);
	json_t *boundaries = json_array();

	for (uint32_t i = 0; i < count; i++)
		json_array_append_new(boundaries, json_sprintf("0x%08x", bundles[i].lower));
	json_array_append_new(boundaries, json_sprintf("0x%08x", bundles[count - 1].upper));
	return json_pack("{s:o,s:i}", "boundaries", boundaries, "numBundles", (int)count);
}

void route_bundles(struct call *call)
{
	if (call_needs_namespace(call))
		call_reply_json(call, describe_bundles(call));
}

void route_get_namespace(struct call *call)
{
	if (!call_needs_namespace(call))
		return;

	struct policy_set shown = call_namespace_policies(call);
	json_t *object =
		json_pack("{s:[s],s:o,s:{},s:b}", "replication_clusters", cluster_name(call),
			  "bundles", describe_bundles(call), "backlog_quota_map", "deleted", false);

	json_object_update_new(object, policy_set_encode(&shown));
	call_reply_json(call, object);
}

void route_get_clusters(struct call *call)
{
	if (call_needs_namespace(call))
		call_reply_json(call, json_pack("[s]", cluster_name(call)));
}

/* Set-up scripts name the one cluster, which is so already. */
void route_set_clusters(struct call *call)
{
	if (!call_needs_namespace(call) || !check_cluster_list(call, call->body, "the body"))
		return;
	if (json_array_size(call->body))
		call_reply_no_content(call);
	else
		call_refuse(call, HTTP_PRECONDITION_FAILED, "the list must have the cluster %s",
			    cluster_name(call));
}
