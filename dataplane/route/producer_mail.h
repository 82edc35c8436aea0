/* A producer's mail. The rules are in topic_mail.h. */
#pragma once

#include "dataplane/route/topic_mail.h"

struct open_producer {
	struct open_request request;
	uint64_t epoch; /* Rises when the client reconnects. */
	bool name_is_invented;
	/*
	 * The client cannot get past a send that is not allowed. After one, nothing more is taken
	 * from the producer, its handle evicts it, and its reconnect is refused with the cause as
	 * ProducerFenced, which is the one error that every client gives up on.
	 */
	bool refusal_fences;
	char name[HANDLE_NAME_SIZE];
};

/* A refused send still goes to the owner, so that its error stays in order with the receipts. */
enum send_outcome {
	SEND_ACCEPTED,
	SEND_ABANDONED, /* By an eviction. It gets no answer: the client sends it again. */
	SEND_BAD_CHECKSUM,
	SEND_TOO_LARGE,
	SEND_TRANSACTIONAL,
	SEND_CHUNKED,
	SEND_DELAYED,
	SEND_REPLICATED,
};

static inline bool send_is_not_allowed(enum send_outcome outcome)
{
	return outcome > SEND_BAD_CHECKSUM;
}

/* For SEND_BAD_CHECKSUM and what follows it. */
const char *send_refusal_text(enum send_outcome outcome);

/* What a receipt echoes. */
struct send_ticket {
	uint64_t sequence_id;
	uint64_t highest_sequence_id;
	uint32_t reserved_bytes;
	enum send_outcome outcome;
};

/* If accepted, the tail is the entry, with a good checksum. */
struct publish {
	uint64_t attachment;
	struct send_ticket ticket;
	uint32_t messages;
};

struct receipt {
	uint64_t handle;
	uint64_t entry_id;
	struct send_ticket ticket;
};
