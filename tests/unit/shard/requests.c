/* What the rig's peers send, written with the generated codec. */
#include "tests/unit/shard/rig.h"

#include <stdlib.h>

#include "dataplane/base/heap.h"

static ProtobufCBinaryData bytes_of(const char *text)
{
	return (ProtobufCBinaryData){ strlen(text), (uint8_t *)text };
}

static void write_command(struct peer *peer, const Pb__Command *command, size_t entry_len)
{
	size_t len;
	uint8_t *frame = frame_pack(command, &len);

	store_be32(frame, load_be32(frame) + entry_len);
	byte_queue_append(&peer->unread, frame, len);
	free(frame);
}

void peer_command(struct peer *peer, const Pb__Command *command)
{
	write_command(peer, command, 0);
}

void peer_open_producer(struct peer *peer, uint64_t id, const char *topic, const char *name)
{
	Pb__Producer producer = PB__PRODUCER__INIT;

	producer.topic = bytes_of(topic);
	producer.producer_id = producer.request_id = id;
	PB_SET(&producer, producer_name, bytes_of(name));
	PEER_REQUEST(peer, COMMAND_PRODUCER, producer, &producer);
}

Pb__Subscribe subscribe_request(uint64_t id, const char *topic, const char *subscription,
				enum subscription_type type)
{
	Pb__Subscribe subscribe = PB__SUBSCRIBE__INIT;

	subscribe.topic = bytes_of(topic);
	subscribe.subscription = bytes_of(subscription);
	subscribe.sub_type = type;
	subscribe.consumer_id = subscribe.request_id = id;
	PB_SET(&subscribe, initial_position, 1);
	return subscribe;
}

void peer_subscribe(struct peer *peer, uint64_t id, const char *topic, const char *subscription,
		    enum subscription_type type)
{
	Pb__Subscribe subscribe = subscribe_request(id, topic, subscription, type);

	PEER_REQUEST(peer, COMMAND_SUBSCRIBE, subscribe, &subscribe);
}

void peer_close(struct peer *peer, enum command_type type, uint64_t id)
{
	Pb__HandleRequest request = PB__HANDLE_REQUEST__INIT;

	request.id = request.request_id = id;
	if (type == COMMAND_CLOSE_PRODUCER)
		PEER_REQUEST(peer, type, close_producer, &request);
	else
		PEER_REQUEST(peer, type, close_consumer, &request);
}

void peer_flow(struct peer *peer, uint64_t id, uint32_t permits)
{
	Pb__Flow flow = PB__FLOW__INIT;

	flow.consumer_id = id;
	flow.permits = permits;
	PEER_REQUEST(peer, COMMAND_FLOW, flow, &flow);
}

Pb__MessageId id_of_entry(uint64_t entry_id)
{
	Pb__MessageId id = PB__MESSAGE_ID__INIT;

	id.ledger_id = RIG_LEDGER;
	id.entry_id = entry_id;
	return id;
}

void peer_redeliver(struct peer *peer, uint64_t id, const uint64_t *entry_id)
{
	Pb__MessageId message_id = id_of_entry(entry_id ? *entry_id : 0), *ids = &message_id;
	Pb__Redeliver redeliver = PB__REDELIVER__INIT;

	redeliver.consumer_id = id;
	redeliver.message_ids = &ids;
	redeliver.n_message_ids = entry_id != NULL;
	PEER_REQUEST(peer, COMMAND_REDELIVER, redeliver, &redeliver);
}

void peer_ack(struct peer *peer, uint64_t id, Pb__MessageId message_id, bool cumulative)
{
	Pb__MessageId *ids = &message_id;
	Pb__Ack ack = PB__ACK__INIT;

	ack.consumer_id = id;
	ack.ack_type = cumulative;
	ack.message_ids = &ids;
	ack.n_message_ids = 1;
	PB_SET(&ack, request_id, message_id.entry_id);
	PEER_REQUEST(peer, COMMAND_ACK, ack, &ack);
}

void peer_send(struct peer *peer, uint64_t id, struct test_message message)
{
	Pb__Metadata metadata = PB__METADATA__INIT;
	Pb__Command command = PB__COMMAND__INIT;
	Pb__Send send = PB__SEND__INIT;

	metadata.producer_name = "p";
	if (message.metadata)
		metadata = *message.metadata;
	if (metadata.has_highest_sequence_id)
		PB_SET(&send, highest_sequence_id, metadata.highest_sequence_id);
	if (metadata.num_chunks_from_msg > 1)
		PB_SET(&send, is_chunk, true);
	metadata.sequence_id = send.sequence_id = message.sequence_id;
	if (message.batch_size)
		PB_SET(&metadata, num_messages_in_batch, message.batch_size);
	send.producer_id = id;
	command.type = COMMAND_SEND;
	command.send = &send;

	size_t metadata_at = ENTRY_CHECKSUM_BYTES + sizeof(uint32_t);
	size_t len = metadata_at + pb__metadata__get_packed_size(&metadata) + message.payload_len;
	size_t skipped = message.without_checksum ? ENTRY_CHECKSUM_BYTES : 0;
	uint8_t *entry = memset(heap_alloc(len), 'x', len);

	store_be32(entry + ENTRY_CHECKSUM_BYTES,
		   pb__metadata__pack(&metadata, entry + metadata_at));
	if (message.payload)
		memcpy(entry + len - message.payload_len, message.payload, message.payload_len);
	entry_seal(entry, len);
	entry[len - 1] ^= message.corrupt;
	write_command(peer, &command, len - skipped);
	byte_queue_append(&peer->unread, entry + skipped, len - skipped - message.withheld);
	free(entry);
}
