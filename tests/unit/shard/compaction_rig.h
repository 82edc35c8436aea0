/* A rig whose control plane runs real sieves, and clients that speak entry_text.h. All on TOPIC. */
#pragma once

#include "control/compaction/sieve.h"
#include "tests/unit/shard/entry_text.h"
#include "tests/unit/shard/rig.h"

#define ALL_PARCELS UINT64_MAX

/* `rig->context`. */
struct rig_compactor {
	struct sieve_rules rules;
	struct sieve sieves[RIG_SHARDS];
	uint64_t parcels_allowed; /* Further requests wait. */
	struct fifo waiting;
	struct byte_buffer text;
	uint64_t next_sequence_id;
};

int compaction_rig_set_up(void **state);
int compaction_rig_tear_down(void **state);
#define COMPACTION_TEST(name) \
	cmocka_unit_test_setup_teardown(name, compaction_rig_set_up, compaction_rig_tear_down)

/* Everything below settles. */
void rig_allow_parcels(struct rig *rig, uint64_t count);

/* Through a producer of its own, and with every receipt. */
void rig_publish_text(struct rig *rig, const char *text, enum codec codec);

/* What the errand answers. */
struct compaction_report rig_compaction(struct rig *rig, enum errand_kind kind);

/* Starts a run, which has succeeded on return. */
void rig_compact(struct rig *rig);

/* These consumers read compacted, and have id 1 and no permits. A reader starts at an entry or -1.
 */
struct peer *rig_compacted_reader(struct rig *rig, int64_t start);
struct peer *rig_compacted_consumer(struct rig *rig, const char *subscription);

/* "id:entry id:entry", of all that those permits bring. Lent until the next call. */
const char *peer_read_text(struct rig *rig, struct peer *peer, uint32_t permits);

/* The same for all that a new reader gets. */
const char *rig_read_compacted(struct rig *rig, int64_t start);

struct last_message peer_last_message(struct rig *rig, struct peer *peer);

/* The logs fail and lose what was not synced. The partition is then unloaded. */
void rig_crash_storage(struct rig *rig);
void rig_unload_topic(struct rig *rig);

/* Outlasts the topic's retention, but not its idle time. Returns the first entry that is kept. */
uint64_t rig_expire_entries(struct rig *rig);
