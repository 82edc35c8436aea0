/*
 * The requests that move a subscription or ask where it is. They may have to wait for the disk, and
 * each subscription's are served in order.
 */
#pragma once

#include "dataplane/topic/model.h"

/* Where a new subscription for this consumer starts, before any rollback. The topic has a log. */
uint64_t positioning_start(const struct partition *partition, const struct open_consumer *request);

/* Moves a new subscription back to what was published in the last `duration_ms`. */
void positioning_roll_back(struct subscription *subscription, uint64_t duration_ms);

/* Both accept a detached consumer. */
void positioning_seek(struct consumer *consumer, const struct seek *seek, const uint64_t *ack_set,
		      uint32_t ack_set_words);
void positioning_get_last_id(struct consumer *consumer, uint64_t request_id);

/* Whether the first request, which exists, may move it, so that nothing should be delivered. */
bool positioning_moves(const struct subscription *subscription);

/* The log may have become readable. */
void positioning_continue(struct subscription *subscription);

/* Fails that consumer's requests; with NULL, drops the subscription's own. */
void positioning_abandon(struct subscription *subscription, struct consumer *consumer);
