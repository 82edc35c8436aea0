#include "dataplane/topic/subscription.h"

#include <stdlib.h>

#include "dataplane/base/assert.h"
#include "dataplane/base/heap.h"
#include "dataplane/topic/dispatch.h"
#include "dataplane/topic/parts.h"

_Static_assert(HANDLE_NAME_SIZE <= LOG_CURSOR_NAME_MAX, "a cursor bears its subscription's name");

static struct subscription *subscription_add(struct partition *partition, const char *name,
					     struct log_cursor *cursor)
{
	size_t name_size = strlen(name) + 1;
	struct subscription *subscription = heap_zeroed(1, sizeof(*subscription) + name_size);

	subscription->partition = partition;
	subscription->cursor = cursor;
	subscription->unacked.page_pool = &partition->topics->unacked_pages;
	CDS_INIT_LIST_HEAD(&subscription->consumers);
	CDS_INIT_LIST_HEAD(&subscription->ready);
	CDS_INIT_LIST_HEAD(&subscription->in_runnable);
	cds_list_add_tail(&subscription->in_partition, &partition->subscriptions);
	name_map_add(&partition->subscriptions_by_name, &subscription->by_name,
		     memcpy(subscription->name, name, name_size));
	return subscription;
}

static void subscription_free(struct subscription *subscription)
{
	ASSERT(!subscription->consumer_count);
	name_map_remove(&subscription->partition->subscriptions_by_name, &subscription->by_name);
	cds_list_del(&subscription->in_partition);
	list_leave(&subscription->in_runnable);
	alarm_stop(subscription->partition->topics, &subscription->retry);
	sparse_array_clear(&subscription->unacked);
	idmap_clear(&subscription->redelivery_counts);
	range_set_clear(&subscription->to_redeliver);
	free(subscription);
}

void subscriptions_load(struct partition *partition)
{
	struct log_cursor *cursor;

	cds_list_for_each_entry (cursor, &partition->log->cursors, in_log)
		subscription_add(partition, cursor->name, cursor);
}

void subscriptions_unload(struct partition *partition)
{
	struct subscription *subscription, *next;

	cds_list_for_each_entry_safe (subscription, next, &partition->subscriptions, in_partition)
		subscription_free(subscription);
}

enum server_error subscription_find_or_create(struct partition *partition, const char *name,
					      bool start_at_earliest,
					      struct subscription **subscription,
					      struct failure *failure)
{
	struct name_node *node =
		name_map_find(&partition->subscriptions_by_name, name, strlen(name));
	struct log *log = partition->log;

	if (node) {
		*subscription = CONTAINER_OF(node, struct subscription, by_name);
		return SERVER_OK;
	}
	if (log && !partition->policy.creates_subscriptions)
		return failure_set(failure, SERVER_SUBSCRIPTION_NOT_FOUND,
				   "there is no such subscription, and "
				   "allowAutoSubscriptionCreation is off");
	if (partition->subscriptions_by_name.count >= MAX_SUBSCRIPTIONS_PER_PARTITION)
		return failure_set(failure, SERVER_NOT_ALLOWED,
				   "a topic may have at most %d subscriptions",
				   MAX_SUBSCRIPTIONS_PER_PARTITION);

	*subscription = subscription_add(partition, name, NULL);
	if (log) {
		(*subscription)->cursor = log_create_cursor(
			log, name, start_at_earliest ? log->first_entry : log->durable_end);
		PARTS_TELL(subscription_changed, *subscription, SUBSCRIPTION_CREATED);
	}
	return SERVER_OK;
}

void subscription_delete(struct subscription *subscription)
{
	struct partition *partition = subscription->partition;
	struct log_cursor *cursor = subscription->cursor;

	list_leave(&subscription->in_partition);
	if (cursor) {
		log_delete_cursor(partition->log, cursor);
		subscription->cursor = NULL;
		PARTS_TELL(subscription_changed, subscription, SUBSCRIPTION_DELETED);
	}
	subscription_free(subscription);
}

enum server_error subscription_ensure(struct partition *partition, const char *name,
				      struct failure *failure)
{
	struct subscription *subscription;

