/* Producers, what they publish, and their receipts, which keep the order of the sends. */
#pragma once

#include "dataplane/topic/errand.h"

/* The caller fills in `attachment`. */
struct producer *producer_create(const struct open_producer *request);
void producer_free(struct producer *producer);

/* If another holds the place that it wants, the refusal comes with that `rival`. */
enum server_error producer_attach(struct producer *producer, struct attachment **rival,
				  struct failure *failure);
void producer_detach(struct producer *producer);

void producer_publish(struct producer *producer, const struct publish *publish,
		      const uint8_t *entry, uint32_t len);

/* Closes the producers, which may come back at once. */
void producers_evict_all(struct partition *partition);

/* The oldest entry that the producers' part would read after a crash, or UINT64_MAX. */
uint64_t producers_need_from(const struct partition *partition);

void termination_errand(struct errand *errand);

/* Durably, and every entry that it will ever have is durable too. */
bool partition_is_terminated(const struct partition *partition);

static inline bool receipts_are_pending(const struct partition *partition)
{
	return partition->producers.pending_receipts.count;
}

/* Sends those whose entries are durable or, on a non-persistent topic, on their way. */
void receipts_release(struct partition *partition);

/* Gives all up unanswered, when nobody can tell whether their entries were stored. */
void receipts_abandon(struct partition *partition);
