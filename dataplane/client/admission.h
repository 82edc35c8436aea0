/*
 * The bounds on what connections may have in flight. An admit_*() call that returns false has
 * paused the connection, which resumes by itself when there may be room; the caller leaves its
 * frame unread. Everything waited for here drains without that connection being read.
 */
#pragma once

#include "dataplane/client/connection.h"

/* Requests other than sends that await another node's answer. */
#define MAX_REQUESTS_PER_CONNECTION 4096
#define MAX_REQUESTS_PER_SHARD 65536

void admission_pause(struct connection *connection, enum pause_reason reason);

/* If that is why it was paused. */
void admission_resume(struct connection *connection, enum pause_reason reason);

/* Mail to a shard, other than a send. */
static inline bool admit_mail(struct connection *connection, unsigned shard)
{
	struct clients *clients = connection->clients;

	if (LIKELY(shard == clients->shard || mail_has_credit(clients->mailbox, shard)))
		return true;
	clients->credit_wanted |= UINT64_C(1) << shard;
	admission_pause(connection, PAUSED_FOR_ROOM);
	return false;
}

/* A budget admits while any of it is left, so that small takers cannot starve a large one. */
static inline bool admit_within(struct connection *connection, size_t used, size_t budget)
{
	if (UNLIKELY(used >= budget))
		admission_pause(connection, PAUSED_FOR_ROOM);
	return used < budget;
}

static inline bool admit_send(struct connection *connection, unsigned shard)
{
	struct clients *clients = connection->clients;
	uint32_t limit = clients->config.max_pending_sends_per_connection;

	if (UNLIKELY(limit && connection->sends_in_flight >= limit)) {
		admission_pause(connection, PAUSED_FOR_ANSWERS);
		return false;
	}
	if (!admit_within(connection, clients->publish_bytes, clients->config.publish_buffer_bytes))
		return false;
	if (LIKELY(shard == clients->shard || mail_has_publish_credit(clients->mailbox, shard)))
		return true;
	clients->publish_credit_wanted |= UINT64_C(1) << shard;
	admission_pause(connection, PAUSED_FOR_ROOM);
	return false;
}

static inline void send_began(struct connection *connection, uint32_t reserved_bytes)
{
	connection->sends_in_flight++;
	connection->clients->publish_bytes += reserved_bytes;
}

static inline void answer_arrived(struct connection *connection)
{
	connection->clients->room_was_freed = true;
	if (UNLIKELY(connection->pause == PAUSED_FOR_ANSWERS))
		admission_resume(connection, PAUSED_FOR_ANSWERS);
	connection_settle_later(connection);
}

static inline void send_ended(struct connection *connection, uint32_t reserved_bytes)
{
	connection->sends_in_flight--;
	connection->clients->publish_bytes -= reserved_bytes;
	answer_arrived(connection);
}

/* A send is stored, and a rate limit holds its receipt. It is still in flight. */
static inline void send_shrank(struct connection *connection, uint32_t freed_bytes)
{
	connection->clients->publish_bytes -= freed_bytes;
	connection->clients->room_was_freed = true;
}

bool admit_request(struct connection *connection);
void request_began(struct connection *connection);
void request_ended(struct connection *connection);

/* Resumes those that wait for shared room, if some has been freed. Returns whether it did. */
bool admission_run(struct clients *clients);
