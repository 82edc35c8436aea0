/*
 * The features that follow a partition's life without the partition knowing them. Any hook may be
 * NULL. No hook may unload the partition; partition_fail() is safe.
 */
#pragma once

#include "dataplane/topic/model.h"

enum subscription_event {
	SUBSCRIPTION_CREATED, /* Not for those that are there when the partition loads. */
	SUBSCRIPTION_JOINED,  /* By its first consumer. */
	SUBSCRIPTION_LEFT,    /* By its last. The log may have failed. */
	SUBSCRIPTION_MOVED,   /* By a seek, perhaps backwards. */
	SUBSCRIPTION_DELETED, /* It is off the partition's list, and is freed after the call. */
};

struct partition_part {
	void (*shard_started)(struct topics *topics);
	void (*shard_stopped)(struct topics *topics);
	void (*report)(const struct topics *topics, struct counter_sink *sink);

	/*
	 * The policy is known, the log is open if there is one, and its subscriptions exist. The
	 * hooks below come only between this and closing(). A partition may be loaded again after
	 * that, perhaps as another ledger.
	 */
	void (*loaded)(struct partition *partition);
	void (*readable)(struct partition *partition); /* As in struct log_listener. */
	void (*advanced)(struct partition *partition);
	void (*policy_changed)(struct partition *partition, const struct topic_policy *old);
	/* partition_is_in_use() may have changed. Before an opener's log_sync(). */
	void (*use_changed)(struct partition *partition);
	/* Durable subscriptions only. Before the log_sync() that the cause is answered after. */
	void (*subscription_changed)(struct subscription *subscription,
				     enum subscription_event event);
	/*
	 * Nobody is attached. The subscriptions still exist and, unless `log_failed`, the log takes
	 * last notes. The part stops its alarms and releases its holds, now or later.
	 */
	void (*closing)(struct partition *partition);
};

extern const struct partition_part inheritance_part, producers_part, pacing_part, compaction_part,
	upkeep_part, stats_part;

#define PART_TELL(part, hook, ...) ((part).hook ? (part).hook(__VA_ARGS__) : (void)0)

/* Upkeep comes last, since what it may drop depends on the others. */
#define PARTS_TELL(hook, ...)                                                                      \
	(PART_TELL(stats_part, hook, __VA_ARGS__), PART_TELL(inheritance_part, hook, __VA_ARGS__), \
	 PART_TELL(producers_part, hook, __VA_ARGS__), PART_TELL(pacing_part, hook, __VA_ARGS__),  \
	 PART_TELL(compaction_part, hook, __VA_ARGS__), PART_TELL(upkeep_part, hook, __VA_ARGS__))
