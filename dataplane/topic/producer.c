#include "dataplane/topic/producer.h"

#include <stdlib.h>

#include "dataplane/base/heap.h"
#include "dataplane/topic/attachment.h"
#include "dataplane/topic/dispatch.h"
#include "dataplane/topic/parts.h"
#include "dataplane/topic/subscription.h"

#define MAX_FENCED_PRODUCERS 65536

struct pending_receipt {
	struct producer *producer;
	uint64_t entry_id;
	struct send_ticket ticket;
};

struct producer *producer_create(const struct open_producer *request)
{
	struct producer *producer = HEAP_NEW(struct producer);

	producer->epoch = request->epoch;
	producer->refusal_fences = request->refusal_fences;
	producer->name = heap_string(request->name);
	return producer;
}

void producer_free(struct producer *producer)
{
	free(producer->name);
	free(producer);
}

static struct producer *producer_find(const struct partition *partition, const char *name)
{
	struct name_node *node = name_map_find(&partition->producers.by_name, name, strlen(name));

	return node ? CONTAINER_OF(node, struct producer, by_name) : NULL;
}

static uint64_t fence_key(const struct producer *producer)
{
	return name_hash(producer->name, strlen(producer->name));
}

static void fence(struct producer *producer, enum send_outcome cause)
{
	struct idmap *fenced = &producer->attachment.partition->producers.fenced;

	if (fenced->count >= MAX_FENCED_PRODUCERS)
		idmap_clear(fenced);
	idmap_put(fenced, fence_key(producer), cause);
	producer->is_fenced = true;
}

enum server_error producer_attach(struct producer *producer, struct attachment **rival,
				  struct failure *failure)
{
	const struct open_producer *request =
		CONTAINER_OF(producer->attachment.request, struct open_producer, request);
	struct partition *partition = producer->attachment.partition;
	struct producer *holder = producer_find(partition, producer->name);

	/* Nobody else has an invented name, so this is its holder, back on a new connection. */
	if (holder && !(request->name_is_invented && producer->epoch > holder->epoch)) {
		*rival = &holder->attachment;
		return failure_set(failure, SERVER_PRODUCER_BUSY,
				   "a producer named '%s' is already connected to this topic",
				   producer->name);
	}

	enum send_outcome fenced_for =
		idmap_remove(&partition->producers.fenced, fence_key(producer));
	if (fenced_for && producer->epoch)
		return failure_set(failure, SERVER_PRODUCER_FENCED, "%s",
				   send_refusal_text(fenced_for));

	if (request->request.subscription[0] && partition->persistent &&
	    subscription_ensure(partition, request->request.subscription, failure) != SERVER_OK)
		return SERVER_NOT_ALLOWED;
	if (holder)
		attachment_evict(&holder->attachment);
	name_map_add(&partition->producers.by_name, &producer->by_name, producer->name);
	return SERVER_OK;
}

void producer_detach(struct producer *producer)
{
	name_map_remove(&producer->attachment.partition->producers.by_name, &producer->by_name);
}

static void send_receipt(const struct pending_receipt *pending)
{
	const struct attachment *attachment = &pending->producer->attachment;
	struct receipt receipt = { attachment->handle, pending->entry_id, pending->ticket };

	attachment_send(attachment, MAIL(MAIL_RECEIPT, &receipt));
}

static bool receipt_is_due(const struct partition *partition, const struct pending_receipt *pending)
{
	if (pending->ticket.outcome != SEND_ACCEPTED)
		return true;
	if (partition->log)
		return pending->entry_id < partition->log->durable_end;
	/* With no disk to set the pace, a full ring slows the producers through their receipts. */
	return !list_is_member(&partition->awaiting_credit);
}

/* Returns the entry's id. */
static uint64_t accept_entry(struct partition *partition, const struct log_entry *entry)
{
	struct producer_counters *counters = &partition->topics->producers.counters;

	counters->entries_published++;
	counters->messages_published += entry->messages;
	counters->bytes_published += entry->len;
	if (partition->log)
		return log_append(partition->log, entry);
	dispatch_live(partition, entry);
	return 0;
}

void producer_publish(struct producer *producer, const struct publish *publish,
		      const uint8_t *entry, uint32_t len)
{
	struct partition *partition = producer->attachment.partition;
	struct pending_receipt pending = { .producer = producer, .ticket = publish->ticket };

	if (UNLIKELY(!partition || partition->state != PARTITION_SERVING || producer->is_fenced)) {
		pending.ticket.outcome = SEND_ABANDONED;
		send_receipt(&pending);
		return;
	}
	if (LIKELY(pending.ticket.outcome == SEND_ACCEPTED))
		pending.entry_id = accept_entry(
			partition, &(struct log_entry){ .bytes = entry,
							.len = len,
							.messages = publish->messages,
							.time_ms = partition->topics->wall_ms });
	else if (producer->refusal_fences && send_is_not_allowed(pending.ticket.outcome))
		fence(producer, pending.ticket.outcome);

	if (!partition->producers.pending_receipts.count && receipt_is_due(partition, &pending)) {
		send_receipt(&pending);
		return;
	}
	*(struct pending_receipt *)fifo_push(&partition->producers.pending_receipts) = pending;
	producer->attachment.owed++;
}

static void send_first_receipt(struct partition *partition)
{
	const struct pending_receipt *first = fifo_at(&partition->producers.pending_receipts, 0);

	send_receipt(first);
	attachment_paid(&first->producer->attachment);
	fifo_pop(&partition->producers.pending_receipts);
}

void receipts_release(struct partition *partition)
{
	while (partition->producers.pending_receipts.count &&
	       receipt_is_due(partition, fifo_at(&partition->producers.pending_receipts, 0)))
		send_first_receipt(partition);
}

void receipts_abandon(struct partition *partition)
{
	while (partition->producers.pending_receipts.count) {
		struct pending_receipt *first = fifo_at(&partition->producers.pending_receipts, 0);

		first->ticket.outcome = SEND_ABANDONED;
		send_first_receipt(partition);
	}
}

void termination_errand(struct errand *errand)
{
	errand_fail(errand, SERVER_NOT_ALLOWED, "termination is not supported");
}

bool partition_is_terminated(const struct partition *partition)
{
	(void)partition;
	return false;
}

uint64_t producers_need_from(const struct partition *partition)
{
	(void)partition;
	return UINT64_MAX;
}

void producers_evict_all(struct partition *partition)
{
	struct attachment *attachment, *next;

	cds_list_for_each_entry_safe (attachment, next, &partition->attached, in_partition)
		if (!attachment->is_consumer)
			attachment_evict(attachment);
}

static void on_report(const struct topics *topics, struct counter_sink *sink)
{
	const struct producer_counters *counters = &topics->producers.counters;

	PRODUCER_COUNTERS(COUNTER_REPORT)
}

static void on_loaded(struct partition *partition)
{
	partition->producers.pending_receipts = FIFO_OF(struct pending_receipt);
}

static void on_closing(struct partition *partition)
{
	fifo_clear(&partition->producers.pending_receipts);
	name_map_clear(&partition->producers.by_name);
	idmap_clear(&partition->producers.fenced);
}

const struct partition_part producers_part = {
	.report = on_report,
	.loaded = on_loaded,
	.closing = on_closing,
};
