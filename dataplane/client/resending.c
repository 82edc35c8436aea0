#include "dataplane/client/resending.h"

#include "dataplane/client/handle.h"

#define ID_MASK ((UINT64_C(1) << RESEND_ID_BITS) - 1)

_Static_assert(sizeof(struct resend_point) == sizeof(uint64_t), "it is an idmap's value");

/* Its cause is SEND_ACCEPTED if the id was not evicted. */
static struct resend_point recall(const struct connection *connection, uint64_t id)
{
	uint64_t value = idmap_get(&connection->evicted_producers, id);
	struct resend_point point;

	memcpy(&point, &value, sizeof(point));
	return point;
}

static void remember(struct connection *connection, uint64_t id, struct resend_point point)
{
	uint64_t value;

	memcpy(&value, &point, sizeof(value));
	idmap_put(&connection->evicted_producers, id, value);
}

static struct resend_point starting_at(struct resend_point point, uint64_t sequence_id)
{
	point.has_unanswered = true;
	point.first_unanswered = sequence_id & ID_MASK;
	return point;
}

void resending_note_eviction(const struct handle *producer)
{
	struct connection *connection = producer->connection;
	struct resend_point point = producer->resend;

	point.cause = producer->fenced_for ?: SEND_ABANDONED;
	if (connection->evicted_producers.count >= MAX_HANDLES_PER_CONNECTION)
		idmap_clear(&connection->evicted_producers);
	remember(connection, producer->id, point);
}

/* One that comes back after the eviction is still older than any that was ignored since. */
void resending_note_abandoned(struct handle *producer, uint64_t sequence_id)
{
	if (producer->resend.has_unanswered)
		return;
	producer->resend = starting_at(producer->resend, sequence_id);

	struct resend_point point = recall(producer->connection, producer->id);
	if (producer->was_evicted && point.cause)
		remember(producer->connection, producer->id, starting_at(point, sequence_id));
}

void resending_note_opened(struct handle *producer)
{
	struct connection *connection = producer->connection;
	struct resend_point point = recall(connection, producer->id);

	idmap_remove(&connection->evicted_producers, producer->id);
	producer->awaits_resend = point.has_unanswered && connection->is_libpulsar_or_go &&
				  !strstr(connection->client_version, "Pulsar-CPP");
	if (producer->awaits_resend)
		producer->resend = point;
}

bool resending_excuses_send(struct connection *connection, uint64_t id, uint64_t sequence_id)
{
	struct resend_point point = recall(connection, id);

	if (point.cause && !point.has_unanswered)
		remember(connection, id, starting_at(point, sequence_id));
	return point.cause;
}

bool resending_admits_send(struct handle *producer, uint64_t sequence_id)
{
	struct resend_point *point = &producer->resend;
	uint64_t id = sequence_id & ID_MASK;
	bool skips = ((point->first_unanswered - id) & ID_MASK) > ID_MASK / 2;

	producer->awaits_resend = false;
	if (!skips || (point->has_skipped_to && point->skipped_to == id)) {
		*point = (struct resend_point){ 0 };
		return true;
	}
	point->has_skipped_to = true;
	point->skipped_to = id;
	handle_evicted(producer);
	return false;
}

enum send_outcome resending_take_cause(struct connection *connection, uint64_t id)
{
	enum send_outcome cause = recall(connection, id).cause;

	if (send_is_not_allowed(cause))
		remember(connection, id, (struct resend_point){ .cause = SEND_ABANDONED });
	return cause;
}
