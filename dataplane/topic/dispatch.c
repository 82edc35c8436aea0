#include "dataplane/topic/dispatch.h"

#include <errno.h>

#include "dataplane/topic/attachment.h"
#include "dataplane/topic/partition.h"

/* Pulsar's dispatcherMaxRoundRobinBatchSize. */
#define SHARED_TURN_ENTRIES 20

/* Work is counted in bytes, with a charge for each entry and each turn, so that small ones count.
 */
#define ENTRY_WORK_BYTES 128
#define SUBSCRIPTION_TURN_BYTES (128 * KIB)
#define STEP_WORK_BYTES (512 * KIB)

/*
 * A non-persistent entry cannot wait for ring credit, so it overdraws while its receipt waits.
 * Beyond this, the consumers on that shard count as having no room.
 */
#define LIVE_OVERDRAFT_BYTES (32 * MIB)

static bool is_at_limit(uint64_t count, uint32_t limit)
{
	return limit && count >= limit;
}

static bool has_own_room(const struct consumer *consumer)
{
	return consumer->permits > 0 &&
	       !is_at_limit(consumer->unacked_messages,
			    consumer->attachment.partition->policy.max_unacked_per_consumer);
}

static size_t ring_backlog(const struct consumer *consumer)
{
	return mail_backlog(consumer->attachment.topics->mailbox,
			    consumer->attachment.handle_shard);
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

void dispatch_wake(struct consumer *consumer)
{
	if (list_is_member(&consumer->in_queue) || !has_own_room(consumer))
		return;
	join_ready(consumer);
	dispatch_schedule(consumer->subscription);
}

static void wake_all(struct cds_list_head *waiting)
{
	struct consumer *consumer;

	while ((consumer = LIST_POP(waiting, struct consumer, in_queue)))
		dispatch_wake(consumer);
}

void dispatch_note_congestion(struct topics *topics, const struct congestion *congestion)
{
	struct outlet *outlet = idmap_get_pointer(&topics->outlets, congestion->connection);

	if (!outlet)
		return;
	outlet->congested = congestion->congested;
	if (!outlet->congested)
		wake_all(&outlet->waiting_consumers);
}

/* The consumer whose turn it is, or NULL. Those without room move to where they will be woken. */
static struct consumer *next_consumer(struct subscription *subscription, size_t ring_limit)
{
	while (!list_is_empty(&subscription->ready)) {
		struct consumer *consumer =
			cds_list_first_entry(&subscription->ready, struct consumer, in_queue);
		struct topics *topics = consumer->attachment.topics;
		unsigned shard = consumer->attachment.handle_shard;

		if (!has_own_room(consumer)) {
			list_leave(&consumer->in_queue);
		} else if (consumer->outlet->congested) {
			cds_list_del(&consumer->in_queue);
			cds_list_add_tail(&consumer->in_queue,
					  &consumer->outlet->waiting_consumers);
		} else if (shard != topics->shard && ring_backlog(consumer) >= ring_limit) {
			cds_list_del(&consumer->in_queue);
			cds_list_add_tail(&consumer->in_queue,
					  &topics->consumers_awaiting_credit[shard]);
			topics->credit_wanted |= UINT64_C(1) << shard;
		} else {
			return consumer;
		}
	}
	return NULL;
}

static void end_turn(struct consumer *consumer)
{
	if (consumer->subscription->consumer_count == 1)
		return;
	cds_list_del(&consumer->in_queue);
	join_ready(consumer);
}

static void deliver(struct consumer *consumer, uint64_t entry_id, const struct log_entry *entry,
		    uint32_t redelivery_count)
{
	const struct attachment *attachment = &consumer->attachment;
	struct topics *topics = attachment->topics;
	struct deliver head = { attachment->handle, entry_id, consumer->epoch, redelivery_count };

	consumer->permits -= entry->messages;
	topics->counters.entries_delivered++;
	topics->counters.ring_entries_sent += attachment->handle_shard != topics->shard;
	attachment_send(attachment, MAIL_WITH_TAIL(MAIL_DELIVER, &head, entry->bytes, entry->len));
}

void dispatch_live(struct partition *partition, const struct log_entry *entry)
{
	struct topics *topics = partition->topics;
	struct subscription *subscription;

	cds_list_for_each_entry (subscription, &partition->subscriptions, in_partition) {
		struct consumer *consumer = next_consumer(subscription, LIVE_OVERDRAFT_BYTES);

		if (!consumer) {
			topics->counters.non_persistent_drops++;
			continue;
		}
		deliver(consumer, 0, entry, 0);
		end_turn(consumer);

		unsigned shard = consumer->attachment.handle_shard;
		if (shard != topics->shard &&
		    ring_backlog(consumer) >= MAIL_DELIVERY_CREDIT_BYTES) {
			list_join_once(&topics->partitions_awaiting_credit[shard],
				       &partition->awaiting_credit);
			topics->credit_wanted |= UINT64_C(1) << shard;
		}
	}
}

static void retry(struct alarm *alarm)
{
	dispatch_schedule(CONTAINER_OF(alarm, struct subscription, retry));
}

/* False if there is nothing to deliver now. Whatever changes that schedules the subscription. */
static bool peek_next_entry(struct subscription *subscription, uint64_t *entry_id,
			    struct log_entry *entry)
{
	struct log *log = subscription->partition->log;
	struct topics *topics = subscription->partition->topics;

	if (is_at_limit(subscription->unacked_messages,
			subscription->partition->policy.max_unacked_per_subscription))
		return false;
	if (subscription->to_redeliver.count)
		*entry_id = subscription->to_redeliver.ranges->first;
	else
		*entry_id =
			range_set_next_absent(&subscription->cursor->acked,
					      MAX(subscription->read_position, log->first_entry));
	if (*entry_id >= log->durable_end)
		return false;

	/* An unreadable entry is never skipped. The subscription waits, since the fault may pass.
	 */
	int err = log_peek(log, *entry_id, entry);
	if (UNLIKELY(err && err != -EAGAIN)) {
		alarm_set(topics, &subscription->retry, topics->now_us + READ_RETRY_US, retry);
		topics->counters.dispatch_read_failures++;
	}
	return !err;
}

static void deliver_stored(struct consumer *consumer, uint64_t entry_id,
			   const struct log_entry *entry)
{
	struct subscription *subscription = consumer->subscription;

	if (entry_id < subscription->read_position) {
		range_set_remove(&subscription->to_redeliver, entry_id, entry_id + 1);
		subscription->partition->topics->counters.entries_redelivered++;
	} else {
		subscription->read_position = entry_id + 1;
	}
	if (subscription->type == SUBSCRIPTION_SHARED) {
		sparse_array_exchange(&subscription->unacked, entry_id,
				      unacked_pack(consumer, entry->messages));
		subscription->unacked_messages += entry->messages;
		consumer->unacked_messages += entry->messages;
	}
	deliver(consumer, entry_id, entry,
		(uint32_t)idmap_get(&subscription->redelivery_counts, entry_id));
}

/* Returns the work done. */
static size_t take_turn(struct subscription *subscription)
{
	struct consumer *consumer, *served = NULL;
	size_t work = ENTRY_WORK_BYTES;
	unsigned served_entries = 0;
	struct log_entry entry;
	uint64_t entry_id;

	while ((consumer = next_consumer(subscription, MAIL_DELIVERY_CREDIT_BYTES))) {
		if (consumer != served)
			served_entries = 0;
		served = consumer;
		if (!peek_next_entry(subscription, &entry_id, &entry))
			break;
		deliver_stored(consumer, entry_id, &entry);
		work += ENTRY_WORK_BYTES + entry.len;
		if (++served_entries == SHARED_TURN_ENTRIES) {
			end_turn(consumer);
			served_entries = 0;
		}
		/* Before looking at the ring, or having filled it would put this one first in line.
		 */
		if (work >= SUBSCRIPTION_TURN_BYTES) {
			dispatch_schedule(subscription);
			break;
		}
	}
	if (consumer && served_entries)
		end_turn(consumer);
	return work;
}

void dispatch_schedule_partition(struct partition *partition)
{
	struct subscription *subscription;

	cds_list_for_each_entry (subscription, &partition->subscriptions, in_partition)
		dispatch_schedule(subscription);
}

void dispatch_partition_now(struct partition *partition)
{
	struct subscription *subscription;

	cds_list_for_each_entry (subscription, &partition->subscriptions, in_partition)
		take_turn(subscription);
}

static bool use_returned_credit(struct topics *topics)
{
	bool worked = false;

	for (uint64_t wanted = topics->credit_wanted; wanted; wanted &= wanted - 1) {
		unsigned shard = (unsigned)__builtin_ctzll(wanted);
		struct partition *partition;

		if (mail_backlog(topics->mailbox, shard) >= MAIL_DELIVERY_CREDIT_BYTES)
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

bool dispatch_run(struct topics *topics)
{
	bool credited = use_returned_credit(topics);
	struct subscription *subscription;
	size_t work = 0;

	while (work < STEP_WORK_BYTES &&
	       (subscription = LIST_POP(&topics->runnable, struct subscription, in_runnable)))
		work += take_turn(subscription);
	return credited || work;
}

void dispatch_note_policy(struct partition *partition, const struct topic_policy *old)
{
	(void)old;
	dispatch_schedule_partition(partition);
}
