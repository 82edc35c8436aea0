/* What the tests of producers share. */
#pragma once

#include "tests/unit/shard/rig.h"

/* For TOPIC, with id 1. */
Pb__Producer producer_request(const char *name, enum access_mode mode);

/* A new connection to that shard, which has written the request. */
struct peer *rig_request_producer(struct rig *rig, unsigned shard, Pb__Producer request);

/* These settle first. */
const Pb__ProducerSuccess *peer_expect_ready(struct rig *rig, struct peer *peer);
const char *peer_expect_error(struct rig *rig, struct peer *peer, enum server_error error);
/* Returns the entry's id, which is -1 for a duplicate. */
int64_t peer_expect_receipt(struct rig *rig, struct peer *peer, uint64_t sequence_id);

void rig_hang_up(struct rig *rig, struct peer *peer);
void rig_unload(struct rig *rig);

/* TOPIC's log fails and loses all that was not synced. Syncs are no longer held afterwards. */
void rig_crash(struct rig *rig);

static inline const struct log *rig_log(const struct rig *rig)
{
	return memory_disk_find(&rig->disk, RIG_LEDGER);
}
