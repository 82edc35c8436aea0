#include "tests/unit/shard/consuming.h"

struct peer *rig_request_consumer(struct rig *rig, unsigned shard, const Pb__Subscribe *request)
{
	struct peer *peer = rig_connect(rig, shard);

	PEER_REQUEST(peer, COMMAND_SUBSCRIBE, subscribe, (Pb__Subscribe *)request);
	return peer;
}

struct peer *rig_open_consumer(struct rig *rig, unsigned shard, const Pb__Subscribe *request)
{
	struct peer *peer = rig_request_consumer(rig, shard, request);

	peer_expect(rig, peer, COMMAND_SUCCESS);
	return peer;
}

Pb__Subscribe named_request(const char *name, enum subscription_type type)
{
	Pb__Subscribe request = subscribe_request(1, TOPIC, "s", type);

	PB_SET(&request, consumer_name, ((ProtobufCBinaryData){ strlen(name), (uint8_t *)name }));
	return request;
}

static void write_seek(struct peer *peer, Pb__MessageId *id, uint64_t time_ms)
{
	Pb__Seek seek = PB__SEEK__INIT;

	seek.consumer_id = 1;
	seek.request_id = 9;
	seek.message_id = id;
	seek.has_publish_time = !id;
	seek.publish_time = time_ms;
	PEER_REQUEST(peer, COMMAND_SEEK, seek, &seek);
}

void peer_seek_to_id(struct peer *peer, Pb__MessageId id)
{
	write_seek(peer, &id, 0);
}

void peer_seek_to_time(struct peer *peer, uint64_t time_ms)
{
	write_seek(peer, NULL, time_ms);
}

void peer_get_last_id(struct peer *peer)
{
	Pb__HandleRequest request = PB__HANDLE_REQUEST__INIT;

	request.id = 1;
	request.request_id = 9;
	PEER_REQUEST(peer, COMMAND_GET_LAST_MESSAGE_ID, get_last_message_id, &request);
}

Pb__Metadata plain_metadata(void)
{
	Pb__Metadata metadata = PB__METADATA__INIT;

	metadata.producer_name = "p";
	return metadata;
}

void publish_batches(struct rig *rig, unsigned count, int32_t batch_size)
{
	struct peer *producer = rig_producer(rig, 0, TOPIC);

	for (unsigned i = 0; i < count; i++)
		peer_send(producer, 1,
			  (struct test_message){ .sequence_id = i, .batch_size = batch_size });
}

void publish_with(struct rig *rig, struct peer *producer, Pb__Metadata metadata)
{
	peer_send(producer, 1, (struct test_message){ .metadata = &metadata });
	peer_expect(rig, producer, COMMAND_SEND_RECEIPT);
}

void publish_keyed(struct rig *rig, struct peer *producer, const char *key)
{
	Pb__Metadata metadata = plain_metadata();

	metadata.partition_key = (char *)key;
	publish_with(rig, producer, metadata);
}

const Pb__Message *expect_entry(struct rig *rig, struct peer *consumer, uint64_t entry_id,
				uint32_t redelivery_count)
{
	const Pb__Message *message = peer_expect(rig, consumer, COMMAND_MESSAGE)->message;

	assert_int_equal(message->message_id->entry_id, entry_id);
	assert_int_equal(message->redelivery_count, redelivery_count);
	return message;
}

void ack_and_wait(struct rig *rig, struct peer *consumer, Pb__MessageId id, bool cumulative)
{
	peer_ack(consumer, 1, id, cumulative);
	assert_false(peer_expect(rig, consumer, COMMAND_ACK_RESPONSE)->ack_response->has_error);
}

const Pb__ConsumerStatsResponse *ask_for_stats(struct rig *rig, struct peer *consumer)
{
	Pb__ConsumerStats request = PB__CONSUMER_STATS__INIT;

	request.consumer_id = 1;
	PEER_REQUEST(consumer, COMMAND_CONSUMER_STATS, consumer_stats, &request);
	return peer_expect(rig, consumer, COMMAND_CONSUMER_STATS_RESPONSE)->consumer_stats_response;
}

int64_t next_entry_of(struct rig *rig, struct peer *consumer)
{
	rig_settle(rig);

	const Pb__Command *command = peer_next(rig, consumer);
	if (!command)
		return -1;
	assert_int_equal(command->type, COMMAND_MESSAGE);
	return (int64_t)command->message->message_id->entry_id;
}
