/* The last message that carried each key. Keys are any bytes, and are compared whole. */
#pragma once

#include "dataplane/base/idmap.h"
#include "dataplane/net/siphash.h"

/* What a key costs beyond its own bytes, with the map at its emptiest. */
#define KEY_TABLE_OVERHEAD_BYTES 96

struct message_place {
	uint64_t entry_id;
	uint32_t index; /* In its batch, or 0. */
};

/* All zeros but for `secret` is empty. Its user bounds `bytes`. */
struct key_table {
	const uint8_t *secret; /* SIPHASH_KEY_BYTES, so that no producer can choose collisions. */
	struct idmap keys;
	size_t bytes;
};

/* Adds or replaces. */
void key_table_put(struct key_table *table, const uint8_t *key, uint32_t len,
		   struct message_place place);

/* NULL if absent. */
const struct message_place *key_table_find(const struct key_table *table, const uint8_t *key,
					   uint32_t len);

/* Leaves it empty and usable. */
void key_table_clear(struct key_table *table);
