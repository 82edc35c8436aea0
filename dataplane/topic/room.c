#include "dataplane/topic/room.h"

#include <stdlib.h>

#include "dataplane/base/heap.h"
#include "dataplane/topic/dispatch.h"
#include "dataplane/topic/pacing.h"
#include "dataplane/topic/partition.h"

struct outlet *outlet_take(struct topics *topics, const struct open_consumer *request)
{
	struct outlet *outlet = idmap_get_pointer(&topics->outlets, request->connection);

	if (!outlet) {
		outlet = HEAP_NEW(struct outlet);
		outlet->connection = request->connection;
		outlet->congested = request->congested;
		CDS_INIT_LIST_HEAD(&outlet->waiting_consumers);
		idmap_put_pointer(&topics->outlets, outlet->connection, outlet);
	}
	outlet->consumer_count++;
	return outlet;
}

void outlet_release(struct topics *topics, struct outlet *outlet)
{
	if (--outlet->consumer_count)
		return;
	idmap_remove(&topics->outlets, outlet->connection);
	free(outlet);
}

static void wake_all(struct cds_list_head *waiting)
{
	struct consumer *consumer;

	while ((consumer = LIST_POP(waiting, struct consumer, in_queue)))
		room_wake(consumer);
}

void outlet_note_congestion(struct topics *topics, const struct congestion *congestion)
{
	struct outlet *outlet = idmap_get_pointer(&topics->outlets, congestion->connection);

	if (!outlet)
		return;
	outlet->congested = congestion->congested;
	if (!outlet->congested)
		wake_all(&outlet->waiting_consumers);
}

static bool has_own_room(const struct consumer *consumer)
{
	return consumer->permits > 0 && !room_is_taken_by_unacked(consumer);
}

/* Behind everyone of the same priority or a better one. */
static void join_ready(struct consumer *consumer)
{
	struct cds_list_head *ready = &consumer->subscription->ready;
	struct cds_list_head *before = ready->prev;

	while (before != ready &&
	       CONTAINER_OF(before, struct consumer, in_queue)->priority > consumer->priority)
		before = before->prev;
	cds_list_add(&consumer->in_queue, before);
}

void room_wake(struct consumer *consumer)
{
	struct subscription *subscription = consumer->subscription;

	if (list_is_member(&consumer->in_queue) || !has_own_room(consumer) ||
	    !(subscription->sharing || subscription->active == consumer))
		return;
	if (line_is_empty(&consumer->line))
		join_ready(consumer);
	else
		cds_list_add_tail(&consumer->in_queue, &subscription->catching_up);
	dispatch_schedule(subscription);
}

void room_requeue(struct consumer *consumer)
{
	list_leave(&consumer->in_queue);
	room_wake(consumer);
}

static void wait_in(struct cds_list_head *waiting, struct consumer *consumer)
{
	cds_list_del(&consumer->in_queue);
	cds_list_add_tail(&consumer->in_queue, waiting);
}

/* For its connection, or for a rate limit. */
static bool has_to_wait(struct consumer *consumer, struct pacing *pacing)
{
	if (consumer->outlet->congested)
		wait_in(&consumer->outlet->waiting_consumers, consumer);
	else if (pacing_holds_consumer(pacing, consumer))
		wait_in(&pacing->waiting_consumers, consumer);
	else
		return false;
	return true;
}

bool room_check(struct consumer *consumer, size_t ring_limit)
{
	struct topics *topics = consumer->attachment.topics;
	unsigned shard = consumer->attachment.handle_shard;
	struct pacing *pacing = consumer->attachment.partition->pacing;
	bool may_have_to_wait = consumer->outlet->congested | (uintptr_t)pacing; /* One branch. */

	if (!has_own_room(consumer)) {
		list_leave(&consumer->in_queue);
	} else if (UNLIKELY(may_have_to_wait) && has_to_wait(consumer, pacing)) {
		return false;
	} else if (mail_delivery_backlog(topics->mailbox, shard) >= ring_limit) {
		wait_in(&topics->consumers_awaiting_credit[shard], consumer);
		topics->credit_wanted |= UINT64_C(1) << shard;
	} else {
		return true;
	}
	return false;
}

struct consumer *room_find(struct cds_list_head *queue, size_t ring_limit)
{
	while (!list_is_empty(queue)) {
		struct consumer *consumer = cds_list_first_entry(queue, struct consumer, in_queue);

		if (room_check(consumer, ring_limit))
			return consumer;
	}
	return NULL;
}

void room_end_turn(struct consumer *consumer)
{
	if (consumer->subscription->consumer_count == 1)
		return;
	cds_list_del(&consumer->in_queue);
	join_ready(consumer);
}

void room_pace_producers(struct consumer *consumer)
{
	struct topics *topics = consumer->attachment.topics;
	unsigned shard = consumer->attachment.handle_shard;

	if (mail_delivery_backlog(topics->mailbox, shard) < MAIL_DELIVERY_CREDIT_BYTES)
		return;
	list_join_once(&topics->partitions_awaiting_credit[shard],
		       &consumer->attachment.partition->awaiting_credit);
	topics->credit_wanted |= UINT64_C(1) << shard;
}

bool room_use_returned_credit(struct topics *topics)
{
	bool worked = false;

	for (uint64_t wanted = topics->credit_wanted; wanted; wanted &= wanted - 1) {
		unsigned shard = (unsigned)__builtin_ctzll(wanted);
		struct partition *partition;

		if (mail_delivery_backlog(topics->mailbox, shard) >= MAIL_DELIVERY_CREDIT_BYTES)
			continue;
		topics->credit_wanted &= ~(UINT64_C(1) << shard);
		wake_all(&topics->consumers_awaiting_credit[shard]);
		while ((partition = LIST_POP(&topics->partitions_awaiting_credit[shard],
					     struct partition, awaiting_credit)))
			partition_advance(partition);
		worked = true;
	}
	return worked;
}
