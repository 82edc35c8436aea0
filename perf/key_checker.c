#include "perf/key_checker.h"

#include <errno.h>
#include <murmurhash.h>
#include <stdlib.h>

#include "dataplane/base/heap.h"

struct key_state {
	log_place latest;
	uint32_t consumer;
};

void key_checker_destroy(struct key_checker *checker)
{
	struct key_state *key;

	for (uint32_t at = 0; (key = idmap_next_pointer(&checker->keys, &at));)
		free(key);
	idmap_clear(&checker->keys);
}

int key_checker_add(struct key_checker *checker, const struct incoming *message,
		    struct failure *failure)
{
	int shown = (int)MIN(message->key_len, KEY_MAX);
	uint64_t hash[2];

	lmmh_x64_128(message->key, message->key_len, message->partition, hash);

	struct key_state *key = idmap_get_pointer(&checker->keys, hash[0]);
	if (UNLIKELY(!key)) {
		if (checker->keys.count == KEY_CHECKER_MAX_KEYS)
			return failure_set(failure, -EPROTO, "cannot check over %d keys",
					   KEY_CHECKER_MAX_KEYS);
		key = HEAP_NEW(struct key_state);
		key->consumer = message->consumer;
		idmap_put_pointer(&checker->keys, hash[0], key);
	}
	if (UNLIKELY(key->consumer != message->consumer))
		return failure_set(failure, -EPROTO,
				   "misrouted: key %.*s came to consumers %u and %u", shown,
				   message->key, key->consumer, message->consumer);
	if (UNLIKELY(message->place < key->latest))
		return failure_set(
			failure, -EPROTO,
			"reordered: consumer %u got an entry of key %.*s after a later one",
			message->consumer, shown, message->key);
	key->latest = message->place;
	return 0;
}
