/* Field numbers are those of pulsar.proto, and a property test holds the two codecs together. */
#include "perf/pulsar/codec.h"

#define SIZE_BYTES sizeof(uint32_t)
/* A batch that we cannot open is counted by this claim alone, so bound it. */
#define BATCH_COUNT_MAX (1 << 20)

STRAIGHT_LINE uint8_t *bytes_field_write(uint8_t *at, unsigned number, const void *bytes,
					 size_t len)
{
	at = varint_write(varint_write(at, BYTES_TAG(number)), len);
	memcpy(at, bytes, len);
	return at + len;
}

static uint8_t *metadata_write(uint8_t *at, const struct send_head *head)
{
	at = bytes_field_write(at, 1, head->producer_name, head->producer_name_len);
	at = varint_field_write(at, 2, head->sequence_id);
	at = varint_field_write(at, 3, head->publish_time_ms);
	if (head->key)
		at = bytes_field_write(at, 6, head->key->text, head->key->len);
	at = varint_field_write(at, 9, head->payload_len);
	if (head->batch_count) {
		at = varint_field_write(at, 11, head->batch_count);
		at = varint_field_write(at, 24, head->sequence_id + head->batch_count - 1);
	}
	return at;
}

size_t send_head_write(uint8_t *frame, const struct send_head *head, size_t *entry_at)
{
	uint8_t *body = frame_begin(frame, COMMAND_SEND);
	uint8_t *entry = varint_field_write(body, 1, head->producer_id);

	entry = varint_field_write(entry, 2, head->sequence_id);
	if (head->batch_count) {
		entry = varint_field_write(entry, 3, head->batch_count);
		entry = varint_field_write(entry, 6, head->sequence_id + head->batch_count - 1);
	}

	uint8_t *metadata = entry + ENTRY_CHECKSUM_BYTES + SIZE_BYTES;
	uint8_t *end = metadata_write(metadata, head);

	store_be32(metadata - SIZE_BYTES, (uint32_t)(end - metadata));
	*entry_at = frame_end(frame, body, entry, (size_t)(end - entry) + head->payload_len);
	return (size_t)(end - frame);
}

size_t member_head_write(uint8_t *member, uint64_t sequence_id, const struct key *key,
			 uint32_t payload_len)
{
	uint8_t *at = member + SIZE_BYTES;

	if (key)
		at = bytes_field_write(at, 2, key->text, key->len);
	at = varint_field_write(at, 3, payload_len);
	at = varint_field_write(at, 8, sequence_id);
	store_be32(member, (uint32_t)(at - member - SIZE_BYTES));
	return (size_t)(at - member);
}

bool member_next(struct field_reader *batch, const uint8_t **payload, uint32_t *len)
{
	size_t left = (size_t)(batch->end - batch->at);

	if (left < SIZE_BYTES || load_be32(batch->at) > left - SIZE_BYTES)
		return false;

	struct field_reader reader = field_reader_of(batch->at + SIZE_BYTES, load_be32(batch->at));
	uint64_t payload_len = UINT64_MAX;
	struct field field;

	take_bytes(&reader, BYTES_TAG(2), &field);
	take_varint(&reader, VARINT_TAG(3), &payload_len);
	take_varint(&reader, VARINT_TAG(8), &field.value);
	while (take_any(&reader, &field))
		if (field.tag == VARINT_TAG(3))
			payload_len = field.value;
	if (reader.malformed || payload_len > (uint64_t)(batch->end - reader.end))
		return false;
	*payload = reader.end;
	*len = (uint32_t)payload_len;
	batch->at = reader.end + payload_len;
	return true;
}

STRAIGHT_LINE bool message_id_parse(struct message_id *id, const struct field *nested)
{
	struct field_reader reader = field_reader_of(nested->bytes, nested->value);
	struct field field;

	take_varint(&reader, VARINT_TAG(1), &id->ledger_id);
	take_varint(&reader, VARINT_TAG(2), &id->entry_id);
	take_varint(&reader, VARINT_TAG(3), &field.value);
	while (take_any(&reader, &field)) {
		if (field.tag == VARINT_TAG(1))
			id->ledger_id = field.value;
		else if (field.tag == VARINT_TAG(2))
			id->entry_id = field.value;
	}
	return !reader.malformed;
}

