#include "control/topics/namespaces.h"

#include <errno.h>
#include <stdlib.h>

#include "conf/settings.h"
#include "control/metadata/table.h"
#include "control/topics/properties.h"
#include "dataplane/base/assert.h"
#include "dataplane/base/heap.h"

struct namespaces {
	struct namespaces_config config;
	struct table tables[SCOPE_KIND_COUNT];
	struct table_editor editor;
	struct gates *gates;
};

struct change {
	struct table_edit edit;
	struct namespaces *namespaces;
	enum scope_kind kind;
	json_t *argument;
	bool may_add, is_addition;
	completion_fn *done;
	void *context;
};

static json_int_t chosen_bundle_count(const json_t *record)
{
	return json_integer_value(json_object_get(record, "bundles"));
}

static bool is_sound_cluster(json_t *record)
{
	return json_is_object(record);
}

static bool is_sound_tenant(json_t *record)
{
	return json_is_array(json_object_get(record, "adminRoles"));
}

static bool is_sound_namespace(json_t *record)
{
	json_t *properties = json_object_get(record, "properties");
	json_int_t bundle_count = chosen_bundle_count(record);
	struct policy_set policies;
	struct failure failure;

	return bundle_count >= 0 && bundle_count <= BUNDLES_LIMIT &&
	       (!properties || properties_are_well_formed(properties)) &&
	       !policy_set_decode(json_object_get(record, "policies"), &policies, &failure);
}

static const struct {
	const char *noun, *prefix;
	size_t limit;
	bool (*is_sound)(json_t *record);
} kinds[] = {
	[SCOPE_CLUSTER] = { "cluster", CLUSTERS_PREFIX, CLUSTERS_LIMIT, is_sound_cluster },
	[SCOPE_TENANT] = { "tenant", TENANTS_PREFIX, TENANTS_LIMIT, is_sound_tenant },
	[SCOPE_NAMESPACE] = { "namespace", NAMESPACES_PREFIX, NAMESPACES_LIMIT,
			      is_sound_namespace },
};

json_t *namespaces_record(const struct namespaces *namespaces, enum scope_kind kind,
			  const char *name)
{
	return json_object_get(namespaces->tables[kind].records, name);
}

json_t *namespaces_list_all(const struct namespaces *namespaces, enum scope_kind kind)
{
	return table_names(&namespaces->tables[kind], "");
}

json_t *namespaces_list(const struct namespaces *namespaces, const char *tenant)
{
	char start[RECORD_KEY_SIZE];

	snprintf(start, sizeof(start), "%s/", tenant);
	return table_names(&namespaces->tables[SCOPE_NAMESPACE], start);
}

struct gates *namespaces_gates(const struct namespaces *namespaces)
{
	return namespaces->gates;
}

void namespaces_get_policies(const struct namespaces *namespaces, const char *name, size_t len,
			     struct policy_set *policies)
{
	json_t *record = json_object_getn(namespaces->tables[SCOPE_NAMESPACE].records, name, len);
	struct failure failure;
	int err = policy_set_decode(json_object_get(record, "policies"), policies, &failure);

	ASSERT(!err); /* They were checked when they were loaded or set. */
}

static void add_bundles(struct namespaces *namespaces, const char *name)
{
	const json_t *record = namespaces_record(namespaces, SCOPE_NAMESPACE, name);

	ownership_add_namespace(namespaces->config.ownership, name,
				(uint32_t)chosen_bundle_count(record));
}

void namespaces_publish_bundles(struct namespaces *namespaces, const char *name)
{
	add_bundles(namespaces, name);
	ownership_publish(namespaces->config.ownership);
}

static struct change *as_change(struct table_edit *edit)
{
	return CONTAINER_OF(edit, struct change, edit);
}

static void finish_change(struct table_edit *edit, int err, const char *cause)
{
	struct change *change = as_change(edit);

	if (!err && change->is_addition && change->kind == SCOPE_NAMESPACE)
		namespaces_publish_bundles(change->namespaces, edit->name);
	change->done(change->context, err, cause);
	json_decref(change->argument);
	free(change);
}

