#include "dataplane/wire/key_hash.h"

#include <murmurhash.h>
#include <stdlib.h>
#include <string.h>

#include "dataplane/base/base64.h"
#include "dataplane/base/heap.h"

#define NO_KEY "NONE_KEY"
#define STACK_KEY_BYTES 256

static uint16_t hash_bytes(const void *bytes, uint32_t len)
{
	uint32_t hash;

	lmmh_x86_32(bytes, len, 0, &hash);
	return (uint16_t)hash ?: 1;
}

static uint16_t hash_base64(struct metadata_text text)
{
	uint8_t small[STACK_KEY_BYTES] = { 0 };
	uint8_t *decoded = text.len <= sizeof(small) ? small : heap_zeroed(text.len, 1);
	uint16_t hash =
		hash_bytes(decoded, (uint32_t)base64_decode_start(decoded, text.bytes, text.len));

	if (decoded != small)
		free(decoded);
	return hash;
}

uint16_t key_hash_of(const struct entry_facts *facts)
{
	if (facts->ordering_key.bytes)
		return hash_bytes(facts->ordering_key.bytes, facts->ordering_key.len);
	if (!facts->key.bytes)
		return hash_bytes(NO_KEY, strlen(NO_KEY));
	return facts->key_is_base64 ? hash_base64(facts->key)
				    : hash_bytes(facts->key.bytes, facts->key.len);
}
