/* The hand-written codec against the generated one. */

#include <stdlib.h>

#include "dataplane/base/heap.h"
#include "dataplane/wire/hot_commands.h"
#include "perf/pulsar/codec.h"
#include "tests/unit/testing.h"

#define ROUNDS 2000

/* Of any length as a varint, and positive as a signed number. */
static uint64_t any_number(uint64_t *random)
{
	unsigned shift = 2 + random_below(random, 62);

	return random_next(random) >> shift;
}

static Pb__Command *unpack(struct frame *frame, const uint8_t *bytes, size_t len, uint32_t type)
{
	assert_int_equal(frame_len(bytes), len);
	assert_true(frame_parse(frame, bytes, len));
	assert_int_equal(frame->type, type);

	Pb__Command *command = frame_unpack(frame);
	assert_non_null(command);
	return command;
}

static void check_metadata(const struct entry *entry, const struct send_head *head)
{
	Pb__Metadata *metadata = pb__metadata__unpack(NULL, entry->metadata_len, entry->metadata);
	struct entry_shape shape;

	assert_int_equal(strlen(metadata->producer_name), head->producer_name_len);
	assert_int_equal(metadata->sequence_id, head->sequence_id);
	assert_int_equal(metadata->publish_time, head->publish_time_ms);
	assert_string_equal(metadata->partition_key ?: "", head->key ? head->key->text : "");
	assert_int_equal(metadata->uncompressed_size, head->payload_len);
	assert_int_equal(metadata->has_num_messages_in_batch, head->batch_count != 0);
	assert_int_equal(metadata->num_messages_in_batch, MAX(head->batch_count, 1));
	assert_true(entry_shape_parse(&shape, entry->metadata, entry->metadata_len));
	assert_int_equal(shape.batch_count, head->batch_count);
	assert_false(shape.is_opaque);
	assert_int_equal(shape.key_len, head->key ? head->key->len : 0);
	pb__metadata__free_unpacked(metadata, NULL);
}

static void sends_decode_as_written(void **state)
{
	struct key key = { .len = KEY_MAX - 1 };
	uint64_t random = test_seed();
	char name[PRODUCER_NAME_MAX];

	(void)state;
	memset(name, 'n', sizeof(name));
	memset(key.text, 'k', key.len);
	for (int round = 0; round < ROUNDS; round++) {
		struct send_head head = {
			.producer_id = any_number(&random),
			.sequence_id = any_number(&random),
			.publish_time_ms = any_number(&random),
			.producer_name = name,
			.producer_name_len =
				round % 3 ? random_below(&random, sizeof(name)) : sizeof(name),
			.batch_count = round & 1 ? 1 + random_below(&random, 1000) : 0,
			.payload_len = random_below(&random, 200),
			.key = round & 2 ? &key : NULL,
		};
		uint8_t bytes[HEAD_MAX + 200] = { 0 };
		size_t entry_at, len = send_head_write(bytes, &head, &entry_at) + head.payload_len;
		struct frame frame;
		struct entry entry;

		assert_true(len - head.payload_len <= HEAD_MAX);
		entry_seal(bytes + entry_at, len - entry_at);

		Pb__Command *command = unpack(&frame, bytes, len, COMMAND_SEND);
		assert_int_equal(command->send->producer_id, head.producer_id);
		assert_int_equal(command->send->sequence_id, head.sequence_id);
		assert_int_equal(command->send->num_messages, MAX(head.batch_count, 1));
		assert_int_equal(command->send->highest_sequence_id,
				 head.batch_count ? head.sequence_id + head.batch_count - 1 : 0);
		assert_int_equal(entry_parse(&entry, frame.entry, frame.entry_len), ENTRY_OK);
		assert_int_equal(entry.payload_len, head.payload_len);
		check_metadata(&entry, &head);
		frame_free_unpacked(command);
	}
}

static void batch_members_decode_and_never_overrun(void **state)
{
	const struct key key = { .len = 2, .text = "k1" };
	uint8_t bytes[HEAD_MAX + 200] = { 0 };
	size_t head_len = member_head_write(bytes, 300, &key, 200);
	Pb__BatchMember *member = pb__batch_member__unpack(NULL, load_be32(bytes), bytes + 4);
	const uint8_t *payload;
	uint32_t len;

	(void)state;
	assert_string_equal(member->partition_key, "k1");
	assert_int_equal(member->payload_size, 200);
	assert_int_equal(member->sequence_id, 300);
	pb__batch_member__free_unpacked(member, NULL);

	for (size_t cut = 0; cut <= head_len + 200; cut++) {
		struct field_reader batch = field_reader_of(bytes, cut);

		assert_int_equal(member_next(&batch, &payload, &len), cut == head_len + 200);
	}
	assert_ptr_equal(payload, bytes + head_len);
	assert_int_equal(len, 200);
}

