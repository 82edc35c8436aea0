#include "dataplane/client/consuming.h"

#include <stdlib.h>

#include "dataplane/base/heap.h"
#include "dataplane/client/admission.h"
#include "dataplane/client/handle.h"
#include "dataplane/client/output.h"
#include "dataplane/client/unsupported.h"
#include "dataplane/wire/hot_commands.h"

#define POSITION_EARLIEST 1
#define RANGES_PER_MAIL 256
#define UNKNOWN_CONSUMER_TEXT "this connection has no such consumer"

enum frame_result consuming_open(struct connection *connection, const Pb__Subscribe *request)
{
	const char *unsupported = request->sub_type > SUBSCRIPTION_SHARED
					  ? "this subscription type is not supported"
					  : NULL;
	struct open_consumer open = {
		.request.may_create_topic = request->force_topic_creation,
		.connection = connection->id,
		.start_at_earliest = request->initial_position == POSITION_EARLIEST,
		.type = request->sub_type,
		.priority = request->priority_level,
		.epoch = request->has_consumer_epoch ? request->consumer_epoch : NO_CONSUMER_EPOCH,
	};
	struct failure failure;
	enum server_error error =
		unsupported ? failure_set(&failure, SERVER_NOT_ALLOWED, "%s", unsupported)
			    : handle_take_subscription_name(open.request.subscription,
							    request->subscription, &failure);

	if (error != SERVER_OK) {
		output_result(connection, request->request_id, error, failure.text);
		return FRAME_TAKEN;
	}
	return handle_open(connection, &(struct handle_opening){ .is_consumer = true,
								 .id = request->consumer_id,
								 .request_id = request->request_id,
								 .topic = request->topic,
								 .schema = request->schema,
								 .request = &open.request,
								 .request_len = sizeof(open) });
}

enum frame_result consuming_flow(struct connection *connection, const struct frame *frame)
{
	struct flow_command command;

	if (!flow_command_parse(&command, frame->body, frame->body_len))
		return connection_fail_malformed(connection, "a FLOW cannot be decoded");

	struct handle *consumer = handle_find_open(&connection->consumers, command.consumer_id);
	if (!consumer)
		return FRAME_TAKEN;
	if (!admit_mail(connection, consumer->owner))
		return FRAME_PUT_OFF;

	struct flow flow = { consumer->attachment, command.permits };
	handle_send(consumer, MAIL(MAIL_FLOW, &flow));
	return FRAME_TAKEN;
}

static void output_ack_response(struct connection *connection, uint64_t consumer_id,
				uint64_t request_id, enum server_error error, const char *text)
{
	Pb__AckResponse response = PB__ACK_RESPONSE__INIT;

	response.consumer_id = consumer_id;
	PB_SET(&response, request_id, request_id);
	if (error != SERVER_OK) {
		connection->clients->counters.requests_refused++;
		PB_SET(&response, error, error);
		response.message = (char *)text;
	}
	OUTPUT_COMMAND(connection, COMMAND_ACK_RESPONSE, ack_response, &response);
}

static enum frame_result refuse_ack(struct connection *connection, const struct ack_command *ack,
				    enum server_error error, const char *text)
{
	if (ack->has_request_id)
		output_ack_response(connection, ack->consumer_id, ack->request_id, error, text);
	return FRAME_TAKEN;
}

/*
 * What an id acknowledges, which may be nothing. A batch counts only once all its members do, and
 * an id from an earlier topic of the same name must not touch this one's entries.
 */
static struct range entries_acknowledged(const struct handle *consumer, const struct acked_id *id,
					 bool cumulative)
{
	if (id->ledger_id != consumer->ledger_id || id->entry_id >= INT64_MAX)
		return (struct range){ 0, 0 };
	return (struct range){ cumulative ? 0 : id->entry_id, id->entry_id + !id->partial };
}

static enum frame_result forward_ack(struct handle *consumer, struct ack_command *ack)
{
	struct acknowledge head = { consumer->attachment, ack->request_id, false, ack->cumulative };
	struct range ranges[RANGES_PER_MAIL];
	struct acked_id id;
	size_t count = 0;

	while (ack_command_next_id(ack, &id)) {
		struct range range = entries_acknowledged(consumer, &id, ack->cumulative);

		if (range.first == range.end)
			continue;
		if (count && ranges[count - 1].end == range.first) {
			ranges[count - 1].end = range.end;
			continue;
		}
		if (count == RANGES_PER_MAIL) {
			handle_send(consumer,
				    MAIL_WITH_TAIL(MAIL_ACK, &head, ranges, sizeof(ranges)));
			count = 0;
		}
		ranges[count++] = range;
	}
	if (ack->ids.malformed)
		return connection_fail_malformed(consumer->connection,
						 "an ACK's message id cannot be decoded");

	head.wants_answer = ack->has_request_id;
	if (head.wants_answer)
		request_began(consumer->connection);
	handle_send(consumer, MAIL_WITH_TAIL(MAIL_ACK, &head, ranges, count * sizeof(*ranges)));
	return FRAME_TAKEN;
}

