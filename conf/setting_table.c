#include "conf/setting_table.h"

#include "conf/settings.h"
#include "dataplane/base/macros.h"

#define SETTING(key_, type_, field, default_, help_)                                        \
	.key = (key_), .type = SETTING_##type_, .offset = offsetof(struct settings, field), \
	.default_value = (default_), .help = (help_)
#define BETWEEN(min_, max_) .min = (min_), .max = (max_)

/* With the frame's own fields, a message of this size still fits one log entry. */
#define MESSAGE_BYTES_LIMIT (60 * MIB)
#define BUFFER_MIB_LIMIT 1048576

static const char *const poll_mode_names[] = { "adaptive", "busy", NULL };

const struct setting setting_table[] = {
	{ SETTING("dataDirectory", TEXT, data_directory, "./data",
		  "Holds the logs and the metadata. Created if missing.") },
	{ SETTING("controlSocket", TEXT, control_socket, NULL,
		  "The operators' Unix socket. Unset: control.sock in dataDirectory.") },
	{ SETTING("clusterName", NAME, cluster_name, "standalone", "The cluster's name.") },
	{ SETTING("brokerShutdownTimeoutMs", NUMBER, shutdown_timeout_ms, "60000",
		  "How long a shutdown may take before the broker gives up and exits 1."),
	  BETWEEN(1, INT32_MAX) },

	{ SETTING("bindAddress", IP_ADDRESS, bind_address, "127.0.0.1",
		  "Where the kernel listener and the web port listen.") },
	{ SETTING("advertisedAddress", HOST, advertised_address, NULL,
		  "The host that lookups name for the kernel listener. Unset: localhost on "
		  "127.0.0.1, the host name on 0.0.0.0 or ::, else bindAddress.") },
	{ SETTING("brokerServicePort", NUMBER, broker_port, "6650",
		  "The port of Pulsar's binary protocol, on both listeners."),
	  BETWEEN(1, UINT16_MAX) },
	{ SETTING("webServicePort", NUMBER, web_port, "8080", "The port of the HTTP API."),
	  BETWEEN(1, UINT16_MAX) },
	{ SETTING("advertisedListeners", LISTENERS, advertised_listeners, NULL,
		  "Addresses that a client picks by listener name. One named kernel or bypass "
		  "replaces that listener's own.") },
	{ SETTING("internalListenerName", NAME, internal_listener_name, NULL,
		  "The listener for lookups that name none: one of those, kernel or bypass.") },

	{ SETTING("shardCpus", CPU_LIST, shard_cpus, NULL,
		  "One shard per entry; a CPU may repeat. Unset: chosen from the topology.") },
	{ SETTING("shardPortBase", NUMBER, shard_port_base, NULL,
		  "Shard i also listens on this port + i, on both listeners, and lookups name the "
		  "owning shard's port. Unset: one port."),
	  BETWEEN(1, UINT16_MAX) },
	{ SETTING("pollMode", CHOICE, poll_mode, "adaptive",
		  "Whether an idle shard sleeps (adaptive) or keeps polling (busy)."),
	  .choices = poll_mode_names },
	{ SETTING("defaultNumberOfNamespaceBundles", NUMBER, namespace_bundles, NULL,
		  "Bundles of a namespace that was created without a number of its own. Unset: "
		  "four per shard, recomputed on each start."),
	  BETWEEN(1, BUNDLES_LIMIT) },

	{ SETTING("dpdkDevice", TEXT, dpdk_device, NULL,
		  "A PCI address, or a virtual device such as net_af_packet0,iface=veth0. "
		  "Unset: kernel sockets only.") },
	{ SETTING("dpdkAddress", IPV4_PREFIX, dpdk_address, NULL,
		  "The broker's address on that device. Required with dpdkDevice.") },
	{ SETTING("dpdkGateway", IPV4_ADDRESS, dpdk_gateway, NULL,
		  "The router in dpdkAddress's subnet. Unset: only that subnet is reachable.") },
	{ SETTING("dpdkMtu", NUMBER, dpdk_mtu, "1500", "The device's MTU, in bytes."),
	  BETWEEN(576, 9000) },

	{ SETTING("allowAutoTopicCreation", BOOLEAN, auto_create_topics, "true",
		  "Whether a client creates a missing topic by using it.") },
	{ SETTING("allowAutoTopicCreationType", CHOICE, auto_create_type, "non-partitioned",
		  "The kind of topic that this creates."),
	  .choices = topic_type_names },
	{ SETTING("defaultNumPartitions", NUMBER, default_partitions, "1",
		  "Partitions of a partitioned topic that a client creates."),
	  BETWEEN(1, PARTITIONS_LIMIT) },
	{ SETTING("allowAutoSubscriptionCreation", BOOLEAN, auto_create_subscriptions, "true",
		  "Whether a consumer creates a missing subscription by using it.") },
	{ SETTING("maxNumPartitionsPerPartitionedTopic", NUMBER, max_partitions, "0",
		  "The most partitions that a new topic may have. 0: 100000."),
	  BETWEEN(0, PARTITIONS_LIMIT) },

	{ SETTING("keepAliveIntervalSeconds", NUMBER, keep_alive_seconds, "30",
		  "How often a silent connection is pinged. 0: never."),
	  BETWEEN(0, INT32_MAX) },
	{ SETTING("brokerMaxConnections", NUMBER, max_connections, "0",
		  "Client connections, divided evenly among the shards. 0: 65536 a shard, which "
		  "is also the most."),
	  BETWEEN(0, INT32_MAX) },
	{ SETTING("maxMessageSize", NUMBER, max_message_bytes, "5242880",
		  "The largest message or batch, in bytes."),
	  BETWEEN(1, MESSAGE_BYTES_LIMIT) },
	{ SETTING("maxPendingPublishRequestsPerConnection", NUMBER,
		  max_pending_sends_per_connection, "1000",
		  "Sends awaiting a receipt at which a connection pauses. 0: no limit."),
	  BETWEEN(0, INT32_MAX) },
	{ SETTING("maxUnackedMessagesPerConsumer", NUMBER, max_unacked_per_consumer, "50000",
		  "Unacknowledged messages at which a Shared consumer gets no more. 0: no limit."),
	  BETWEEN(0, INT32_MAX) },
	{ SETTING("maxUnackedMessagesPerSubscription", NUMBER, max_unacked_per_subscription,
		  "200000", "The same for a whole Shared subscription. 0: no limit."),
	  BETWEEN(0, INT32_MAX) },

	{ SETTING("acknowledgmentAtBatchIndexLevelEnabled", BOOLEAN, keeps_batch_index_acks, "true",
		  "Whether acknowledgments of part of a batch are kept.") },
	{ SETTING("activeConsumerFailoverDelayTimeMillis", NUMBER, failover_delay_ms, "1000",
		  "How long a Failover subscription pauses when its active consumer changes."),
	  BETWEEN(0, INT32_MAX) },
	{ SETTING("maxParkedEntriesPerSubscription", NUMBER, max_parked_entries, "262144",
		  "Entries that a subscription may pass over because their consumer has no room."),
	  BETWEEN(1, INT32_MAX) },
	{ SETTING("delayedDeliveryEnabled", BOOLEAN, delays_delivery, "true",
		  "Whether a message waits for its delivery time.") },
	{ SETTING("delayedDeliveryTickTimeMillis", NUMBER, delay_tick_ms, "1000",
		  "Only reported by the admin API: delivery times are not rounded to a tick."),
	  BETWEEN(0, INT32_MAX) },
	{ SETTING("delayedDeliveryMaxDelayInMillis", WIDE_NUMBER, max_delivery_delay_ms, "0",
		  "The longest delay that a message may ask for. 0: no limit."),
	  BETWEEN(0, INT64_MAX) },
	{ SETTING("maxDelayedEntriesPerSubscription", NUMBER, max_delayed_entries, "524288",
		  "Entries that a subscription may pass over because they are not yet due."),
	  BETWEEN(1, INT32_MAX) },
	{ SETTING("enableBrokerSideSubscriptionPatternEvaluation", BOOLEAN, evaluates_patterns,
		  "true",
		  "Whether the broker matches topic patterns and serves topic-list watchers.") },
	{ SETTING("subscriptionPatternMaxLength", NUMBER, max_pattern_length, "50",
		  "The longest pattern that the broker matches. Clients match longer ones "
		  "themselves."),
	  BETWEEN(0, 4096) },

	{ SETTING("brokerDeduplicationEnabled", BOOLEAN, deduplicates, "false",
		  "Whether a message that a producer sends again is stored only once.") },
	{ SETTING("brokerDeduplicationMaxNumberOfProducers", NUMBER, dedup_max_producers, "10000",
		  "Producer names whose last sequence id a partition remembers."),
	  BETWEEN(1, 1000000) },
	{ SETTING("brokerDeduplicationEntriesInterval", NUMBER, dedup_snapshot_entries, "1000",
		  "Entries between two snapshots of those ids."),
	  BETWEEN(1, INT32_MAX) },
	{ SETTING("brokerDeduplicationProducerInactivityTimeoutMinutes", NUMBER,
		  dedup_inactivity_minutes, "360",
		  "How long after a producer has gone its id is forgotten."),
	  BETWEEN(1, INT32_MAX) },

	{ SETTING("schemaCompatibilityStrategy", CHOICE, schema_strategy, "FULL",
		  "How a new schema must relate to a topic's earlier ones. UNDEFINED: FULL."),
	  .choices = schema_strategy_names },
	{ SETTING("isAllowAutoUpdateSchemaEnabled", BOOLEAN, auto_updates_schemas, "true",
		  "Whether a client may add a schema version by using it.") },
	{ SETTING("isSchemaValidationEnforced", BOOLEAN, enforces_schemas, "false",
		  "Whether a producer without a schema is refused on a topic that has one.") },

	{ SETTING("defaultRetentionTimeInMinutes", WIDE_NUMBER, retention_minutes, "0",
		  "How long acknowledged messages are kept. 0: not at all. -1: no limit."),
	  BETWEEN(-1, INT32_MAX) },
	{ SETTING("defaultRetentionSizeInMB", WIDE_NUMBER, retention_mib, "0",
		  "MiB of acknowledged messages that a partition keeps. 0: none. -1: no limit."),
	  BETWEEN(-1, INT32_MAX) },
	{ SETTING("retentionCheckIntervalInSeconds", NUMBER, retention_check_seconds, "120",
		  "How often what is no longer kept is removed."),
	  BETWEEN(1, INT32_MAX) },
	{ SETTING("ttlDurationDefaultInSeconds", NUMBER, ttl_seconds, "0",
		  "The age at which a message counts as acknowledged. 0: never."),
	  BETWEEN(0, INT32_MAX) },
	{ SETTING("backlogQuotaCheckEnabled", BOOLEAN, checks_quotas, "true",
		  "Whether backlog quotas are enforced, those of namespaces and topics too.") },
	{ SETTING("backlogQuotaCheckIntervalInSeconds", NUMBER, quota_check_seconds, "60",
		  "How often backlogs are compared with their quotas."),
	  BETWEEN(1, INT32_MAX) },
	{ SETTING("backlogQuotaDefaultLimitBytes", WIDE_NUMBER, quota_bytes, "-1",
		  "The largest backlog of a partition. -1: no limit."),
	  BETWEEN(-1, INT64_MAX) },
	{ SETTING("backlogQuotaDefaultLimitGB", WIDE_NUMBER, quota_gib, "-1",
		  "The same in GiB, which takes precedence if it is above 0."),
	  BETWEEN(-1, INT32_MAX) },
	{ SETTING("backlogQuotaDefaultLimitSecond", WIDE_NUMBER, quota_seconds, "-1",
		  "The oldest backlog of a partition. -1 or 0: no limit."),
	  BETWEEN(-1, INT32_MAX) },
	{ SETTING("backlogQuotaDefaultRetentionPolicy", CHOICE, quota_policy,
		  "producer_request_hold", "What happens at either limit."),
	  .choices = quota_policy_names },
	{ SETTING("subscriptionExpirationTimeMinutes", NUMBER, subscription_expiry_minutes, "0",
		  "How long a subscription lasts without consumers. 0: for ever."),
	  BETWEEN(0, INT32_MAX) },
	{ SETTING("brokerDeleteInactiveTopicsEnabled", BOOLEAN, deletes_inactive_topics, "true",
		  "Whether topics that nobody uses are deleted.") },
	{ SETTING("brokerDeleteInactiveTopicsFrequencySeconds", NUMBER, inactive_check_seconds,
		  "60", "How often such topics are looked for."),
	  BETWEEN(1, INT32_MAX) },
	{ SETTING("brokerDeleteInactiveTopicsMode", CHOICE, inactive_mode,
		  "delete_when_no_subscriptions",
		  "Whether a subscription without a backlog keeps its topic."),
	  .choices = inactive_mode_names },
	{ SETTING("brokerDeleteInactiveTopicsMaxInactiveDurationSeconds", NUMBER, inactive_seconds,
		  NULL, "How long a topic must have been unused. Unset: the frequency."),
	  BETWEEN(1, INT32_MAX) },
	{ SETTING("brokerDeleteInactivePartitionedTopicMetadataEnabled", BOOLEAN,
		  deletes_inactive_partitioned_topics, "false",
		  "Whether a partitioned topic is deleted once all its partitions are inactive.") },
	{ SETTING("brokerServiceCompactionThresholdInBytes", WIDE_NUMBER,
		  compaction_threshold_bytes, "0",
		  "Bytes published since a partition's last compaction that start the next. 0: "
		  "only on request."),
	  BETWEEN(0, INT64_MAX) },
	{ SETTING("topicCompactionRetainNullKey", BOOLEAN, compaction_keeps_keyless, "false",
		  "Whether compaction keeps messages that have no key.") },
	{ SETTING("idleTopicUnloadSeconds", NUMBER, idle_unload_seconds, "60",
		  "How long a partition without clients stays in memory."),
	  BETWEEN(1, INT32_MAX) },

	{ SETTING("maxMessagePublishBufferSizeInMB", NUMBER, publish_buffer_mib, NULL,
		  "MiB of sends awaiting a receipt, divided evenly among the shards. Unset: 64 a "
		  "shard."),
	  BETWEEN(1, BUFFER_MIB_LIMIT) },
	{ SETTING("reassemblyBufferSizeMB", NUMBER, reassembly_buffer_mib, "64",
		  "MiB per shard for frames that have partly arrived."),
	  BETWEEN(1, BUFFER_MIB_LIMIT) },
	{ SETTING("sendBufferSizeMB", NUMBER, send_buffer_mib, "256",
		  "MiB per shard that its connections together may have unsent."),
	  BETWEEN(1, BUFFER_MIB_LIMIT) },
	{ SETTING("logSegmentSizeMB", NUMBER, log_segment_mib, "256",
		  "MiB in one segment file of the log. A shard starts at 32 and doubles up to "
		  "this. Each costs a catalogue write per topic in it."),
	  BETWEEN(1, 1024) },
	{ SETTING("logRolloverSeconds", NUMBER, log_rollover_seconds, "600",
		  "Seconds after which a shard closes its log segment even if it is not full. "
		  "Messages that nobody needs go one to two such periods after they were sent, or "
		  "sooner if their segment fills."),
	  BETWEEN(1, 604800) },
	{ SETTING("tailCacheSizeMB", NUMBER, tail_cache_mib, "64",
		  "MiB per shard of recent messages kept in memory."),
	  BETWEEN(1, BUFFER_MIB_LIMIT) },
	{ SETTING("readCacheSizeMB", NUMBER, read_cache_mib, "64",
		  "MiB per shard of messages read back from disk."),
	  BETWEEN(1, BUFFER_MIB_LIMIT) },
};

const size_t setting_count = ARRAY_LEN(setting_table);

const struct refused_setting refused_setting_table[] = {
	{ "authenticationEnabled", "authentication" },
	{ "authorizationEnabled", "authorization" },
	{ "tlsEnabled", "TLS" },
	{ "brokerServicePortTls", "TLS" },
	{ "webServicePortTls", "TLS" },
	{ "encryptionRequireOnProducer", "requiring encryption" },
	{ "transactionCoordinatorEnabled", "the transaction coordinator" },
	{ "metadataStoreUrl", "joining a cluster" },
	{ "configurationMetadataStoreUrl", "joining a cluster" },
	{ "zookeeperServers", "joining a cluster" },
	{ "configurationStoreServers", "joining a cluster" },
	{ "bindAddresses", "listening on further addresses" },
	{ "haProxyProtocolEnabled", "the PROXY protocol" },
};

const size_t refused_setting_count = ARRAY_LEN(refused_setting_table);

const char *setting_key_at(size_t index)
{
	return index < setting_count ? setting_table[index].key
				     : refused_setting_table[index - setting_count].key;
}
