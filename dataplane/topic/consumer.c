#include "dataplane/topic/consumer.h"

#include <stdlib.h>

#include "dataplane/base/heap.h"
#include "dataplane/topic/attachment.h"
#include "dataplane/topic/dispatch.h"
#include "dataplane/topic/parts.h"
#include "dataplane/topic/subscription.h"

#define DETACHED_TEXT "the broker has closed this consumer"

static struct outlet *outlet_take(struct topics *topics, const struct open_consumer *request)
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

struct consumer *consumer_create(struct topics *topics, const struct open_consumer *request)
{
	struct consumer *consumer = HEAP_NEW(struct consumer);

	consumer->outlet = outlet_take(topics, request);
	consumer->epoch = request->epoch;
	consumer->priority = request->priority;
	CDS_INIT_LIST_HEAD(&consumer->in_queue);
	return consumer;
}

void consumer_free(struct consumer *consumer)
{
	struct outlet *outlet = consumer->outlet;

	if (--outlet->consumer_count == 0) {
		idmap_remove(&consumer->attachment.topics->outlets, outlet->connection);
		free(outlet);
	}
	free(consumer);
}

enum server_error consumer_attach(struct consumer *consumer, struct attachment **rival,
				  struct failure *failure)
{
	const struct open_consumer *request =
		CONTAINER_OF(consumer->attachment.request, struct open_consumer, request);
	struct subscription *subscription;
	enum server_error error = subscription_find_or_create(
		consumer->attachment.partition, request->request.subscription,
		request->start_at_earliest, &subscription, failure);

	if (error != SERVER_OK)
		return error;
	if (subscription->consumer_count && subscription->type == SUBSCRIPTION_EXCLUSIVE) {
		*rival = &cds_list_first_entry(&subscription->consumers, struct consumer,
					       in_subscription)
				  ->attachment;
		return failure_set(failure, SERVER_CONSUMER_BUSY,
				   "an Exclusive consumer is already connected");
	}
	if (subscription->consumer_count && subscription->type != request->type)
		return failure_set(failure, SERVER_CONSUMER_BUSY,
				   "the subscription is in use with a different type");

	subscription->type = request->type;
	if (subscription->type != SUBSCRIPTION_SHARED)
		idmap_clear(&subscription->redelivery_counts);
	if (!subscription->consumer_count++ && subscription->cursor)
		PARTS_TELL(subscription_changed, subscription, SUBSCRIPTION_JOINED);
	cds_list_add_tail(&consumer->in_subscription, &subscription->consumers);
	consumer->subscription = subscription;
	return SERVER_OK;
}

void consumer_detach(struct consumer *consumer)
{
	struct subscription *subscription = consumer->subscription;

	subscription_take_back_all(consumer, false);
	list_leave(&consumer->in_queue);
	cds_list_del(&consumer->in_subscription);
	consumer->subscription = NULL;
	if (--subscription->consumer_count)
		return;
	if (subscription->cursor) {
		subscription_rewind(subscription);
		PARTS_TELL(subscription_changed, subscription, SUBSCRIPTION_LEFT);
	} else {
		subscription_delete(subscription);
	}
}

void consumer_add_permits(struct consumer *consumer, uint32_t permits)
{
	if (!consumer->subscription)
		return;
	consumer->permits = MIN(consumer->permits + permits, INT64_MAX - UINT32_MAX);
	dispatch_wake(consumer);
}

void consumer_acknowledge(struct consumer *consumer, const struct acknowledge *request,
			  const struct range *ranges, size_t count)
{
	struct attachment *attachment = &consumer->attachment;
	struct subscription *subscription = consumer->subscription;

	if (!subscription) {
		if (request->wants_answer)
			attachment_answer(attachment, MAIL_ACK, request->request_id,
					  SERVER_CONSUMER_NOT_FOUND, DETACHED_TEXT);
		return;
	}

	/* Pulsar ignores a cumulative one on Shared. One beyond the end names no message at all. */
	bool applies = subscription->cursor &&
		       !(request->cumulative && count &&
			 (subscription->type == SUBSCRIPTION_SHARED ||
			  ranges->end > subscription->partition->log->durable_end));
	for (size_t i = 0; applies && i < count; i++)
		subscription_acknowledge(subscription, ranges[i]);
	if (request->wants_answer)
		attachment_answer_when_synced(attachment, attachment->partition, MAIL_ACK,
					      request->request_id);
}

void consumer_redeliver(struct consumer *consumer, const struct redeliver *request,
			const uint64_t *entry_ids, size_t count)
{
	struct subscription *subscription = consumer->subscription;

	if (!subscription)
		return;
	if (request->epoch != NO_CONSUMER_EPOCH &&
	    (consumer->epoch == NO_CONSUMER_EPOCH || request->epoch > consumer->epoch))
		consumer->epoch = request->epoch;

	if (subscription->type != SUBSCRIPTION_SHARED)
		subscription_rewind(subscription);
	else if (request->everything)
		subscription_take_back_all(consumer, true);
	else
		for (size_t i = 0; i < count; i++)
			subscription_take_back(consumer, entry_ids[i], true);
}

void consumer_unsubscribe(struct consumer *consumer, const struct handle_request *request)
{
	struct attachment *attachment = &consumer->attachment;
	struct partition *partition = attachment->partition;
	struct subscription *subscription = consumer->subscription;
	struct consumer *other, *next;

	if (!subscription) {
		attachment_answer(attachment, MAIL_UNSUBSCRIBE, request->request_id,
				  SERVER_METADATA_ERROR, DETACHED_TEXT);
		return;
	}
	if (subscription->consumer_count > 1 && !request->force) {
		attachment_answer(attachment, MAIL_UNSUBSCRIBE, request->request_id,
				  SERVER_CONSUMER_BUSY,
				  "the subscription has other consumers; close them or use force");
		return;
	}

	cds_list_for_each_entry_safe (other, next, &subscription->consumers, in_subscription)
		if (other != consumer)
			attachment_evict(&other->attachment);
	attachment_detach(attachment);
	if (partition->persistent) /* Otherwise it went with its last consumer. */
		subscription_delete(subscription);
	attachment_answer_when_synced(attachment, partition, MAIL_UNSUBSCRIBE, request->request_id);
}

void consumer_opened(struct consumer *consumer)
{
	(void)consumer;
}

void consumers_note_termination(struct partition *partition)
{
	dispatch_schedule_partition(partition);
}
