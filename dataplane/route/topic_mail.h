/*
 * Mail between a connection's shard and a partition's. A producer or consumer has a half on each:
 * a *handle* with the connection and an *attachment* with the partition. Each knows the other by a
 * slot_table reference.
 *
 * The handle's side ends the pair. After a successful open, both halves last until it has sent
 * MAIL_CLOSE_HANDLE and got the answer, which is the attachment's last mail. An evicted attachment
 * lingers until then too, so every request finds someone to answer it, exactly once.
 *
 * On one shard all of this is direct calls. The handle's side therefore sends nothing while it
 * handles mail, except MAIL_CONGESTION, whose receiver only notes it.
 */
#pragma once

#include "dataplane/route/control_mail.h"
#include "dataplane/wire/topic_name.h"

/* With the NUL. */
#define HANDLE_NAME_SIZE 512

#define TRANSACTIONS_REFUSAL "transactions are not supported"

#define CLIENT_METADATA_BYTES 1024 /* Keys and values, with their NULs. */
#define CLIENT_FACTS_TEXT_SIZE 1148

/* Who a producer or a consumer is. */
struct client_facts {
	uint64_t id; /* The client's own for it. */
	uint32_t text_len;
	/* Each with its NUL: the address, the version, keys and their values, and an empty key. */
	char text[CLIENT_FACTS_TEXT_SIZE];
};

/*
 * What starts the head of both opens. The tail is `extra_len` bytes that are the kind's own, the
 * topic's full name with its NUL, and `schema_len` bytes of the client's Schema message.
 */
struct open_request {
	uint64_t handle;
	bool may_create_topic;
	bool reads_any_schema; /* A consumer with the AutoConsume type, which is not sent. */
	uint32_t extra_len, schema_len;
	char subscription[HANDLE_NAME_SIZE]; /* A producer's initial one, or empty. */
	struct client_facts client;
};

#define NO_TOPIC_EPOCH UINT64_MAX

/* What a producer is told when it opens. */
struct producer_terms {
	int64_t last_sequence_id;
	uint64_t topic_epoch;
	bool is_queued; /* The rest is not known yet, and MAIL_PRODUCER_NOTICE follows. */
};

/* After an error the tail is its text, and there is no attachment. */
struct handle_opened {
	uint64_t handle;
	uint64_t attachment;
	uint64_t ledger_id;
	uint64_t schema_version; /* Or NO_SCHEMA_VERSION. */
	enum server_error error;
	struct producer_terms producer;
};

/* MAIL_CLOSE_HANDLE, and a consumer's requests that take nothing more. */
struct handle_request {
	uint64_t attachment;
	uint64_t request_id;
	bool force;
};

/* After an error the tail is its text. */
struct request_done {
	uint64_t handle;
	uint64_t request_id;
	enum mail_type request;
	enum server_error error;
};

struct handle_evicted {
	uint64_t handle;
};

/*
 * A client whose connection died unseen by us comes back to find its own old self in its place, and
 * some give up at once. So before it is refused, the holder's connection must show that it lives.
 * The answer comes when it has, or else after its handles' closes.
 */
struct probe {
	uint64_t handle;
	uint64_t challenger;
};

struct probe_done {
	uint64_t challenger;
};
