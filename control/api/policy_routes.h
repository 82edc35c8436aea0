/* What the routes for a whole policies object share with those for single policies. */
#pragma once

#include "control/api/routes.h"

/* These return false once they have refused the call. `err` is from decoding a policy. */
bool call_check_decoding(struct call *call, int err, const struct failure *failure);
bool call_check_partition_limit(struct call *call, const struct policy_value *auto_topics);

/* The namespace's own, and the values that Pulsar shows for some that are not set. */
struct policy_set call_namespace_policies(const struct call *call);

/* Pulsar's policies object: a new one with those, and the body's, as policy_set_decode() reads. */
json_t *call_encode_namespace_policies(const struct call *call);
int call_decode_namespace_policies(const struct call *call, struct policy_set *set,
				   struct failure *failure);

/* The routes that the table's wildcards stand for. */
void policy_routes_list(void (*add)(void *context, enum evhttp_cmd_type method,
				    const char *pattern),
			void *context);
