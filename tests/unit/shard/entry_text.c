#include "tests/unit/shard/entry_text.h"

#include <stdio.h>

#include "dataplane/wire/frame.h"
#include "tests/unit/testing.h"

#define GARBAGE "garbage"

void text_add(struct byte_buffer *text, const char *format, ...)
{
	va_list arguments;
	char *piece;

	va_start(arguments, format);
	int len = vasprintf(&piece, format, arguments);
	va_end(arguments);
	assert_true(len >= 0);
	byte_buffer_append(text, piece, (size_t)len + 1);
	text->len--;
	free(piece);
}

static void add_sized(struct byte_buffer *to, const ProtobufCMessage *message)
{
	size_t len = protobuf_c_message_get_packed_size(message);

	store_be32(byte_buffer_extend(to, sizeof(uint32_t)), len);
	protobuf_c_message_pack(message, byte_buffer_extend(to, len));
}

static void add_member(char *text, struct byte_buffer *plain)
{
	Pb__BatchMember member = PB__BATCH_MEMBER__INIT;
	char *key = strsep(&text, "=");

	if (strcmp(key, "-") == 0) {
		PB_SET(&member, compacted_out, true);
	} else {
		member.partition_key = *key ? key : NULL;
		PB_SET(&member, null_value, !text);
		member.payload_size = text ? (int32_t)strlen(text) : 0;
	}
	add_sized(plain, &member.base);
	byte_buffer_append(plain, text, (size_t)member.payload_size);
}

static void fill_batch(char *text, Pb__Metadata *metadata, struct byte_buffer *plain)
{
	static ProtobufCBinaryData some_key;
	int32_t count = 0;

	metadata->encryption_keys = &some_key;
	metadata->n_encryption_keys = *text == '{';
	text[strlen(text) - 1] = '\0';
	for (char *rest = text + 1; rest; count++)
		add_member(strsep(&rest, ","), plain);
	PB_SET(metadata, num_messages_in_batch, count);
}

static void fill_single(char *chunk, Pb__Metadata *metadata, struct byte_buffer *plain)
{
	char *value = strsep(&chunk, "#"), *key = strsep(&value, "=");

	metadata->partition_key = *key ? key : NULL;
	if (value)
		byte_buffer_append(plain, value, strlen(value));
	else
		PB_SET(metadata, null_value, true);
	if (!chunk)
		return;
	metadata->uuid = strsep(&chunk, "/");
	PB_SET(metadata, chunk_id, (int32_t)strtol(strsep(&chunk, "/"), NULL, 10));
	PB_SET(metadata, num_chunks_from_msg, (int32_t)strtol(chunk, NULL, 10));
}

void entry_from_text(const char *text, enum codec codec, struct byte_buffer *entry)
{
	Pb__Metadata metadata = PB__METADATA__INIT;
	struct byte_buffer plain = { 0 };
	char *copy = heap_string(text);

	byte_buffer_extend(&plain, 0);
	metadata.producer_name = "p";
	if (*text == '?') {
		PB_SET(&metadata, num_messages_in_batch, 2);
		byte_buffer_append(&plain, GARBAGE, strlen(GARBAGE));
	} else if (*text == '[' || *text == '{') {
		fill_batch(copy, &metadata, &plain);
	} else {
		fill_single(copy, &metadata, &plain);
	}
	if (codec != CODEC_NONE) {
		PB_SET(&metadata, compression, codec);
		PB_SET(&metadata, uncompressed_size, plain.len);
	}
	entry->len = 0;
	byte_buffer_extend(entry, ENTRY_CHECKSUM_BYTES);
	add_sized(entry, &metadata.base);
	assert_true(codec_compress(codec, plain.bytes, plain.len, entry));
	entry_seal(entry->bytes, entry->len);
	byte_buffer_clear(&plain);
	free(copy);
}

static void describe_message(const char *key, bool is_null, const uint8_t *value, size_t len,
			     struct byte_buffer *text)
{
	text_add(text, "%s%s%.*s", key ?: "", is_null ? "" : "=", (int)len, value);
}

static void describe_batch(const Pb__Metadata *metadata, const uint8_t *at, const uint8_t *end,
			   struct byte_buffer *text)
{
	text_add(text, metadata->n_encryption_keys ? "{" : "[");
	for (int32_t i = 0; i < metadata->num_messages_in_batch; i++) {
		const uint8_t *header = at + sizeof(uint32_t), *value = header + load_be32(at);
		Pb__BatchMember *member = pb__batch_member__unpack(NULL, load_be32(at), header);

		assert_non_null(member);
		text_add(text, "%s", i ? "," : "");
		if (member->compacted_out)
			text_add(text, "-%.*s", member->payload_size, value);
		else
			describe_message(member->partition_key, member->null_value, value,
					 (size_t)member->payload_size, text);
		at = value + member->payload_size;
		pb__batch_member__free_unpacked(member, NULL);
	}
	assert_ptr_equal(at, end);
	text_add(text, metadata->n_encryption_keys ? "}" : "]");
}

void entry_to_text(const uint8_t *bytes, size_t len, struct byte_buffer *text)
{
	struct entry entry;

	assert_int_equal(entry_parse(&entry, bytes, len), ENTRY_OK);
	assert_true(entry.has_checksum);

	Pb__Metadata *metadata = pb__metadata__unpack(NULL, entry.metadata_len, entry.metadata);
	assert_non_null(metadata);

	size_t plain_len =
		metadata->has_uncompressed_size ? metadata->uncompressed_size : entry.payload_len;
	uint8_t *plain = heap_alloc(plain_len + 1);
	assert_true(!plain_len || codec_expand(metadata->compression, entry.payload,
					       entry.payload_len, plain, plain_len));
	if (plain_len == strlen(GARBAGE) && memcmp(plain, GARBAGE, plain_len) == 0)
		text_add(text, "?");
	else if (metadata->has_num_messages_in_batch)
		describe_batch(metadata, plain, plain + plain_len, text);
	else
		describe_message(metadata->partition_key, metadata->null_value, plain, plain_len,
				 text);
	if (metadata->uuid)
		text_add(text, "#%s/%d/%d", metadata->uuid, metadata->chunk_id,
			 metadata->num_chunks_from_msg);
	free(plain);
	pb__metadata__free_unpacked(metadata, NULL);
}
