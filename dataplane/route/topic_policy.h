/*
 * The policies in force on one topic: its own, else its namespace's, else the broker's settings.
 * The control plane works them out, and the owning shard holds a copy while the topic is loaded.
 * All zeros switches everything off and sets no limit.
 */
#pragma once

#include <stdbool.h>
#include <stdint.h>

#define RETAIN_WITHOUT_LIMIT UINT64_MAX

enum quota_action {
	QUOTA_HOLD_PRODUCERS, /* producer_request_hold */
	QUOTA_FAIL_PRODUCERS, /* producer_exception */
	QUOTA_EVICT_BACKLOG,  /* consumer_backlog_eviction */
};

struct backlog_quota {
	bool applies;
	enum quota_action action;
	uint64_t limit;
};

enum inactive_mode {
	INACTIVE_NEVER_DELETED,
	INACTIVE_WITHOUT_SUBSCRIPTIONS, /* delete_when_no_subscriptions */
	INACTIVE_WHEN_CAUGHT_UP,        /* delete_when_subscriptions_caught_up */
};

struct topic_policy {
	bool creates_subscriptions;
	bool deduplicates;
	bool enforces_schema; /* A producer without a schema is refused if the topic has one. */
	bool delays_delivery;
	uint64_t max_delivery_delay_ms;
	uint32_t max_unacked_per_consumer;
	uint32_t max_unacked_per_subscription;

	/* What is kept beyond what subscriptions need. Here a 0 in either keeps nothing. */
	uint64_t retention_ms;
	uint64_t retention_bytes;
	uint64_t ttl_ms;
	struct backlog_quota backlog_bytes;
	struct backlog_quota backlog_age_ms;
	uint64_t subscription_expiry_ms;
	enum inactive_mode inactive_mode;
	uint64_t inactive_ms;
	uint64_t compaction_threshold_bytes;
};
