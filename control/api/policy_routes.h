/* What the routes for a whole policies object share with those for single policies. */
#pragma once

#include "control/api/routes.h"

/* These return false once they have refused the call. `err` is from decoding a policy. */
bool call_check_decoding(struct call *call, int err, const struct failure *failure);
bool call_check_partition_limit(struct call *call, const struct policy_value *auto_topics);

/* The namespace's own, and the values that Pulsar shows for some that are not set. */
struct policy_set call_namespace_policies(const struct call *call);
