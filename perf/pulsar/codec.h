/*
 * A client's side of the commands that every message causes, coded by hand and without allocation.
 * Writers return the length written. Parsers return false if the input is malformed.
 */
#pragma once

#include "dataplane/wire/frame.h"
#include "dataplane/wire/protobuf.h"
#include "perf/driver.h"

#define PRODUCER_NAME_MAX 255
/* Room for any head, or any FLOW. */
#define HEAD_MAX 512

struct send_head {
	uint64_t producer_id;
	uint64_t sequence_id;
	uint64_t publish_time_ms;
	const char *producer_name;
	uint32_t producer_name_len;
	uint32_t batch_count; /* 0: not a batch */
	uint32_t payload_len;
	const struct key *key; /* May be NULL. */
};

/*
 * Everything in a SEND frame before the payload, but for the magic number and the checksum, which
 * belong at `*entry_at`.
 */
size_t send_head_write(uint8_t *frame, const struct send_head *head, size_t *entry_at);

/* What precedes a payload within a batch. */
size_t member_head_write(uint8_t *member, uint64_t sequence_id, const struct key *key,
			 uint32_t payload_len);

/* Takes one member off the rest of a batch's payload. */
bool member_next(struct field_reader *batch, const uint8_t **payload, uint32_t *len);

struct message_id {
	uint64_t ledger_id, entry_id;
};

struct receipt {
	uint64_t producer_id;
	uint64_t sequence_id;
	uint64_t count;
	bool dropped;
};

bool receipt_parse(struct receipt *receipt, const uint8_t *body, size_t len);

struct delivery {
	uint64_t consumer_id;
	struct message_id id;
};

bool delivery_parse(struct delivery *delivery, const uint8_t *body, size_t len);

struct entry_shape {
	uint32_t batch_count; /* 0: not a batch */
	bool is_opaque;       /* Compressed or encrypted. */
	const char *key;      /* NULL if there is none. */
	uint32_t key_len;
};

bool entry_shape_parse(struct entry_shape *shape, const uint8_t *metadata, size_t len);

size_t flow_write(uint8_t *frame, uint64_t consumer_id, uint32_t permits);

/* An ACK frame is a head, and then `ids_len` bytes from ack_id_write(). */
#define ACK_ID_MAX 24
size_t ack_head_write(uint8_t *frame, uint64_t consumer_id, enum ack_mode mode, size_t ids_len);
size_t ack_id_write(uint8_t *field, const struct message_id *id);