static void acks_and_flows_decode_as_written(void **state)
{
	enum {
		MOST = 40
	};
	uint64_t random = test_seed();

	(void)state;
	for (int round = 0; round < ROUNDS; round++) {
		uint8_t bytes[HEAD_MAX + MOST * ACK_ID_MAX], packed_ids[MOST * ACK_ID_MAX];
		uint64_t consumer_id = any_number(&random);
		size_t count = 1 + random_below(&random, MOST), ids_len = 0;
		struct message_id ids[MOST];
		struct frame frame;

		for (size_t i = 0; i < count; i++) {
			ids[i].ledger_id = round % 5 ? any_number(&random) : UINT64_MAX;
			ids[i].entry_id = round % 5 ? any_number(&random) : UINT64_MAX;
			ids_len += ack_id_write(packed_ids + ids_len, &ids[i]);
		}
		assert_true(ids_len <= count * ACK_ID_MAX);

		size_t len = ack_head_write(bytes, consumer_id, round & 1, ids_len);
		memcpy(bytes + len, packed_ids, ids_len);
		Pb__Command *command = unpack(&frame, bytes, len + ids_len, COMMAND_ACK);
		assert_int_equal(command->ack->consumer_id, consumer_id);
		assert_int_equal(command->ack->ack_type, round & 1);
		assert_int_equal(command->ack->n_message_ids, count);
		for (size_t i = 0; i < count; i++) {
			assert_int_equal(command->ack->message_ids[i]->ledger_id, ids[i].ledger_id);
			assert_int_equal(command->ack->message_ids[i]->entry_id, ids[i].entry_id);
		}
		frame_free_unpacked(command);

		command = unpack(&frame, bytes, flow_write(bytes, consumer_id, round * 999),
				 COMMAND_FLOW);
		assert_int_equal(command->flow->consumer_id, consumer_id);
		assert_int_equal(command->flow->permits, round * 999);
		frame_free_unpacked(command);
	}
}

static void receipts_and_deliveries_parse_as_packed(void **state)
{
	uint64_t random = test_seed();
	uint8_t bytes[HEAD_MAX];

	(void)state;
	for (int round = 0; round < ROUNDS; round++) {
		Pb__MessageId id = PB__MESSAGE_ID__INIT;
		Pb__SendReceipt sent = PB__SEND_RECEIPT__INIT;
		Pb__Message message = PB__MESSAGE__INIT;
		uint64_t count = round % 3 ? 1 : 1 + random_below(&random, 1000);
		struct delivery delivery;
		struct receipt receipt;

		id.ledger_id = any_number(&random);
		id.entry_id = round % 7 ? any_number(&random) : UINT64_MAX;
		id.has_partition = true;
		sent.producer_id = message.consumer_id = any_number(&random);
		sent.sequence_id = any_number(&random);
		sent.message_id = message.message_id = &id;
		sent.has_highest_sequence_id = true;
		/* For one message, 0 and -1 both stand for "none". */
		sent.highest_sequence_id =
			round % 3 ? (uint64_t)(round % 3) - 2 : sent.sequence_id + count - 1;

		assert_true(receipt_parse(&receipt, bytes, pb__send_receipt__pack(&sent, bytes)));
		assert_int_equal(receipt.producer_id, sent.producer_id);
		assert_int_equal(receipt.sequence_id, sent.sequence_id);
		assert_int_equal(receipt.count, count);
		assert_int_equal(receipt.dropped, round % 7 == 0);

		size_t len = pb__message__pack(&message, bytes);
		assert_true(delivery_parse(&delivery, bytes, len));
		assert_int_equal(delivery.consumer_id, message.consumer_id);
		assert_int_equal(delivery.id.ledger_id, id.ledger_id);
		assert_int_equal(delivery.id.entry_id, id.entry_id);
		assert_false(delivery_parse(&delivery, bytes, random_below(&random, len)));
	}
}

static void fields_may_come_in_any_order_among_unknown_ones(void **state)
{
	/* Highest 9, an unknown field 15, the id 7:5 backwards, sequence 4, producer 3. */
	static const uint8_t body[] = { 0x20, 9,    0x78, 1,    0x1a, 4,    0x10,
					5,    0x08, 7,    0x10, 4,    0x08, 3 };
	struct receipt receipt;

	(void)state;
	assert_true(receipt_parse(&receipt, body, sizeof(body)));
	assert_int_equal(receipt.producer_id, 3);
	assert_int_equal(receipt.sequence_id, 4);
	assert_int_equal(receipt.count, 6);
}

/* Each frame has a buffer of its exact size, so that AddressSanitizer sees any overrun. */
static void damaged_frames_split_as_the_general_parser_has_it(void **state)
{
	uint64_t random = test_seed();

	(void)state;
	for (int round = 0; round < 20 * ROUNDS; round++) {
		struct message_command message = { .consumer_id = any_number(&random),
						   .entry_id = any_number(&random) };
		uint8_t whole[HOT_FRAME_MAX];
		size_t len = message_frame_write(whole, &message, 0) -
			     round % 2 * random_below(&random, 12);
		uint8_t *bytes = memcpy(heap_alloc(len), whole, len);
		struct frame general, quick;
		size_t damage_at = random_below(&random, len);

		bytes[damage_at] ^= 1 << random_below(&random, 9);
		bool is_frame = frame_parse_any_order(&general, bytes, len);
		assert_int_equal(frame_parse(&quick, bytes, len), is_frame);
		if (is_frame) {
			assert_memory_equal(&quick, &general, sizeof(quick));
			delivery_parse(&(struct delivery){ 0 }, quick.body, quick.body_len);
			receipt_parse(&(struct receipt){ 0 }, quick.body, quick.body_len);
			entry_shape_parse(&(struct entry_shape){ 0 }, quick.body, quick.body_len);
		}
		free(bytes);
	}
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(sends_decode_as_written),
		cmocka_unit_test(batch_members_decode_and_never_overrun),
		cmocka_unit_test(acks_and_flows_decode_as_written),
		cmocka_unit_test(receipts_and_deliveries_parse_as_packed),
		cmocka_unit_test(fields_may_come_in_any_order_among_unknown_ones),
		cmocka_unit_test(damaged_frames_split_as_the_general_parser_has_it),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
