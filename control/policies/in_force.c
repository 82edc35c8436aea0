#include "control/policies/in_force.h"

#define SECOND_MS UINT64_C(1000)
#define MINUTE_MS (60 * SECOND_MS)

static uint64_t retention_limit(int64_t amount, uint64_t unit)
{
	return amount < 0 ? RETAIN_WITHOUT_LIMIT : (uint64_t)amount * unit;
}

struct policies_in_force policies_of_broker(const struct settings *settings)
{
	enum quota_action action = (enum quota_action)settings->quota_policy;
	struct topic_policy shard = {
		.creates_subscriptions = settings->auto_create_subscriptions,
		.deduplicates = settings->deduplicates,
		.enforces_schema = settings->enforces_schemas,
		.delays_delivery = settings->delays_delivery,
		.max_delivery_delay_ms = (uint64_t)settings->max_delivery_delay_ms,
		.max_unacked_per_consumer = settings->max_unacked_per_consumer,
		.max_unacked_per_subscription = settings->max_unacked_per_subscription,
		.retention_ms = retention_limit(settings->retention_minutes, MINUTE_MS),
		.retention_bytes = retention_limit(settings->retention_mib, MIB),
		.ttl_ms = settings->ttl_seconds * SECOND_MS,
		.subscription_expiry_ms = settings->subscription_expiry_minutes * MINUTE_MS,
		.inactive_ms = (settings->inactive_seconds ?: settings->inactive_check_seconds) *
			       SECOND_MS,
		.compaction_threshold_bytes = (uint64_t)settings->compaction_threshold_bytes,
	};

	if (settings->checks_quotas && settings->quota_bytes >= 0)
		shard.backlog_bytes =
			(struct backlog_quota){ true, action, (uint64_t)settings->quota_bytes };
	if (settings->checks_quotas && settings->quota_seconds > 0)
		shard.backlog_age_ms =
			(struct backlog_quota){ true, action,
						(uint64_t)settings->quota_seconds * SECOND_MS };
	if (settings->deletes_inactive_topics)
		shard.inactive_mode = settings->inactive_mode == DELETE_WHEN_CAUGHT_UP
					      ? INACTIVE_WHEN_CAUGHT_UP
					      : INACTIVE_WITHOUT_SUBSCRIPTIONS;
	return (struct policies_in_force){
		.shard = shard,
		.auto_creation = { settings->auto_create_topics,
				   settings->auto_create_type == AUTO_CREATE_PARTITIONED
					   ? settings->default_partitions
					   : 0 },
		.schema_strategy = settings->schema_strategy ?: STRATEGY_FULL,
		.auto_updates_schemas = settings->auto_updates_schemas,
	};
}

struct topic_config topic_config_of(const struct settings *settings)
{
	return (struct topic_config){
		.keeps_batch_index_acks = settings->keeps_batch_index_acks,
		.failover_delay_ms = settings->failover_delay_ms,
		.max_parked_entries = settings->max_parked_entries,
		.max_delayed_entries = settings->max_delayed_entries,
		.dedup_max_producers = settings->dedup_max_producers,
		.dedup_snapshot_entries = settings->dedup_snapshot_entries,
		.dedup_inactivity_ms = settings->dedup_inactivity_minutes * MINUTE_MS,
		.retention_check_ms = settings->retention_check_seconds * SECOND_MS,
		.quota_check_ms = settings->quota_check_seconds * SECOND_MS,
		.idle_unload_ms = settings->idle_unload_seconds * SECOND_MS,
	};
}
