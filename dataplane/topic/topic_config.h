#pragma once

#include <stdbool.h>
#include <stdint.h>

/* What is the same for every topic; topic_policy.h has the rest. Comments name Pulsar's settings.
 */
struct topic_config {
	bool keeps_batch_index_acks; /* acknowledgmentAtBatchIndexLevelEnabled */
	uint32_t failover_delay_ms;  /* activeConsumerFailoverDelayTimeMillis */
	/* Per subscription: the ids that it may remember of entries that have to wait. */
	uint32_t max_parked_entries;
	uint32_t max_delayed_entries;

	uint32_t dedup_max_producers;    /* brokerDeduplicationMaxNumberOfProducers */
	uint32_t dedup_snapshot_entries; /* brokerDeduplicationEntriesInterval */
	uint64_t dedup_inactivity_ms;    /* brokerDeduplicationProducerInactivityTimeoutMinutes */

	uint64_t retention_check_ms;  /* retentionCheckIntervalInSeconds */
	uint64_t quota_check_ms;      /* backlogQuotaCheckIntervalInSeconds */
	uint64_t idle_unload_ms;      /* How long a partition stays in memory without clients. */
	uint32_t max_idle_partitions; /* maxIdleTopicsPerShard; 0: any number */
};

#define DEFAULT_MAX_PARKED_ENTRIES (1 << 18)
#define DEFAULT_MAX_DELAYED_ENTRIES (1 << 19)
