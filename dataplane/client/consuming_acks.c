/* ACK and its response. */
#include "dataplane/client/admission.h"
#include "dataplane/client/consuming.h"
#include "dataplane/client/output.h"
#include "dataplane/wire/hot_commands.h"

#define RANGES_PER_MAIL 256

void consuming_output_ack_response(struct connection *connection, uint64_t consumer_id,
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
		consuming_output_ack_response(connection, ack->consumer_id, ack->request_id, error,
					      text);
	return FRAME_TAKEN;
}

/* An id from an earlier topic of the same name must not touch this one's entries. */
static bool names_an_entry(const struct handle *consumer, const struct acked_id *id)
{
	return id->ledger_id == consumer->ledger_id && id->entry_id < INT64_MAX;
}

/* With no words, the owner counts it as refused. */
static void forward_members(struct handle *consumer, const struct acked_id *id, bool cumulative)
{
	struct acknowledge_members head = { consumer->attachment, id->entry_id, cumulative };
	uint64_t words[ACK_SET_MAX_WORDS];
	uint32_t count = acked_id_read_set(id, words);

	handle_send(consumer,
		    MAIL_WITH_TAIL(MAIL_ACK_MEMBERS, &head, words, count * sizeof(*words)));
}

static enum frame_result forward_ack(struct handle *consumer, struct ack_command *ack)
{
	struct acknowledge head = { consumer->attachment, ack->request_id, false, ack->cumulative };
	struct range ranges[RANGES_PER_MAIL];
	struct acked_id id;
	size_t count = 0;

	while (ack_command_next_id(ack, &id)) {
		struct range range = { ack->cumulative ? 0 : id.entry_id,
				       id.entry_id + !id.partial };

		if (!names_an_entry(consumer, &id))
			continue;
		if (UNLIKELY(id.partial))
			forward_members(consumer, &id, ack->cumulative);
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
