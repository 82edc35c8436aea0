#include "control/topics/namespaces.h"

#include <errno.h>
#include <stdlib.h>

#include "conf/settings.h"
#include "control/metadata/record.h"
#include "dataplane/base/assert.h"
#include "dataplane/base/heap.h"

/* The tenants, or the namespaces. */
struct table {
	const char *kind, *prefix;
	size_t limit;
	json_t *records; /* By name. */
	size_t being_created;
};

struct namespaces {
	struct namespaces_config config;
	struct table tenants, namespaces;
};

/* A record on its way to the store. */
struct write {
	struct namespaces *namespaces;
	struct table *table;
	char key[RECORD_KEY_SIZE];
	json_t *record;
	completion_fn *done;
	void *context;
};

struct loading {
	struct outcome outcome; /* First, so that outcome_record() can be given the whole. */
	struct table *table;
};

static json_int_t chosen_bundle_count(const json_t *record)
{
	return json_integer_value(json_object_get(record, "bundles"));
}

static void add_bundles(struct namespaces *namespaces, const char *name, const json_t *record)
{
	ownership_add_namespace(namespaces->config.ownership, name,
				(uint32_t)chosen_bundle_count(record));
}

static void refuse_creation(const struct table *table, int err, completion_fn *done, void *context)
{
	struct failure failure;

	if (err == -EEXIST)
		failure_describe(&failure, "the %s already exists", table->kind);
	else
		failure_describe(&failure, "a broker may have at most %zu %ss", table->limit,
				 table->kind);
	done(context, err, failure.text);
}

static void finish_creation(void *context, int err, const char *cause)
{
	struct write *creation = context;
	struct table *table = creation->table;

	table->being_created--;
	if (!err) {
		const char *name = creation->key + strlen(table->prefix);

		json_object_set(table->records, name, creation->record);
		if (table == &creation->namespaces->namespaces) {
			add_bundles(creation->namespaces, name, creation->record);
			ownership_publish(creation->namespaces->config.ownership);
		}
	}
	if (err == -ESTALE)
		refuse_creation(table, -EEXIST, creation->done, creation->context);
	else
		creation->done(creation->context, err, cause);
	json_decref(creation->record);
	free(creation);
}

/* Takes `record`. */
static struct write *write_new(struct namespaces *namespaces, struct table *table, const char *name,
			       json_t *record, completion_fn *done, void *context)
{
	struct write *write = HEAP_NEW(struct write);

	*write = (struct write){ namespaces, table, "", record, done, context };
	snprintf(write->key, sizeof(write->key), "%s%s", table->prefix, name);
	return write;
}

/* Takes `record`. */
static void create(struct namespaces *namespaces, struct table *table, const char *name,
		   json_t *record, completion_fn *done, void *context)
{
	struct metadata_store *store = namespaces->config.store;
	bool exists = json_object_get(table->records, name);

	if (exists || json_object_size(table->records) + table->being_created >= table->limit) {
		json_decref(record);
		refuse_creation(table, exists ? -EEXIST : -EDQUOT, done, context);
		return;
	}

	struct write *creation = write_new(namespaces, table, name, record, done, context);
	char *value = metadata_encode(json_incref(record));

	table->being_created++;
	store->ops->commit(store, &(struct metadata_entry){ creation->key, value, METADATA_ABSENT },
			   1, finish_creation, creation);
	free(value);
}

void namespaces_create_tenant(struct namespaces *namespaces, const char *tenant,
			      json_t *admin_roles, completion_fn *done, void *context)
{
	create(namespaces, &namespaces->tenants, tenant,
	       json_pack("{s:o}", "adminRoles", json_incref(admin_roles) ?: json_array()), done,
	       context);
}

void namespaces_create(struct namespaces *namespaces, const char *tenant, const char *namespace,
		       uint32_t bundle_count, const struct policy_set *policies,
		       completion_fn *done, void *context)
{
	char name[2 * (NAME_PART_MAX + 1)];

	if (!json_object_get(namespaces->tenants.records, tenant)) {
		done(context, -ENOENT, "the tenant does not exist");
		return;
	}
	snprintf(name, sizeof(name), "%s/%s", tenant, namespace);
	create(namespaces, &namespaces->namespaces, name,
	       json_pack("{s:o*,s:o*}", "bundles", bundle_count ? json_integer(bundle_count) : NULL,
			 "policies", policies ? policy_set_encode(policies) : NULL),
	       done, context);
}

void namespaces_get_policies(const struct namespaces *namespaces, const char *name, size_t len,
			     struct policy_set *policies)
{
	json_t *record = json_object_getn(namespaces->namespaces.records, name, len);
	struct failure failure;
	int err = policy_set_decode(json_object_get(record, "policies"), policies, &failure);

	ASSERT(record && !err); /* They were checked when they were loaded or set. */
}

static void finish_update(void *context, int err, const char *cause)
{
	struct write *update = context;
	struct table *table = update->table;

	if (!err)
		json_object_set(table->records, update->key + strlen(table->prefix),
				update->record);
	update->done(update->context, err, cause);
	json_decref(update->record);
	free(update);
}

