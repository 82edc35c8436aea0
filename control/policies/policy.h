/* The policies that a namespace or a topic can have, and their values. No I/O. */
#pragma once

#include <jansson.h>

#include "conf/settings.h"

enum policy_id {
	POLICY_RETENTION,
	POLICY_SIZE_QUOTA,
	POLICY_AGE_QUOTA,
	POLICY_TTL,
	POLICY_DEDUPLICATION,
	POLICY_INACTIVE_TOPICS,
	POLICY_SUBSCRIPTION_EXPIRY,
	POLICY_COMPACTION_THRESHOLD,
	POLICY_DELAYED_DELIVERY,
	POLICY_UNACKED_PER_CONSUMER,
	POLICY_UNACKED_PER_SUBSCRIPTION,
	POLICY_AUTO_TOPICS,
	POLICY_AUTO_SUBSCRIPTIONS,
	POLICY_SCHEMA_STRATEGY,
	POLICY_SCHEMA_AUTO_UPDATE,
	POLICY_SCHEMA_ENFORCED,
	POLICY_PUBLISH_RATE,
	POLICY_DISPATCH_RATE,
	POLICY_SUBSCRIPTION_RATE,
	POLICY_SUBSCRIBE_RATE,
	POLICY_MAX_PRODUCERS,
	POLICY_MAX_CONSUMERS,
	POLICY_MAX_CONSUMERS_PER_SUBSCRIPTION,
	POLICY_MAX_SUBSCRIPTIONS,
	POLICY_MAX_TOPICS,
	POLICY_MAX_MESSAGE_SIZE,
	POLICY_SUBSCRIPTION_TYPES,
	POLICY_ENCRYPTION_REQUIRED,
	POLICY_PERSISTENCE,
	POLICY_COUNT,
};

#define POLICY_MAX_FIELDS 4
#define FIELD_ABSENT INT64_MIN

/*
 * In Pulsar's units. A boolean is 0 or 1, a choice is an index into its names, a set of choices has
 * a bit for each, and a real number is the bits of a double.
 */
struct policy_value {
	bool is_set;
	union {
		int64_t fields[POLICY_MAX_FIELDS];
		int64_t only;
		struct {
			int64_t minutes, mib;
		} retention;
		struct {
			int64_t bytes, seconds, policy;
		} quota;
		struct {
			int64_t mode, seconds, deletes;
		} inactive;
		struct {
			int64_t tick_ms, active, max_ms;
		} delay;
		struct {
			int64_t allowed, type, partitions;
		} creation;
		struct {
			int64_t messages, bytes, period_seconds, is_relative;
		} rate;
		struct {
			int64_t count, period_seconds;
		} subscribes;
		struct {
			int64_t ensemble, write_quorum, ack_quorum;
		} persistence;
	};
};

/* What one level has chosen. All zeros is nothing. */
struct policy_set {
	struct policy_value values[POLICY_COUNT];
};

/* A value that is not set removes the policy. */
struct policy_change {
	enum policy_id id;
	struct policy_value value;
};

struct policy_field {
	const char *name; /* NULL if the policy is a bare value, and this its only field. */
	enum {
		FIELD_NONE,
		FIELD_BOOLEAN,
		FIELD_NUMBER,
		FIELD_REAL, /* Not negative. */
		FIELD_CHOICE,
		FIELD_CHOICES,
	} type;
	int64_t min, max;
	const char *const *choices;
	int64_t when_missing; /* What Java would take, or FIELD_ABSENT. */
	const char *old_name;
	bool hides_old_name; /* It is read, but not written. */
};

struct policy_kind {
	/* Where Pulsar's policies object has it. Stored records have the same form. */
	const char *key;
	const char *member; /* Not NULL if `key` is a map that several policies share. */
	struct policy_field fields[POLICY_MAX_FIELDS];
	/* Judges the fields together, and may find that they choose nothing. May be NULL. */
	int (*check)(struct policy_value *value, struct failure *failure);
	bool bears_on_idle_topics; /* Those without clients, which may not be loaded. */
	bool is_kept_from_shards;  /* The control plane looks it up for each request. */
	/* In the API's policies object, though not in a record, it is under the cluster's name. */
	bool is_by_cluster;
};

extern const struct policy_kind policy_kinds[POLICY_COUNT];

/*
 * These two return 0, or else the cause in `failure` and the error for which Pulsar answers 400,
 * -EINVAL, or the one for 412, -ERANGE.
 */
int policy_decode(enum policy_id id, json_t *json, struct policy_value *value,
		  struct failure *failure);
/* Takes no notice of keys that are not in policy_kinds. `object` may be NULL. */
int policy_set_decode(json_t *object, struct policy_set *set, struct failure *failure);

/* Both return a new value. `value` is set. */
json_t *policy_encode(enum policy_id id, const struct policy_value *value);
json_t *policy_set_encode(const struct policy_set *set);

/* Is it the `key` of a policy that a namespace can have? */
bool policy_key_is_known(const char *key);
