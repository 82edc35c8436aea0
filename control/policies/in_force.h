/* The policies in force on a topic: its own, else its namespace's, else the broker's settings. */
#pragma once

#include "control/policies/policy.h"
#include "dataplane/route/topic_policy.h"
#include "dataplane/topic/topic_config.h"

struct auto_creation {
	bool allowed;
	uint32_t partitions; /* 0: the topic is not partitioned. */
};

struct policies_in_force {
	struct topic_policy shard; /* What the owning shard is given. */
	struct auto_creation auto_creation;
	enum schema_strategy schema_strategy;
	bool auto_updates_schemas;
	uint32_t max_topics; /* In its namespace. 0: no limit. */
};

enum policy_level {
	LEVEL_TOPIC,
	LEVEL_NAMESPACE,
	LEVEL_BROKER, /* It has a value for every policy. */
	LEVEL_COUNT,
};

struct policy_levels {
	struct policy_set at[LEVEL_COUNT];
};

/* Fills in the broker's level, and leaves the others empty. */
void policy_levels_init(struct policy_levels *levels, const struct settings *settings);

const struct policy_value *policy_applied(const struct policy_levels *levels, enum policy_id id);

/* Why that level may not have its value for `id` beside the others, as a constant; or NULL. */
const char *policy_conflict(const struct policy_levels *levels, enum policy_level level,
			    enum policy_id id);

struct policies_in_force policies_resolve(const struct policy_levels *levels,
					  const struct settings *settings);
struct policies_in_force policies_of_broker(const struct settings *settings);

/* What no policy can change. */
struct topic_config topic_config_of(const struct settings *settings);
