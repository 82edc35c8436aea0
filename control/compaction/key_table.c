#include "control/compaction/key_table.h"

#include <stdlib.h>
#include <string.h>

#include "dataplane/base/heap.h"

struct known_key {
	struct message_place place;
	uint32_t len;
	uint8_t bytes[];
};

/* A key whose hash another has taken uses the next number. `*number` is where the search ended. */
static struct known_key *search(const struct key_table *table, const uint8_t *key, uint32_t len,
				uint64_t *number)
{
	for (*number = siphash(table->secret, key, len);; ++*number) {
		struct known_key *known = idmap_get_pointer(&table->keys, *number);

		if (!known || (known->len == len && memcmp(known->bytes, key, len) == 0))
			return known;
	}
}

void key_table_put(struct key_table *table, const uint8_t *key, uint32_t len,
		   struct message_place place)
{
	uint64_t number;
	struct known_key *known = search(table, key, len, &number);

	if (!known) {
		known = heap_alloc(sizeof(*known) + len);
		known->len = len;
		memcpy(known->bytes, key, len);
		idmap_put_pointer(&table->keys, number, known);
		table->bytes += KEY_TABLE_OVERHEAD_BYTES + len;
	}
	known->place = place;
}

const struct message_place *key_table_find(const struct key_table *table, const uint8_t *key,
					   uint32_t len)
{
	uint64_t number;
	const struct known_key *known = search(table, key, len, &number);

	return known ? &known->place : NULL;
}

void key_table_clear(struct key_table *table)
{
	uint32_t position = 0;

	for (struct known_key *known; (known = idmap_next_pointer(&table->keys, &position));)
		free(known);
	idmap_clear(&table->keys);
	table->bytes = 0;
}
