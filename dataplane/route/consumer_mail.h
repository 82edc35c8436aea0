/* A consumer's mail. The rules are in topic_mail.h. */
#pragma once

#include "dataplane/base/range_set.h"
#include "dataplane/route/topic_mail.h"

/* Pulsar's SubType. */
enum subscription_type {
	SUBSCRIPTION_EXCLUSIVE = 0,
	SUBSCRIPTION_SHARED = 1,
	SUBSCRIPTION_FAILOVER = 2,
	SUBSCRIPTION_KEY_SHARED = 3,
};

#define NO_CONSUMER_EPOCH UINT64_MAX

struct open_consumer {
	struct open_request request;
	uint64_t connection; /* Unique among all shards. */
	bool congested;
	bool start_at_earliest;
	enum subscription_type type;
	int32_t priority; /* Lower is served first. */
	uint64_t epoch;
};

struct flow {
	uint64_t attachment;
	uint32_t permits;
};

/* The tail is the entry. */
struct deliver {
	uint64_t handle;
	uint64_t entry_id;
	uint64_t epoch;
	uint32_t redelivery_count;
};

/* The tail is an array of struct range. A cumulative one has a single range, from 0. */
struct acknowledge {
	uint64_t attachment;
	uint64_t request_id;
	bool wants_answer;
	bool cumulative;
};

/* The tail is an array of entry ids, unless `everything`. */
struct redeliver {
	uint64_t attachment;
	uint64_t epoch;
	bool everything;
};

/* A connection has too much unsent to be given more messages, or no longer has. */
struct congestion {
	uint64_t connection;
	bool congested;
};
