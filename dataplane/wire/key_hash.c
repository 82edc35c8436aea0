#include "dataplane/wire/key_hash.h"

#include <murmurhash.h>
#include <stdlib.h>
#include <string.h>

#include "dataplane/base/heap.h"

#define NO_KEY "NONE_KEY"
#define STACK_KEY_BYTES 256

static uint16_t hash_bytes(const void *bytes, uint32_t len)
{
	uint32_t hash;

	lmmh_x86_32(bytes, len, 0, &hash);
	return (uint16_t)hash ?: 1;
}

/* Stops at the padding, or at anything else that is no digit. Returns the length written. */
static uint32_t decode_base64(uint8_t *decoded, struct metadata_text text)
{
	static const char digits[] =
		"ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789+/";
	uint32_t len = 0, bits = 0, bit_count = 0;

	for (uint32_t i = 0; i < text.len; i++) {
		const char *digit = memchr(digits, text.bytes[i], sizeof(digits) - 1);

		if (!digit)
			break;
		bits = bits << 6 | (uint32_t)(digit - digits);
		bit_count += 6;
		if (bit_count >= 8) {
			bit_count -= 8;
			decoded[len++] = (uint8_t)(bits >> bit_count);
		}
	}
	return len;
}

static uint16_t hash_base64(struct metadata_text text)
{
	uint8_t small[STACK_KEY_BYTES] = { 0 };
	uint8_t *decoded = text.len <= sizeof(small) ? small : heap_zeroed(text.len, 1);
	uint16_t hash = hash_bytes(decoded, decode_base64(decoded, text));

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