enum frame_result consuming_acknowledge(struct connection *connection, const struct frame *frame)
{
	struct ack_command ack;

	if (!ack_command_parse(&ack, frame->body, frame->body_len))
		return connection_fail_malformed(connection, "an ACK cannot be decoded");

	struct handle *consumer = handle_find_open(&connection->consumers, ack.consumer_id);
	if (!consumer)
		return refuse_ack(connection, &ack, SERVER_CONSUMER_NOT_FOUND,
				  UNKNOWN_CONSUMER_TEXT);
	if (ack.transactional)
		return refuse_ack(connection, &ack, SERVER_NOT_ALLOWED, TRANSACTIONS_REFUSAL);
	if (ack.cumulative && ack.id_count != 1)
		return refuse_ack(connection, &ack, SERVER_NOT_ALLOWED,
				  "a cumulative acknowledgment takes exactly one message id");
	if ((ack.has_request_id && !admit_request(connection)) ||
	    !admit_mail(connection, consumer->owner))
		return FRAME_PUT_OFF;
	return forward_ack(consumer, &ack);
}

static enum frame_result consuming_redeliver(struct connection *connection,
					     const Pb__Redeliver *request)
{
	struct handle *consumer = handle_find_open(&connection->consumers, request->consumer_id);

	if (!consumer)
		return FRAME_TAKEN;
	if (!admit_mail(connection, consumer->owner))
		return FRAME_PUT_OFF;

	struct redeliver head = {
		.attachment = consumer->attachment,
		.epoch = request->has_consumer_epoch ? request->consumer_epoch : NO_CONSUMER_EPOCH,
		.everything = !request->n_message_ids,
	};
	uint64_t *entry_ids = heap_alloc(request->n_message_ids * sizeof(*entry_ids));
	size_t count = 0;

	for (size_t i = 0; i < request->n_message_ids; i++)
		if (request->message_ids[i]->ledger_id == consumer->ledger_id)
			entry_ids[count++] = request->message_ids[i]->entry_id;
	handle_send(consumer,
		    MAIL_WITH_TAIL(MAIL_REDELIVER, &head, entry_ids, count * sizeof(*entry_ids)));
	free(entry_ids);
	return FRAME_TAKEN;
}

static enum frame_result consuming_unsubscribe(struct connection *connection,
					       const Pb__Unsubscribe *request)
{
	struct handle *consumer = handle_find_open(&connection->consumers, request->consumer_id);

	if (!consumer) {
		output_result(connection, request->request_id, SERVER_METADATA_ERROR,
			      UNKNOWN_CONSUMER_TEXT);
		return FRAME_TAKEN;
	}
	if (!admit_request(connection) || !admit_mail(connection, consumer->owner))
		return FRAME_PUT_OFF;

	struct handle_request head = { consumer->attachment, request->request_id, request->force };
	request_began(connection);
	handle_send(consumer, MAIL(MAIL_UNSUBSCRIBE, &head));
	return FRAME_TAKEN;
}

void consuming_receive_entry(struct handle *consumer, const struct deliver *head,
			     const uint8_t *entry, size_t len)
{
	struct connection *connection = consumer->connection;
	uint8_t spare[HOT_FRAME_MAX];

	/* Its close is on the way to the owner, which then takes back what it holds. */
	if (UNLIKELY(consumer->is_retired))
		return;

	struct message_command message = {
		.consumer_id = consumer->id,
		.ledger_id = consumer->ledger_id,
		.entry_id = head->entry_id,
		.partition = consumer->partition_index,
		.redelivery_count = head->redelivery_count,
		.has_epoch = head->epoch != NO_CONSUMER_EPOCH,
		.epoch = head->epoch,
	};
	uint8_t *frame = stream_reserve(connection->stream, sizeof(spare), spare);

	stream_commit(connection->stream, frame, message_frame_write(frame, &message, len));
	stream_write(connection->stream, entry, len);
	if (UNLIKELY(stream_backlog(connection->stream) > CONGESTION_BYTES))
		output_congested(connection, consumer->owner);
}

enum frame_result consuming_request(struct connection *connection, const Pb__Command *command)
{
	if (command->redeliver)
		return consuming_redeliver(connection, command->redeliver);
	if (command->unsubscribe)
		return consuming_unsubscribe(connection, command->unsubscribe);
	return connection_fail_out_of_order(connection, "this request is not supported");
}

void consuming_receive(struct handle *consumer, const struct mail *mail)
{
	const struct request_done *done = mail->head;
	const char *text = mail->tail;
	struct connection *connection = consumer->connection;

	if (done->request == MAIL_ACK) {
		output_ack_response(connection, consumer->id, done->request_id, done->error, text);
	} else {
		output_result(connection, done->request_id, done->error, text);
		if (done->error == SERVER_OK)
			handle_retire(consumer);
		else if (done->error ==
			 SERVER_PERSISTENCE_ERROR) /* It was detached all the same. */
			handle_evicted(consumer);
	}
	request_ended(connection);
}
