#include <inttypes.h>
#include <stdlib.h>

#include "dataplane/base/heap.h"
#include "perf/pulsar/session.h"

/* As many as the Java client puts in one frame. */
#define IDS_PER_ACK 1000

void consuming_init(struct session *session)
{
	const struct options *options = session->options;
	bool is_exclusive = options->subscription_type == SUBSCRIPTION_EXCLUSIVE;
	uint32_t partitions = session->partition_count;

	if (!options->consumes)
		return;
	session->consumer_count = partitions * (is_exclusive ? 1 : options->consumer_count);
	session->consumers = heap_zeroed(session->consumer_count, sizeof(struct consumer));
	for (uint32_t i = 0; i < session->consumer_count; i++) {
		struct consumer *consumer = &session->consumers[i];

		consumer->partition = i % partitions;
		consumer->client = is_exclusive ? i % options->consumer_count : i / partitions;
		consumer->unacknowledged = FIFO_OF(struct message_id);
		CDS_INIT_LIST_HEAD(&consumer->owing);
	}
}

void consuming_destroy(struct session *session)
{
	for (uint32_t i = 0; i < session->consumer_count; i++)
		fifo_clear(&session->consumers[i].unacknowledged);
	free(session->consumers);
}

void consuming_grant(struct session *session, struct consumer *consumer, uint32_t permits)
{
	uint8_t frame[HEAD_MAX];

	stream_write(consumer->connection->stream, frame,
		     flow_write(frame, (uint64_t)(consumer - session->consumers), permits));
}

static void write_one_ack(struct session *session, struct consumer *consumer)
{
	struct fifo *pending = &consumer->unacknowledged;
	struct stream *stream = consumer->connection->stream;
	uint8_t head[HEAD_MAX], ids[IDS_PER_ACK * ACK_ID_MAX];
	size_t ids_len = 0;

	for (unsigned i = 0; i < IDS_PER_ACK && pending->count; i++, fifo_pop(pending))
		ids_len += ack_id_write(ids + ids_len, fifo_at(pending, 0));
	stream_write(stream, head,
		     ack_head_write(head, (uint64_t)(consumer - session->consumers),
				    session->options->ack_mode, ids_len));
	stream_write(stream, ids, ids_len);
}

void consuming_flush(struct session *session)
{
	struct consumer *consumer;

	while ((consumer = LIST_POP(&session->owing_acks, struct consumer, owing)))
		while (consumer->unacknowledged.count)
			write_one_ack(session, consumer);
}

static void acknowledge(struct session *session, struct consumer *consumer,
			const struct message_id *id, uint32_t message_count)
{
	const struct options *options = session->options;

	consumer->used_permits += message_count;
	if (consumer->used_permits >= options->receiver_queue_size / 2) {
		consuming_grant(session, consumer, consumer->used_permits);
		consumer->used_permits = 0;
	}
	/* A non-persistent topic keeps nothing to acknowledge. */
	if (!options->topic.persistent)
		return;
	if (options->ack_mode == ACK_CUMULATIVE && consumer->unacknowledged.count)
		fifo_pop(&consumer->unacknowledged);
	*(struct message_id *)fifo_push(&consumer->unacknowledged) = *id;
	list_join_once(&session->owing_acks, &consumer->owing);
}

/* Returns whether the load took all of it. Members that we cannot open are passed on as empty. */
static bool deliver_batch(struct connection *connection, struct incoming *message,
			  const struct entry *entry, const struct entry_shape *shape)
{
	struct field_reader members = field_reader_of(entry->payload, entry->payload_len);

	for (uint32_t i = 0; i < shape->batch_count; i++) {
		if (!shape->is_opaque && !member_next(&members, &message->payload, &message->len)) {
			connection_fail_as_malformed(connection, "batch");
			return false;
		}
		if (!load_delivered(connection->session->load, message))
			return false;
		message->continues_batch = true;
	}
	return true;
}

static void take_entry(struct consumer *consumer, const struct message_id *id,
		       const struct entry *entry)
{
	struct connection *connection = consumer->connection;
	struct session *session = connection->session;
	struct entry_shape shape;

	if (!entry_shape_parse(&shape, entry->metadata, entry->metadata_len)) {
		connection_fail_as_malformed(connection, "message");
		return;
	}

	struct incoming message = { .consumer = consumer->client,
				    .partition = consumer->partition,
				    .payload = entry->payload,
				    .len = shape.is_opaque ? 0 : entry->payload_len,
				    .key = shape.key,
				    .key_len = shape.key_len,
				    .place = log_place_of(id->ledger_id, id->entry_id) };
	if (shape.batch_count ? deliver_batch(connection, &message, entry, &shape)
			      : load_delivered(session->load, &message))
		acknowledge(session, consumer, id, MAX(shape.batch_count, 1));
}

void consuming_take_message(struct connection *connection, const struct frame *frame)
{
	struct session *session = connection->session;
	struct delivery delivery;
	struct entry entry;

	if (!delivery_parse(&delivery, frame->body, frame->body_len) ||
	    delivery.consumer_id >= session->consumer_count ||
	    session->consumers[delivery.consumer_id].connection != connection) {
		connection_fail_as_malformed(connection, "message");
		return;
	}

	struct consumer *consumer = &session->consumers[delivery.consumer_id];
	if (entry_parse(&entry, frame->entry, frame->entry_len) != ENTRY_OK || !entry.has_checksum)
		load_fail(session->load,
			  "corrupt: entry %" PRIu64 ":%" PRIu64
			  " came to consumer %u with a wrong checksum or none",
			  delivery.id.ledger_id, delivery.id.entry_id, consumer->client);
	else
		take_entry(consumer, &delivery.id, &entry);
}