static void submit(struct namespaces *namespaces, const char *name, struct change filled,
		   completion_fn *done, void *context)
{
	struct change *change = HEAP_NEW(struct change);

	*change = filled;
	change->namespaces = namespaces;
	change->done = done;
	change->context = context;
	change->edit.table = &namespaces->tables[change->kind];
	change->edit.done = finish_change;
	snprintf(change->edit.name, sizeof(change->edit.name), "%s", name);
	table_edit(&namespaces->editor, &change->edit);
}

static int refuse_missing(enum scope_kind kind, struct failure *failure)
{
	return failure_set(failure, -ENOENT, "the %s does not exist", kinds[kind].noun);
}

static int decide_addition(struct table_edit *edit, json_t **record, struct failure *failure)
{
	const struct change *change = as_change(edit);
	json_t *tenants = change->namespaces->tables[SCOPE_TENANT].records;

	if (*record)
		return failure_set(failure, -EEXIST, "the %s already exists",
				   kinds[change->kind].noun);
	if (change->kind == SCOPE_NAMESPACE &&
	    !json_object_getn(tenants, edit->name, strcspn(edit->name, "/")))
		return refuse_missing(SCOPE_TENANT, failure);
	if (json_object_size(edit->table->records) >= kinds[change->kind].limit)
		return failure_set(failure, -EDQUOT, "a broker may have at most %zu %ss",
				   kinds[change->kind].limit, kinds[change->kind].noun);
	*record = json_incref(change->argument);
	return 0;
}

void namespaces_add(struct namespaces *namespaces, enum scope_kind kind, const char *name,
		    json_t *record, completion_fn *done, void *context)
{
	submit(namespaces, name,
	       (struct change){ .edit.decide = decide_addition,
				.kind = kind,
				.argument = record,
				.is_addition = true },
	       done, context);
}

static int decide_replacement(struct table_edit *edit, json_t **record, struct failure *failure)
{
	const struct change *change = as_change(edit);

	if (!*record && !change->may_add)
		return refuse_missing(change->kind, failure);
	json_decref(*record);
	*record = json_incref(change->argument);
	return 0;
}

void namespaces_replace(struct namespaces *namespaces, enum scope_kind kind, const char *name,
			json_t *record, bool may_add, completion_fn *done, void *context)
{
	submit(namespaces, name,
	       (struct change){ .edit.decide = decide_replacement,
				.kind = kind,
				.argument = record,
				.may_add = may_add },
	       done, context);
}

static bool has_namespaces(const struct namespaces *namespaces, const char *tenant)
{
	json_t *names = namespaces_list(namespaces, tenant);
	bool any = json_array_size(names);

	json_decref(names);
	return any;
}

static int decide_removal(struct table_edit *edit, json_t **record, struct failure *failure)
{
	const struct change *change = as_change(edit);

	if (change->kind == SCOPE_TENANT && has_namespaces(change->namespaces, edit->name))
		return failure_set(failure, -ENOTEMPTY, "the tenant still has namespaces");
	return decide_replacement(edit, record, failure);
}

void namespaces_remove(struct namespaces *namespaces, enum scope_kind kind, const char *name,
		       completion_fn *done, void *context)
{
	submit(namespaces, name, (struct change){ .edit.decide = decide_removal, .kind = kind },
	       done, context);
}

json_t *namespace_record_new(uint32_t bundle_count, const struct policy_set *policies)
{
	return json_pack("{s:o*,s:o*}", "bundles", bundle_count ? json_integer(bundle_count) : NULL,
			 "policies", policies ? policy_set_encode(policies) : NULL);
}

