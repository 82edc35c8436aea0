/* Subscriptions, and the state of each entry in them: unread, unacknowledged or acknowledged. */
#pragma once

#include "dataplane/topic/model.h"

#define MAX_SUBSCRIPTIONS_PER_PARTITION 65536

/* One for each cursor of the log that has just opened. */
void subscriptions_load(struct partition *partition);

/* Frees them all, and leaves their cursors alone. No consumer is attached. */
void subscriptions_unload(struct partition *partition);

/* A new one starts at the earliest entry or after the latest. */
enum server_error subscription_find_or_create(struct partition *partition, const char *name,
					      bool start_at_earliest,
					      struct subscription **subscription,
					      struct failure *failure);

/* Its cursor too. No consumer is attached. */
void subscription_delete(struct subscription *subscription);

/* Ignores the part of the range that is beyond the durable entries. */
void subscription_acknowledge(struct subscription *subscription, struct range entries);

/* Makes every unacknowledged entry unread again. */
void subscription_rewind(struct subscription *subscription);

/*
 * Shared only. Queues what the consumer holds for delivery to anyone. `requested` is whether the
 * client asked for that, which is what raises an entry's redelivery count.
 */
void subscription_take_back(struct consumer *consumer, uint64_t entry_id, bool requested);
void subscription_take_back_all(struct consumer *consumer, bool requested);

/* Creates a durable one at the earliest entry, unless it exists. */
enum server_error subscription_ensure(struct partition *partition, const char *name,
				      struct failure *failure);

/* Among the entries that are kept; `durable_end` if there is none. */
uint64_t subscription_first_unacked(const struct subscription *subscription);

/* Acknowledges all below `end`, which is at most `durable_end`. Returns how many were not yet. */
uint64_t subscription_skip_to(struct subscription *subscription, uint64_t end);
