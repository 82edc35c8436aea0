/*
 * Who gets which entry, and when. Nothing is queued for a consumer: a subscription is a position in
 * the log, and it moves only while a consumer, its connection and the ring to it all have room.
 */
#pragma once

#include "dataplane/topic/model.h"

#define READ_RETRY_US SECOND_US

static inline void dispatch_schedule(struct subscription *subscription)
{
	if (subscription->cursor && !list_is_empty(&subscription->ready))
		list_join_once(&subscription->partition->topics->runnable,
			       &subscription->in_runnable);
}

void dispatch_schedule_partition(struct partition *partition);

/* Gives each of the partition's subscriptions a turn. */
void dispatch_partition_now(struct partition *partition);

/* The consumer may have gained room of its own: permits, or fewer unacknowledged messages. */
void dispatch_wake(struct consumer *consumer);

void dispatch_note_policy(struct partition *partition, const struct topic_policy *old);
void dispatch_note_congestion(struct topics *topics, const struct congestion *congestion);

/* Hands a non-persistent entry to each subscription that has a consumer with room. */
void dispatch_live(struct partition *partition, const struct log_entry *entry);

/* Does a bounded amount of what is scheduled. Returns whether there was anything. */
bool dispatch_run(struct topics *topics);
