#include "control/compaction/opened_entry.h"

enum metadata_field {
	METADATA_KEY = 6,
	METADATA_COMPRESSION = 8,
	METADATA_UNCOMPRESSED_SIZE = 9,
	METADATA_BATCH_SIZE = 11,
	METADATA_ENCRYPTION_KEYS = 13,
	METADATA_NULL_VALUE = 25,
	METADATA_UUID = 26,
	METADATA_CHUNK_COUNT = 27,
	METADATA_CHUNK_ID = 29,
};

enum member_field {
	MEMBER_KEY = 2,
	MEMBER_PAYLOAD_SIZE = 3,
	MEMBER_COMPACTED_OUT = 4,
	MEMBER_NULL_VALUE = 9,
};

#define SIZE_BYTES sizeof(uint32_t)

struct metadata {
	bool is_batch, is_encrypted, is_null, has_plain_len;
	uint32_t codec, plain_len;
	int32_t batch_size, chunk_count, chunk_id;
};

static bool read_metadata(struct opened_entry *opened, struct metadata *metadata)
{
	struct field_reader reader =
		field_reader_of(opened->parts.metadata, opened->parts.metadata_len);

	for (struct field field; field_next(&reader, &field);) {
		switch (field.tag) {
		case BYTES_TAG(METADATA_KEY):
			opened->message.key = field.bytes;
			opened->message.key_len = (uint32_t)field.value;
			break;
		case VARINT_TAG(METADATA_COMPRESSION):
			metadata->codec = (uint32_t)field.value;
			break;
		case VARINT_TAG(METADATA_UNCOMPRESSED_SIZE):
			metadata->has_plain_len = true;
			metadata->plain_len = (uint32_t)field.value;
			break;
		case VARINT_TAG(METADATA_BATCH_SIZE):
			metadata->is_batch = true;
			metadata->batch_size = (int32_t)field.value;
			break;
		case BYTES_TAG(METADATA_ENCRYPTION_KEYS):
			metadata->is_encrypted = true;
			break;
		case VARINT_TAG(METADATA_NULL_VALUE):
			metadata->is_null = field.value;
			break;
		case BYTES_TAG(METADATA_UUID):
			opened->uuid = field.bytes;
			opened->uuid_len = (uint32_t)field.value;
			break;
		case VARINT_TAG(METADATA_CHUNK_COUNT):
			metadata->chunk_count = (int32_t)field.value;
			break;
		case VARINT_TAG(METADATA_CHUNK_ID):
			metadata->chunk_id = (int32_t)field.value;
			break;
		default:
			break;
		}
	}
	return !reader.malformed;
}

/* False, and `member` is unchanged, after the last and at one that is malformed. */
bool batch_next_member(const struct opened_entry *batch, struct member *member)
{
	struct member next = { .index = member->end ? member->index + 1 : 0, .start = member->end };
	const uint8_t *at = batch->plain + next.start;
	size_t left = batch->plain_len - next.start;
	uint64_t payload_len = UINT64_MAX;

	if (next.index == batch->members || left < SIZE_BYTES || load_be32(at) > left - SIZE_BYTES)
		return false;

	size_t header_len = SIZE_BYTES + load_be32(at);
	struct field_reader reader = field_reader_of(at + SIZE_BYTES, load_be32(at));
	for (struct field field; field_next(&reader, &field);) {
		if (field.tag == BYTES_TAG(MEMBER_KEY)) {
			next.message.key = field.bytes;
			next.message.key_len = (uint32_t)field.value;
		} else if (field.tag == VARINT_TAG(MEMBER_PAYLOAD_SIZE)) {
			payload_len = field.value;
		} else if (field.tag == VARINT_TAG(MEMBER_COMPACTED_OUT)) {
			next.is_compacted_out = field.value;
		} else if (field.tag == VARINT_TAG(MEMBER_NULL_VALUE)) {
			next.message.is_empty = field.value;
		}
	}
	if (reader.malformed || payload_len > left - header_len)
		return false;
	next.message.is_empty |= !payload_len;
	next.end = next.start + header_len + payload_len;
	*member = next;
	return true;
}