/* Only the version is taken from the store, so a change that was reported as failed stays undone.
 */
static void overwrite(void *context, const struct metadata_result *found)
{
	struct write *update = context;
	struct metadata_store *store = update->namespaces->config.store;

	if (found->err) {
		finish_update(update, found->err, found->cause);
		return;
	}

	char *value = metadata_encode(json_incref(update->record));
	struct metadata_entry change = { update->key, value,
					 found->count ? found->entries->version : METADATA_ABSENT };

	store->ops->commit(store, &change, 1, finish_update, update);
	free(value);
}

void namespaces_set_policies(struct namespaces *namespaces, const char *name,
			     const struct policy_set *policies, completion_fn *done, void *context)
{
	struct metadata_store *store = namespaces->config.store;
	struct table *table = &namespaces->namespaces;
	json_t *record = json_copy(json_object_get(table->records, name));
	struct write *update = write_new(namespaces, table, name, record, done, context);

	json_object_set_new(record, "policies", policy_set_encode(policies));
	store->ops->get(store, update->key, overwrite, update);
}

static int load_record(void *context, const struct metadata_entry *entry, struct failure *failure)
{
	struct table *table = ((struct loading *)context)->table;
	json_t *record = metadata_decode(entry, failure);

	if (!record)
		return -EBADMSG;

	json_int_t bundle_count = chosen_bundle_count(record);
	struct policy_set policies;

	if (json_object_set_new(table->records, entry->key + strlen(table->prefix), record) ||
	    bundle_count < 0 || bundle_count > BUNDLES_LIMIT ||
	    policy_set_decode(json_object_get(record, "policies"), &policies, failure))
		return metadata_refuse(entry, failure);
	return 0;
}

static int load_table(const struct namespaces_config *config, struct table *table,
		      struct failure *failure)
{
	struct loading loading = { .table = table };

	metadata_scan(config->store, table->prefix, load_record, outcome_record, &loading);
	return control_loop_await(config->loop, &loading.outcome, failure);
}

/* Each on its own, so that a start which stopped between the two is made good. */
static int create_defaults(struct namespaces *namespaces, struct failure *failure)
{
	struct outcome tenant = { 0 }, namespace = { 0 };

	namespaces_create_tenant(namespaces, "public", NULL, outcome_record, &tenant);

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

	json_object_foreach (namespaces->namespaces.records, name, record)
		add_bundles(namespaces, name, record);
	ownership_publish(namespaces->config.ownership);
}

int namespaces_open(const struct namespaces_config *config, struct namespaces **namespaces,
		    struct failure *failure)
{
	struct namespaces *opened = HEAP_NEW(struct namespaces);

	opened->config = *config;
	opened->tenants =
		(struct table){ "tenant", TENANTS_PREFIX, TENANTS_LIMIT, json_object(), 0 };
	opened->namespaces = (struct table){ "namespace", NAMESPACES_PREFIX, NAMESPACES_LIMIT,
					     json_object(), 0 };

	int err = load_table(config, &opened->tenants, failure);
	err = err ?: load_table(config, &opened->namespaces, failure);
	if (!err && json_object_size(opened->namespaces.records))
		publish_loaded(opened);
	else if (!err)
		err = create_defaults(opened, failure);
	if (err) {
		namespaces_close(opened);
		return err;
	}
	*namespaces = opened;
	return 0;
}

void namespaces_close(struct namespaces *namespaces)
{
	json_decref(namespaces->tenants.records);
	json_decref(namespaces->namespaces.records);
	free(namespaces);
}

json_t *namespaces_tenant_roles(const struct namespaces *namespaces, const char *tenant)
{
	return json_object_get(json_object_get(namespaces->tenants.records, tenant), "adminRoles");
}

static int compare_names(const void *first, const void *second)
{
	return strcmp(*(const char *const *)first, *(const char *const *)second);
}

static json_t *sorted_names(const struct table *table, const char *prefix)
{
	const char **names = heap_zeroed(json_object_size(table->records), sizeof(*names));
	json_t *sorted = json_array(), *record;
	const char *name;
	size_t count = 0;

	json_object_foreach (table->records, name, record)
		if (strncmp(name, prefix, strlen(prefix)) == 0)
			names[count++] = name;
	qsort(names, count, sizeof(*names), compare_names);
	for (size_t i = 0; i < count; i++)
		json_array_append_new(sorted, json_string(names[i]));
	free(names);
	return sorted;
}

json_t *namespaces_list_tenants(const struct namespaces *namespaces)
{
	return sorted_names(&namespaces->tenants, "");
}

json_t *namespaces_list(const struct namespaces *namespaces, const char *tenant)
{
	char prefix[NAME_PART_MAX + 2];

	snprintf(prefix, sizeof(prefix), "%s/", tenant);
	return sorted_names(&namespaces->namespaces, prefix);
}
