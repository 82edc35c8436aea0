/* Tenants and namespaces, all of which are in memory. */
#pragma once

#include <jansson.h>

#include "control/bundles/ownership.h"
#include "control/metadata/store.h"
#include "control/policies/policy.h"

#define TENANTS_LIMIT 10000
#define NAMESPACES_LIMIT 10000
/* Bytes in a tenant's name, and in a namespace's own part. */
#define NAME_PART_MAX 128

struct namespaces_config {
	struct control_loop *loop;
	struct metadata_store *store;
	struct ownership *ownership;
};

struct namespaces;

/*
 * Loads them, or creates public/default on the first start, and publishes the bundle map. It runs
 * the loop meanwhile. Returns 0, or -errno with the cause in `failure`.
 */
int namespaces_open(const struct namespaces_config *config, struct namespaces **namespaces,
		    struct failure *failure);

/* No creation or change is under way. */
void namespaces_close(struct namespaces *namespaces);

/* Lent. NULL if there is no such tenant. */
json_t *namespaces_tenant_roles(const struct namespaces *namespaces, const char *tenant);

/* Each returns a new, sorted array of names. */
json_t *namespaces_list_tenants(const struct namespaces *namespaces);
json_t *namespaces_list(const struct namespaces *namespaces, const char *tenant);

/*
 * Both take valid names. done() may run within the call, and gets -EEXIST, -ENOENT for a missing
 * tenant, -EDQUOT at the limit, or the store's error. A `bundle_count` of 0 means the default,
 * and `policies` may be NULL.
 */
void namespaces_create_tenant(struct namespaces *namespaces, const char *tenant,
			      json_t *admin_roles, completion_fn *done, void *context);
void namespaces_create(struct namespaces *namespaces, const char *tenant, const char *namespace,
		       uint32_t bundle_count, const struct policy_set *policies,
		       completion_fn *done, void *context);

/* `name` is `len` bytes of "tenant/namespace", which exists. */
void namespaces_get_policies(const struct namespaces *namespaces, const char *name, size_t len,
			     struct policy_set *policies);

/*
 * Stores them, and from then on namespaces_get_policies() gives them. The namespace exists, and no
 * other such call for it is under way.
 */
void namespaces_set_policies(struct namespaces *namespaces, const char *name,
			     const struct policy_set *policies, completion_fn *done, void *context);