static enum entry_shape open_batch(struct opened_entry *opened, const struct metadata *metadata,
				   struct byte_buffer *scratch)
{
	if (metadata->batch_size < 1)
		return SHAPE_DAMAGED;
	opened->members = (uint32_t)metadata->batch_size;
	if (metadata->is_encrypted || metadata->codec >= CODEC_COUNT ||
	    metadata->plain_len > BATCH_PLAIN_BYTES_MAX || opened->members > BATCH_MEMBERS_MAX)
		return SHAPE_CLOSED_BATCH;

	opened->codec = metadata->codec;
	opened->plain = opened->parts.payload;
	opened->plain_len = opened->parts.payload_len;
	if (opened->codec != CODEC_NONE) {
		scratch->len = 0;
		if (!codec_expand(opened->codec, opened->parts.payload, opened->parts.payload_len,
				  byte_buffer_extend(scratch, metadata->plain_len),
				  metadata->plain_len))
			return SHAPE_DAMAGED;
		opened->plain = scratch->bytes;
		opened->plain_len = scratch->len;
	}

	uint32_t found = 0;
	for (struct member member = { 0 }; batch_next_member(opened, &member);)
		found++;
	return found == opened->members ? SHAPE_BATCH : SHAPE_DAMAGED;
}

void entry_open(struct opened_entry *opened, const uint8_t *bytes, size_t len,
		struct byte_buffer *scratch)
{
	struct metadata metadata = { 0 };

	*opened = (struct opened_entry){ .shape = SHAPE_DAMAGED };
	if (entry_parse(&opened->parts, bytes, len) != ENTRY_OK ||
	    !read_metadata(opened, &metadata))
		return;
	if (metadata.chunk_count > 1) {
		opened->is_first_chunk = !metadata.chunk_id;
		opened->is_last_chunk = metadata.chunk_id == metadata.chunk_count - 1;
		if (opened->uuid)
			opened->shape = SHAPE_CHUNK;
	} else if (metadata.is_batch) {
		opened->shape = open_batch(opened, &metadata, scratch);
	} else {
		/* Compression and encryption both make bytes out of none. */
		opened->message.is_empty =
			metadata.is_null ||
			!(metadata.has_plain_len ? metadata.plain_len : opened->parts.payload_len);
		opened->shape = SHAPE_SINGLE;
	}
}

/* Every field but the size is copied as it is, whether we know it or not. */
static void write_metadata(const struct entry *parts, size_t plain_len, struct byte_buffer *to)
{
	struct field_reader reader = field_reader_of(parts->metadata, parts->metadata_len);
	const uint8_t *start = reader.at;
	uint8_t size[2 * VARINT_MAX];

	for (struct field field; field_next(&reader, &field); start = reader.at)
		if (field.tag != VARINT_TAG(METADATA_UNCOMPRESSED_SIZE))
			byte_buffer_append(to, start, (size_t)(reader.at - start));
	byte_buffer_append(
		to, size,
		(size_t)(varint_field_write(size, METADATA_UNCOMPRESSED_SIZE, plain_len) - size));
}

bool batch_rebuild(const struct opened_entry *batch, const uint8_t *survivors,
		   struct byte_buffer *rebuilt)
{
	static const uint8_t stand_in[] = {
		0, 0, 0, 4, VARINT_TAG(MEMBER_PAYLOAD_SIZE), 0, VARINT_TAG(MEMBER_COMPACTED_OUT), 1
	};
	const size_t metadata_at = ENTRY_CHECKSUM_BYTES + SIZE_BYTES;
	struct byte_buffer plain = { 0 };

	for (struct member member = { 0 }; batch_next_member(batch, &member);) {
		if (member_survives(survivors, member.index))
			byte_buffer_append(&plain, batch->plain + member.start,
					   member.end - member.start);
		else
			byte_buffer_append(&plain, stand_in, sizeof(stand_in));
	}

	rebuilt->len = 0;
	byte_buffer_extend(rebuilt, metadata_at);
	write_metadata(&batch->parts, plain.len, rebuilt);
	store_be32(rebuilt->bytes + ENTRY_CHECKSUM_BYTES, rebuilt->len - metadata_at);

	bool done = codec_compress(batch->codec, plain.bytes, plain.len, rebuilt);
	entry_seal(rebuilt->bytes, rebuilt->len);
	byte_buffer_clear(&plain);
	return done;
}
