#include "tests/unit/shard/compaction_rig.h"

#include <errno.h>
#include <inttypes.h>
#include <stdio.h>

#define PLENTY_OF_PERMITS 1000000

struct waiting_parcel {
	unsigned shard;
	enum compactor_step step;
	struct byte_buffer parcel;
};

static void serve_parcels(struct rig *rig)
{
	struct rig_compactor *compactor = rig->context;

	for (; compactor->waiting.count && compactor->parcels_allowed;
	     compactor->parcels_allowed--) {
		struct waiting_parcel *next = fifo_at(&compactor->waiting, 0);
		struct byte_buffer survivors = { 0 };
		struct compactor_reply reply = sieve_step(
			&compactor->sieves[next->shard], next->step,
			(struct parcel_reader){ next->parcel.bytes, next->parcel.len }, &survivors);

		mail_send(rig->control, next->shard,
			  MAIL_WITH_TAIL(MAIL_FROM_COMPACTOR, &reply, survivors.bytes,
					 survivors.len));
		byte_buffer_clear(&survivors);
		byte_buffer_clear(&next->parcel);
		fifo_pop(&compactor->waiting);
	}
}

static bool take_parcel(struct rig *rig, unsigned from, const struct mail *mail)
{
	struct rig_compactor *compactor = rig->context;

	if (mail->type != MAIL_TO_COMPACTOR)
		return false;

	struct waiting_parcel *waiting = fifo_push(&compactor->waiting);
	*waiting = (struct waiting_parcel){
		.shard = from, .step = ((const struct compactor_request *)mail->head)->step
	};
	byte_buffer_append(&waiting->parcel, mail->tail, mail->tail_len);
	assert_in_range(compactor->waiting.count, 1, COMPACTOR_WINDOW + 1);
	serve_parcels(rig);
	return true;
}

int compaction_rig_set_up(void **state)
{
	struct rig_compactor *compactor = HEAP_NEW(struct rig_compactor);

	compactor->rules = (struct sieve_rules){ .max_entry_bytes = MIB,
						 .own_key_bytes = MIB,
						 .shared_key_bytes = MIB };
	for (unsigned i = 0; i < RIG_SHARDS; i++)
		sieve_init(&compactor->sieves[i], &compactor->rules);
	compactor->parcels_allowed = ALL_PARCELS;
	compactor->waiting = FIFO_OF(struct waiting_parcel);
	rig_set_up(state);

	struct rig *rig = *state;
	rig->context = compactor;
	rig->on_other_mail = take_parcel;
	rig->policy.retention_ms = 1;
	rig->policy.retention_bytes = RETAIN_WITHOUT_LIMIT;
	rig->disk.trims = rig->disk.loses_unsynced = true;
	return 0;
}

int compaction_rig_tear_down(void **state)
{
	struct rig *rig = *state;
	struct rig_compactor *compactor = rig->context;

	rig_allow_parcels(rig, ALL_PARCELS);
	rig_tear_down(state);
	assert_int_equal(compactor->rules.key_bytes_used, 0);
	fifo_clear(&compactor->waiting);
	byte_buffer_clear(&compactor->text);
	free(compactor);
	return 0;
}

void rig_allow_parcels(struct rig *rig, uint64_t count)
{
	((struct rig_compactor *)rig->context)->parcels_allowed = count;
	serve_parcels(rig);
	rig_settle(rig);
}

static void close_handle(struct rig *rig, struct peer *peer, enum command_type type)
{
	peer_close(peer, type, 1);
	peer_expect(rig, peer, COMMAND_SUCCESS);
	peer->hung_up = true;
	rig_settle(rig);
}

void rig_publish_text(struct rig *rig, const char *text, enum codec codec)
{
	struct rig_compactor *compactor = rig->context;
	struct peer *producer = rig_producer(rig, 0, TOPIC);
	struct byte_buffer bytes = { 0 };
	struct entry entry;

	FOR_EACH_WORD (word, text) {
		entry_from_text(word, codec, &bytes);
		assert_int_equal(entry_parse(&entry, bytes.bytes, bytes.len), ENTRY_OK);

		Pb__Metadata *metadata =
			pb__metadata__unpack(NULL, entry.metadata_len, entry.metadata);
		metadata->publish_time = rig->now_us / MILLISECOND_US;
		peer_send(producer, 1,
			  (struct test_message){ .sequence_id = compactor->next_sequence_id++,
						 .metadata = metadata,
						 .payload = entry.payload,
						 .payload_len = entry.payload_len });
		pb__metadata__free_unpacked(metadata, NULL);
		peer_expect(rig, producer, COMMAND_SEND_RECEIPT);
	}
	byte_buffer_clear(&bytes);
	close_handle(rig, producer, COMMAND_CLOSE_PRODUCER);
}