	return subscription_find_or_create(partition, name, true, &subscription, failure);
}

uint64_t subscription_first_unacked(const struct subscription *subscription)
{
	return range_set_next_absent(&subscription->cursor->acked,
				     subscription->partition->log->first_entry);
}

uint64_t subscription_skip_to(struct subscription *subscription, uint64_t end)
{
	uint64_t skipped = 0;

	for (uint64_t id; (id = subscription_first_unacked(subscription)) < end; skipped++)
		subscription_acknowledge(subscription, (struct range){ id, id + 1 });
	return skipped;
}

/* Takes an entry off its consumer's account, if it is on one. */
static void release_unacked(struct subscription *subscription, uint64_t entry_id)
{
	uint64_t packed = sparse_array_exchange(&subscription->unacked, entry_id, 0);

	if (!packed)
		return;

	struct consumer *holder = as_consumer(
		slot_table_at(&subscription->partition->topics->attachments, unacked_slot(packed)));
	holder->unacked_messages -= unacked_messages(packed);
	subscription->unacked_messages -= unacked_messages(packed);
	dispatch_wake(holder);
}

void subscription_acknowledge(struct subscription *subscription, struct range entries)
{
	struct log *log = subscription->partition->log;

	entries.end = MIN(entries.end, log->durable_end);
	if (entries.first >= entries.end)
		return;
	log_acknowledge(log, subscription->cursor, entries.first, entries.end);
	if (subscription->type != SUBSCRIPTION_SHARED)
		return;

	/* Shared takes only individual acknowledgments, so a frame's size bounds this loop. */
	for (uint64_t entry_id = entries.first; entry_id < entries.end; entry_id++) {
		release_unacked(subscription, entry_id);
		idmap_remove(&subscription->redelivery_counts, entry_id);
	}
	range_set_remove(&subscription->to_redeliver, entries.first, entries.end);
	dispatch_schedule(subscription); /* It may have been at its limit of unacknowledged ones. */
}

void subscription_rewind(struct subscription *subscription)
{
	ASSERT(!subscription->unacked_messages);
	subscription->read_position = 0;
	sparse_array_clear(&subscription->unacked);
	range_set_clear(&subscription->to_redeliver);
	dispatch_schedule(subscription);
}

static bool is_held_by(uint64_t packed, const struct consumer *consumer)
{
	return packed && unacked_slot(packed) == (uint32_t)consumer->attachment.ref;
}

void subscription_take_back(struct consumer *consumer, uint64_t entry_id, bool requested)
{
	struct subscription *subscription = consumer->subscription;

	if (!is_held_by(sparse_array_get(&subscription->unacked, entry_id), consumer))
		return;
	release_unacked(subscription, entry_id);
	range_set_add(&subscription->to_redeliver, entry_id, entry_id + 1);
	if (requested)
		idmap_put(&subscription->redelivery_counts, entry_id,
			  idmap_get(&subscription->redelivery_counts, entry_id) + 1);
	dispatch_schedule(subscription);
}

static int compare_ids(const void *left, const void *right)
{
	uint64_t a = *(const uint64_t *)left, b = *(const uint64_t *)right;

	return (a > b) - (a < b);
}

void subscription_take_back_all(struct consumer *consumer, bool requested)
{
	const struct idmap *pages = &consumer->subscription->unacked.pages;

	if (!consumer->unacked_messages)
		return;

	uint64_t *numbers = heap_alloc(pages->count * sizeof(*numbers));
	const struct idmap_slot *slot;
	size_t count = 0;

	for (uint32_t position = 0; (slot = idmap_next(pages, &position));)
		numbers[count++] = slot->key;
	/* In order, the entries join `to_redeliver` at its cheap end. */
	qsort(numbers, count, sizeof(*numbers), compare_ids);
	for (size_t i = 0; i < count && consumer->unacked_messages; i++)
		for (uint64_t at = 0; at < SPARSE_PAGE_VALUES; at++)
			subscription_take_back(consumer, numbers[i] * SPARSE_PAGE_VALUES + at,
					       requested);
	free(numbers);
}
