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

/* Of key hashes. Both ends are included. */
struct hash_range {
	uint16_t first, last;
};

/* As a client names it: either number may be -1, and the ledger need not be the topic's. */
struct named_position {
	int64_t ledger_id;
	int64_t entry_id;
};

/*
 * The request's extra bytes are hash ranges, in order and apart. They make a Key_Shared consumer
 * sticky, and are all that an Exclusive one is sent. A new subscription's properties follow them.
 */
struct open_consumer {
	struct open_request request;
	uint64_t connection; /* Unique among all shards. */
	bool congested;
	bool is_libpulsar_or_go;
	bool durable;
	bool reads_compacted;
	bool allows_out_of_order;
	enum subscription_type type;
	int32_t priority; /* Lower is served first. */
	uint64_t epoch;

	/* Where a new subscription starts. The last that applies wins. */
	bool start_at_earliest;
	bool has_start;
	struct named_position start;
	uint64_t rollback_ms;
	uint32_t properties_len;

	char name[HANDLE_NAME_SIZE];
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
	uint32_t ack_set_words;
	uint64_t ack_set[]; /* Within the head. A 1 is a member that is still to be handed over. */
};

/* The tail is an array of struct range. A cumulative one has a single range, from 0. */
struct acknowledge {
	uint64_t attachment;
	uint64_t request_id;
	bool wants_answer;
	bool cumulative;
};

/* MAIL_ACK_MEMBERS, before the MAIL_ACK that is answered. The tail is an ack set's words. */
struct acknowledge_members {
	uint64_t attachment;
	uint64_t entry_id;
	bool cumulative;
};

/* The tail is an array of entry ids, unless `everything`. */
struct redeliver {
	uint64_t attachment;
	uint64_t epoch;
	bool everything;
};

/* The tail is the words of an ack set for the target, if any. Success evicts the consumer first. */
struct seek {
	uint64_t attachment;
	uint64_t request_id;
	bool by_time;
	uint64_t publish_time_ms;
	struct named_position target;
};

/* MAIL_LAST_ID. A failed MAIL_GET_LAST_ID gets MAIL_REQUEST_DONE. */
struct last_id {
	uint64_t handle;
	uint64_t request_id;
	struct entry_position last;
	int64_t acked_through; /* An entry id, or -1. */
};

/* Each per second, or in total. */
enum consumer_measure {
	MEASURE_MESSAGES,
	MEASURE_BYTES,
	MEASURE_REDELIVERIES,
	MEASURE_ACKS,
	MEASURE_EXPIRIES,
	MEASURE_COUNT,
};

/* MAIL_CONSUMER_STATS, likewise. The tail is the consumer's name. */
struct consumer_stats {
	uint64_t handle;
	uint64_t request_id;
	enum subscription_type type;
	bool blocked_on_unacked;
	uint64_t permits, unacked_messages, backlog_entries;
	uint64_t connected_ms;
	double rates[MEASURE_COUNT];
};

struct consumer_notice {
	uint64_t handle;
	enum consumer_news {
		NEWS_NONE,
		NEWS_ACTIVE,
		NEWS_STANDING_BY,
		NEWS_END_OF_TOPIC,
	} news;
};

/* A connection has too much unsent to be given more messages, or no longer has. */
struct congestion {
	uint64_t connection;
	bool congested;
};