bool receipt_parse(struct receipt *receipt, const uint8_t *body, size_t len)
{
	struct field_reader reader = field_reader_of(body, len);
	uint64_t producer_id = UINT64_MAX, first = UINT64_MAX, highest = 0;
	struct message_id id = { 0 };
	struct field field;

	take_varint(&reader, VARINT_TAG(1), &producer_id);
	take_varint(&reader, VARINT_TAG(2), &first);
	if (take_bytes(&reader, BYTES_TAG(3), &field) && !message_id_parse(&id, &field))
		return false;
	take_varint(&reader, VARINT_TAG(4), &highest);
	while (take_any(&reader, &field)) {
		if (field.tag == VARINT_TAG(1))
			producer_id = field.value;
		else if (field.tag == VARINT_TAG(2))
			first = field.value;
		else if (field.tag == VARINT_TAG(4))
			highest = field.value;
		else if (field.tag == BYTES_TAG(3) && !message_id_parse(&id, &field))
			return false;
	}
	*receipt = (struct receipt){
		.producer_id = producer_id,
		.sequence_id = first,
		/* Signed, so that -1 means "not a batch" as 0 does. */
		.count = (int64_t)highest > (int64_t)first ? highest - first + 1 : 1,
		.dropped = id.entry_id == UINT64_MAX,
	};
	return !reader.malformed && producer_id != UINT64_MAX && first != UINT64_MAX;
}

bool delivery_parse(struct delivery *delivery, const uint8_t *body, size_t len)
{
	struct field_reader reader = field_reader_of(body, len);
	bool has_id = false;
	struct field field;

	*delivery = (struct delivery){ .consumer_id = UINT64_MAX };
	take_varint(&reader, VARINT_TAG(1), &delivery->consumer_id);
	if (take_bytes(&reader, BYTES_TAG(2), &field))
		has_id = message_id_parse(&delivery->id, &field);
	while (take_any(&reader, &field)) {
		if (field.tag == VARINT_TAG(1))
			delivery->consumer_id = field.value;
		else if (field.tag == BYTES_TAG(2))
			has_id = message_id_parse(&delivery->id, &field);
	}
	return !reader.malformed && has_id && delivery->consumer_id != UINT64_MAX;
}

static void note_key(struct entry_shape *shape, const struct field *field)
{
	shape->key = (const char *)field->bytes;
	shape->key_len = (uint32_t)field->value;
}

bool entry_shape_parse(struct entry_shape *shape, const uint8_t *metadata, size_t len)
{
	struct field_reader reader = field_reader_of(metadata, len);
	struct field field;

	*shape = (struct entry_shape){ 0 };
	take_bytes(&reader, BYTES_TAG(1), &field);
	take_varint(&reader, VARINT_TAG(2), &field.value);
	take_varint(&reader, VARINT_TAG(3), &field.value);
	if (take_bytes(&reader, BYTES_TAG(6), &field))
		note_key(shape, &field);
	take_varint(&reader, VARINT_TAG(9), &field.value);
	while (take_any(&reader, &field)) {
		if (field.tag == VARINT_TAG(11)) {
			if (!field.value || field.value > BATCH_COUNT_MAX)
				return false;
			shape->batch_count = (uint32_t)field.value;
		} else if ((field.tag == VARINT_TAG(8) && field.value) ||
			   field.tag == BYTES_TAG(13)) {
			shape->is_opaque = true;
		} else if (field.tag == BYTES_TAG(6)) {
			note_key(shape, &field);
		}
	}
	return !reader.malformed;
}

size_t flow_write(uint8_t *frame, uint64_t consumer_id, uint32_t permits)
{
	uint8_t *body = frame_begin(frame, COMMAND_FLOW);

	return frame_end(frame, body,
			 varint_field_write(varint_field_write(body, 1, consumer_id), 2, permits),
			 0);
}

/* The body may pass 127 bytes, which frame_begin() does not allow. */
size_t ack_head_write(uint8_t *frame, uint64_t consumer_id, enum ack_mode mode, size_t ids_len)
{
	uint8_t lead[2 * (1 + VARINT_MAX)];
	size_t lead_len =
		(size_t)(varint_field_write(varint_field_write(lead, 1, consumer_id), 2, mode) -
			 lead);
	uint8_t *at = varint_field_write(frame + FRAME_HEADER_BYTES, 1, COMMAND_ACK);

	at = varint_write(varint_write(at, BYTES_TAG(COMMAND_ACK)), lead_len + ids_len);
	memcpy(at, lead, lead_len);

	size_t head_len = (size_t)(at - frame) + lead_len;
	store_be32(frame, head_len + ids_len - FRAME_SIZE_BYTES);
	store_be32(frame + FRAME_SIZE_BYTES, head_len + ids_len - FRAME_HEADER_BYTES);
	return head_len;
}

size_t ack_id_write(uint8_t *field, const struct message_id *id)
{
	uint8_t *begin = short_message_begin(field, 3);
	uint8_t *end =
		varint_field_write(varint_field_write(begin, 1, id->ledger_id), 2, id->entry_id);

	short_message_end(begin, end);
	return (size_t)(end - field);
}