void namespaces_create(struct namespaces *namespaces, const char *tenant, const char *namespace,
		       uint32_t bundle_count, const struct policy_set *policies,
		       completion_fn *done, void *context)
{
	char name[2 * (NAME_PART_MAX + 1)];

	snprintf(name, sizeof(name), "%s/%s", tenant, namespace);
	namespaces_add(namespaces, SCOPE_NAMESPACE, name,
		       namespace_record_new(bundle_count, policies), done, context);
}

static int decide_policies(struct table_edit *edit, json_t **record, struct failure *failure)
{
	if (!*record)
		return refuse_missing(SCOPE_NAMESPACE, failure);
	json_object_set(*record, "policies", as_change(edit)->argument);
	return 0;
}

void namespaces_set_policies(struct namespaces *namespaces, const char *name,
			     const struct policy_set *policies, completion_fn *done, void *context)
{
	submit(namespaces, name,
	       (struct change){ .edit.decide = decide_policies,
				.kind = SCOPE_NAMESPACE,
				.argument = policy_set_encode(policies) },
	       done, context);
}

static int decide_properties(struct table_edit *edit, json_t **record, struct failure *failure)
{
	if (!*record)
		return refuse_missing(SCOPE_NAMESPACE, failure);

	json_t *patched =
		properties_patch(json_object_get(*record, "properties"), as_change(edit)->argument);
	bool fits = properties_fit(patched);

	json_object_set_new(*record, "properties", patched);
	return fits ? 0 : failure_set(failure, -EDQUOT, PROPERTIES_TOO_LARGE);
}

void namespaces_patch_properties(struct namespaces *namespaces, const char *name, json_t *patch,
				 completion_fn *done, void *context)
{
	submit(namespaces, name,
	       (struct change){ .edit.decide = decide_properties,
				.kind = SCOPE_NAMESPACE,
				.argument = patch },
	       done, context);
}

/* Each on its own, so that a start which stopped between the two is made good. */
static int create_defaults(struct namespaces *namespaces, struct failure *failure)
{
	struct outcome tenant = { 0 }, namespace = { 0 };

	namespaces_add(namespaces, SCOPE_TENANT, "public", json_pack("{s:[]}", "adminRoles"),
		       outcome_record, &tenant);

	int err = control_loop_await(namespaces->config.loop, &tenant, failure);
	if (err && err != -EEXIST)
		return err;
	namespaces_create(namespaces, "public", "default", 0, NULL, outcome_record, &namespace);
	return control_loop_await(namespaces->config.loop, &namespace, failure);
}

static void publish_loaded(struct namespaces *namespaces)
{
	const char *name;
	json_t *record;

	json_object_foreach (namespaces->tables[SCOPE_NAMESPACE].records, name, record)
		add_bundles(namespaces, name);
	ownership_publish(namespaces->config.ownership);
}

int namespaces_open(const struct namespaces_config *config, struct namespaces **namespaces,
		    struct failure *failure)
{
	struct namespaces *opened = HEAP_NEW(struct namespaces);
	int err = 0;

	opened->config = *config;
	opened->gates = HEAP_NEW(struct gates);
	table_editor_init(&opened->editor, config->store);
	for (enum scope_kind kind = 0; !err && kind < SCOPE_KIND_COUNT; kind++) {
		opened->tables[kind] = (struct table){ kinds[kind].prefix, json_object() };
		err = table_load(&opened->tables[kind], config->loop, config->store,
				 kinds[kind].is_sound, failure);
	}
	if (!err && json_object_size(opened->tables[SCOPE_NAMESPACE].records))
		publish_loaded(opened);
	else if (!err)
		err = create_defaults(opened, failure);
	if (err)
		namespaces_close(opened);
	else
		*namespaces = opened;
	return err;
}

void namespaces_close(struct namespaces *namespaces)
{
	for (enum scope_kind kind = 0; kind < SCOPE_KIND_COUNT; kind++)
		json_decref(namespaces->tables[kind].records);
	gates_clear(namespaces->gates);
	free(namespaces->gates);
	free(namespaces);
}
