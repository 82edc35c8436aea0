/* What the broker needs of an entry's metadata, read without allocation. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

/* Within the metadata. `bytes` is NULL if the field is absent. */
struct metadata_text {
	const uint8_t *bytes;
	uint32_t len;
};

struct entry_facts {
	struct metadata_text producer_name;
	uint64_t sequence_id;
	uint64_t highest_sequence_id; /* 0 if absent. */
	uint64_t publish_time_ms;
	int64_t deliver_at_ms;
	uint32_t messages;
	bool is_batch; /* Even a batch of one. */

	bool key_is_base64;
	struct metadata_text key, ordering_key;

	bool chunked;
	int32_t chunk_id, chunk_count;
	struct metadata_text chunk_uuid;
};

/* False if the metadata is malformed, or lacks what clients need to read the entry. */
bool entry_facts_parse(struct entry_facts *facts, const uint8_t *metadata, size_t len);

/*
 * Of a whole entry that the broker has accepted, without checking its checksum again. One that
 * cannot be decoded gives the facts of a plain message without a key.
 */
void entry_facts_of_stored(struct entry_facts *facts, const uint8_t *entry, size_t len);
