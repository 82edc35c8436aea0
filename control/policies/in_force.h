/* The policies in force on a topic: its own, else its namespace's, else the broker's settings. */
#pragma once

#include "conf/settings.h"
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
};

struct policies_in_force policies_of_broker(const struct settings *settings);

/* What no policy can change. */
struct topic_config topic_config_of(const struct settings *settings);
