#include "dataplane/client/client_facts.h"

_Static_assert(STREAM_ADDRESS_MAX + CLIENT_VERSION_SIZE + CLIENT_METADATA_BYTES + 1 <=
		       CLIENT_FACTS_TEXT_SIZE,
	       "all three fit");

static void add_text(struct client_facts *facts, const char *text)
{
	size_t size = strlen(text) + 1;

	name_force_text(memcpy(facts->text + facts->text_len, text, size));
	facts->text_len += (uint32_t)size;
}

void client_facts_gather(struct client_facts *facts, const struct connection *connection,
			 uint64_t id, Pb__KeyValue *const *metadata, size_t pair_count)
{
	char address[STREAM_ADDRESS_MAX];
	size_t room = CLIENT_METADATA_BYTES;

	facts->id = id;
	facts->text_len = 0;
	stream_describe_peer(connection->stream, address);
	add_text(facts, address);
	add_text(facts, connection->client_version);
	for (size_t i = 0; i < pair_count; i++) {
		size_t size = strlen(metadata[i]->key) + strlen(metadata[i]->value) + 2;

		if (!metadata[i]->key[0] || size > room)
			continue;
		room -= size;
		add_text(facts, metadata[i]->key);
		add_text(facts, metadata[i]->value);
	}
	add_text(facts, "");
}
