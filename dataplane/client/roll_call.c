#include "dataplane/client/roll_call.h"

#include "dataplane/client/handle.h"
#include "dataplane/client/liveness.h"
#include "dataplane/client/output.h"

#define VISITS_PER_STEP 256

/* Readers that are merely slow keep the budget well used, and should not be called over and over.
 */
void roll_call_consider(struct clients *clients, size_t used, size_t limit)
{
	struct roll_call *call = &clients->roll_call;

	if (LIKELY(used < limit / 8 * 5)) {
		call->was_held = false;
		return;
	}
	if (used < limit / 4 * 3 || call->was_held || clients->now_us < call->earliest_us)
		return;
	*call = (struct roll_call){ .stage = ROLL_CALL_ASKING,
				    .was_held = true,
				    .earliest_us = clients->now_us + STALL_US };
	clients->counters.send_buffer_roll_calls++;
}

static void stop_deliveries(struct connection *connection)
{
	unsigned shard_count = mail_control_node(connection->clients->mailbox);
	const struct handle *consumer;
	uint32_t position = 0;

	if (connection->consumers.count > shard_count)
		for (unsigned shard = 0; shard < shard_count; shard++)
			output_stop_deliveries(connection, shard);
	else
		while ((consumer = idmap_next_pointer(&connection->consumers, &position)))
			output_stop_deliveries(connection, consumer->owner);
}

static bool is_to_be_asked(const struct connection *connection)
{
	return connection && connection->stream && connection->consumers.count &&
	       !connection->owes_answer && !liveness_is_held_by_us(connection);
}

/*
 * A PING may take a block. Most are free again by the next step, and if none is, the rest of the
 * connections go unasked.
 */
void roll_call_continue(struct clients *clients, size_t room)
{
	struct roll_call *call = &clients->roll_call;
	uint32_t end = MIN(call->next_slot + VISITS_PER_STEP, clients->connections.used);
	size_t blocks = room / BYTE_QUEUE_BLOCK;

	if (call->stage == ROLL_CALL_TELLING || !blocks) {
		call->stage = ROLL_CALL_OVER;
		return;
	}
	for (; blocks && call->next_slot < end; call->next_slot++) {
		struct connection *connection =
			slot_table_at(&clients->connections, call->next_slot);

		if (!is_to_be_asked(connection))
			continue;
		blocks -= !stream_backlog(connection->stream);
		connection->owes_answer = true;
		stop_deliveries(connection);
		liveness_ping(connection);
	}
	if (call->next_slot == clients->connections.used)
		call->stage = ROLL_CALL_TELLING;
}

void roll_call_note_answer(struct connection *connection)
{
	size_t level = send_budget_mark(connection) / 2;

	connection->owes_answer = false;
	if (stream_backlog(connection->stream) > level)
		stream_await_drain(connection->stream, level);
	else
		output_resume_deliveries(connection);
}