struct compaction_report rig_compaction(struct rig *rig, enum errand_kind kind)
{
	struct compaction_report report;

	rig_errand(rig, TOPIC, kind, NULL, 0);
	assert_true(rig->errand.is_done);
	assert_int_equal(rig->errand.error, SERVER_OK);
	assert_int_equal(rig->errand.tail_len, sizeof(report));
	memcpy(&report, rig->errand.tail, sizeof(report));
	return report;
}

void rig_compact(struct rig *rig)
{
	assert_int_not_equal(rig_compaction(rig, ERRAND_START_COMPACTION).status,
			     COMPACTION_RUNNING);
	assert_int_equal(rig_compaction(rig, ERRAND_COMPACTION_STATUS).status,
			 COMPACTION_SUCCEEDED);
}

static struct peer *subscribe_compacted(struct rig *rig, Pb__Subscribe *subscribe)
{
	struct peer *peer = rig_connect(rig, 1);

	PB_SET(subscribe, read_compacted, true);
	PEER_REQUEST(peer, COMMAND_SUBSCRIBE, subscribe, subscribe);
	peer_expect(rig, peer, COMMAND_SUCCESS);
	return peer;
}

struct peer *rig_compacted_reader(struct rig *rig, int64_t start)
{
	struct rig_compactor *compactor = rig->context;
	Pb__MessageId id = id_of_entry((uint64_t)start);
	char name[32];

	snprintf(name, sizeof(name), "reader-%" PRIu64, compactor->next_sequence_id++);

	Pb__Subscribe subscribe = subscribe_request(1, TOPIC, name, SUBSCRIPTION_EXCLUSIVE);
	if (start < 0)
		id.ledger_id = UINT64_MAX;
	subscribe.start_message_id = &id;
	PB_SET(&subscribe, durable, false);
	return subscribe_compacted(rig, &subscribe);
}

struct peer *rig_compacted_consumer(struct rig *rig, const char *subscription)
{
	Pb__Subscribe subscribe = subscribe_request(1, TOPIC, subscription, SUBSCRIPTION_EXCLUSIVE);

	return subscribe_compacted(rig, &subscribe);
}

const char *peer_read_text(struct rig *rig, struct peer *peer, uint32_t permits)
{
	struct byte_buffer *text = &((struct rig_compactor *)rig->context)->text;

	if (permits)
		peer_flow(peer, 1, permits);
	text->len = 0;
	rig_settle(rig);
	for (const Pb__Command *command; (command = peer_next(rig, peer));) {
		assert_int_equal(command->type, COMMAND_MESSAGE);
		text_add(text, "%s%" PRIu64 ":", text->len ? " " : "",
			 command->message->message_id->entry_id);
		entry_to_text(rig->frame.entry, rig->frame.entry_len, text);
	}
	return text_of(text);
}

const char *rig_read_compacted(struct rig *rig, int64_t start)
{
	struct peer *reader = rig_compacted_reader(rig, start);
	const char *text = peer_read_text(rig, reader, PLENTY_OF_PERMITS);

	close_handle(rig, reader, COMMAND_CLOSE_CONSUMER);
	return text;
}

struct last_message peer_last_message(struct rig *rig, struct peer *peer)
{
	Pb__HandleRequest request = PB__HANDLE_REQUEST__INIT;

	request.id = request.request_id = 1;
	PEER_REQUEST(peer, COMMAND_GET_LAST_MESSAGE_ID, get_last_message_id, &request);

	const Pb__MessageId *id = peer_expect(rig, peer, COMMAND_GET_LAST_MESSAGE_ID_RESPONSE)
					  ->last_message_id_response->last_message_id;
	return (struct last_message){ (int64_t)id->entry_id, id->batch_index };
}

void rig_crash_storage(struct rig *rig)
{
	rig->disk.error = -EIO;
	rig_settle(rig);
	rig->disk.error = 0;
	rig->disk.holds_syncs = false;
}

void rig_unload_topic(struct rig *rig)
{
	unsigned before = rig->orders_done;

	rig_order(rig, rig_owner(rig, TOPIC), MAIL_UNLOAD_TOPIC, TOPIC, true);
	rig_settle(rig);
	assert_int_equal(rig->orders_done, before + 1);
}

uint64_t rig_expire_entries(struct rig *rig)
{
	rig->now_us += RIG_IDLE_US / 2;
	rig_settle(rig);
	return memory_disk_find(&rig->disk, RIG_LEDGER)->first_entry;
}
