/* The registry's insides: the queue of requests for one topic, and the steps that serve them. */
#pragma once

#include "control/policies/topic_quota.h"
#include "control/topics/registry.h"
#include "dataplane/base/fifo.h"
#include "dataplane/base/name_map.h"

struct turn {
	struct topic_request request;
	int32_t partition;
	topic_done_fn *done;
	void *context;
};

#define MAX_OBSERVERS 8

struct topic_deletion {
	struct fifo changes; /* Of metadata_entry, whose texts it owns. */
	unsigned observers_asked;
};

/* The requests for one base name. It exists while one is being served, which is the oldest. */
struct lane {
	struct topic_name base;
	struct name_node by_name;
	struct registry *registry;
	struct fifo turns;
	bool is_serving, may_go_on; /* So that a turn which ends at once does not recurse. */

	bool record_is_known;
	struct topic_record record; /* Its version is METADATA_ABSENT if there is no such topic. */

	uint32_t new_partitions;
	struct topic_claim room;
	struct ledger_claim claim;
	struct order_round round;
	struct topic_name unloaded;
	struct topic_deletion deletion;
};

struct registry {
	struct registry_config config;
	struct name_map lanes;
	struct topic_quota *quota;
	size_t turn_count;
	struct topic_observer observers[MAX_OBSERVERS];
	unsigned observer_count;
};

static inline struct turn *lane_turn(const struct lane *lane)
{
	return fifo_at(&lane->turns, 0);
}

/* Calls a hook of the first `count` observers. */
#define NOTIFY(lane, hook, event, count)                                               \
	do {                                                                           \
		const struct topic_observer *observers_ = (lane)->registry->observers; \
		for (unsigned i_ = 0; i_ < (count); i_++) {                            \
			if (observers_[i_].hook)                                       \
				observers_[i_].hook(observers_[i_].context, event);    \
		}                                                                      \
	} while (0)
#define NOTIFY_ALL(lane, hook, event) NOTIFY(lane, hook, event, (lane)->registry->observer_count)

/* registry.c. Each of the first three may free the lane. */
void lane_serve(struct lane *lane);
void lane_end_turn(struct lane *lane, enum topic_status status, const char *reason);
void lane_fail_turn(struct lane *lane, const char *cause);

/* After a commit, whatever came of it, the next decision is taken on what the store then has. */
void lane_forget_record(struct lane *lane);

/* Replaces the stored record of the same version. done() gets the lane as its context. */
void lane_write_record(struct lane *lane, const struct topic_record *record, completion_fn *done);

/* For new topics or partitions. After an error, decided() passes it to lane_refuse_room(). */
void lane_claim_room(struct lane *lane, uint32_t added, completion_fn *decided);
void lane_refuse_room(struct lane *lane, int err, const char *cause);

/* granted() gets the lane as its context. */
void lane_claim_ledgers(struct lane *lane, uint32_t partitions, completion_fn *granted);

/* lane_policies.c */
void lane_levels(const struct lane *lane, struct policy_levels *levels);
struct policies_in_force lane_policies(const struct lane *lane);

/* Each takes the turn to its end, on a topic that exists: the other lane_*.c. */
void lane_grow(struct lane *lane);
void lane_change_properties(struct lane *lane);
void lane_change_policy(struct lane *lane);
void lane_push_policies(struct lane *lane);
void lane_unload(struct lane *lane);
void lane_delete(struct lane *lane);
