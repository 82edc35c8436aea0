/* What the tests of subscriptions share. Each consumer has a connection of its own, and id 1. */
#pragma once

#include "tests/unit/shard/producing.h"

/* Sends the request on a new connection to that shard. The second also expects its success. */
struct peer *rig_request_consumer(struct rig *rig, unsigned shard, const Pb__Subscribe *request);
struct peer *rig_open_consumer(struct rig *rig, unsigned shard, const Pb__Subscribe *request);

/* To TOPIC's subscription "s", from the earliest entry. */
Pb__Subscribe named_request(const char *name, enum subscription_type type);

/* These only write. A seek's and a last id's request id is 9. */
void peer_seek_to_id(struct peer *peer, Pb__MessageId id);
void peer_seek_to_time(struct peer *peer, uint64_t time_ms);
void peer_get_last_id(struct peer *peer);

/* With the producer's name filled in. */
Pb__Metadata plain_metadata(void);

/* To TOPIC. The first only writes. A batch size of 0 is a message on its own. */
void publish_batches(struct rig *rig, unsigned count, int32_t batch_size);
void publish_with(struct rig *rig, struct peer *producer, Pb__Metadata metadata);
void publish_keyed(struct rig *rig, struct peer *producer, const char *key);

/* These settle first. */
const Pb__Message *expect_entry(struct rig *rig, struct peer *consumer, uint64_t entry_id,
				uint32_t redelivery_count);
void ack_and_wait(struct rig *rig, struct peer *consumer, Pb__MessageId id, bool cumulative);
const Pb__ConsumerStatsResponse *ask_for_stats(struct rig *rig, struct peer *consumer);
/* -1 if nothing has come. */
int64_t next_entry_of(struct rig *rig, struct peer *consumer);

static inline uint64_t rig_wall_ms(const struct rig *rig)
{
	return 1 + rig->now_us / MILLISECOND_US;
}
