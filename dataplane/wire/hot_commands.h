/*
 * The commands that every message causes, coded by hand and without allocation. A parser takes a
 * frame's body and returns false if it is malformed or lacks a required field.
 */
#pragma once

#include "dataplane/wire/entry_facts.h"
#include "dataplane/wire/frame.h"
#include "dataplane/wire/protobuf.h"

/* The most that a writer here puts before an entry. */
#define HOT_FRAME_MAX 96

/*
 * A MESSAGE for a partly acknowledged batch is longer than that by up to ACK_SET_MAX_BYTES. This
 * many words cover 32,768 members; a larger batch counts only once all of it is acknowledged.
 */
#define ACK_SET_MAX_WORDS 512
#define ACK_SET_MAX_BYTES (ACK_SET_MAX_WORDS * (1 + VARINT_MAX) + 1)

struct send_command {
	uint64_t producer_id;
	uint64_t sequence_id;
	uint64_t highest_sequence_id;
	bool transactional;
	bool marker;
};

bool send_command_parse(struct send_command *send, const uint8_t *body, size_t len);

struct flow_command {
	uint64_t consumer_id;
	uint32_t permits;
};

bool flow_command_parse(struct flow_command *flow, const uint8_t *body, size_t len);

struct ack_command {
	uint64_t consumer_id;
	uint64_t request_id;
	bool has_request_id;
	bool cumulative;
	bool transactional;
	uint32_t id_count;
	struct field_reader ids;
};

struct acked_id {
	uint64_t ledger_id;
	uint64_t entry_id;
	bool partial; /* Some members of the batch are still unacknowledged. */
	struct field_reader fields;
};

bool ack_command_parse(struct ack_command *ack, const uint8_t *body, size_t len);

/* False after the last id, or at a bad one, which sets `ack->ids.malformed`. */
bool ack_command_next_id(struct ack_command *ack, struct acked_id *id);

/* Of a partial id. Returns the number of words, or 0 if they are malformed or too many. */
uint32_t acked_id_read_set(const struct acked_id *id, uint64_t words[ACK_SET_MAX_WORDS]);

struct receipt_command {
	uint64_t producer_id;
	uint64_t sequence_id;
	uint64_t highest_sequence_id;
	uint64_t ledger_id;
	uint64_t entry_id;
};

/* Both return the length written. */
size_t receipt_frame_write(uint8_t frame[HOT_FRAME_MAX], const struct receipt_command *receipt);

struct message_command {
	uint64_t consumer_id;
	uint64_t ledger_id;
	uint64_t entry_id;
	int32_t partition;
	uint32_t redelivery_count;
	bool has_epoch;
	uint64_t epoch;
};

size_t message_frame_write(uint8_t frame[HOT_FRAME_MAX], const struct message_command *message,
			   size_t entry_len);
