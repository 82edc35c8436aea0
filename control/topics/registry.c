#include "control/topics/registry.h"

#include <errno.h>
#include <stdlib.h>

#include "dataplane/base/assert.h"
#include "dataplane/base/fifo.h"
#include "dataplane/base/heap.h"
#include "dataplane/base/logging.h"
#include "dataplane/base/name_map.h"

_Static_assert(PARTITIONS_LIMIT < LEDGER_ID_BLOCK, "a topic's ids come from one block");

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

	bool record_is_known;
	struct topic_record record; /* Its version is METADATA_ABSENT if there is no such topic. */

	uint32_t new_partitions;
	struct ledger_claim claim;
	struct order_round round;
	struct topic_deletion deletion;
};

struct registry {
	struct registry_config config;
	struct name_map lanes;
	size_t turn_count;
	struct topic_observer observers[MAX_OBSERVERS];
	unsigned observer_count;
};

static void serve(struct lane *lane);

static struct turn *current_turn(const struct lane *lane)
{
	return fifo_at(&lane->turns, 0);
}

static struct policies_in_force policies_of(const struct lane *lane)
{
	return policies_of_broker(lane->registry->config.settings);
}

static struct topic_event describe(const struct lane *lane,
				   const struct policies_in_force *policies)
{
	return (struct topic_event){ &lane->base, lane->record.partitions,
				     topic_record_ledger_id(&lane->record, 0), policies };
}

#define NOTIFY(lane, hook, event, count)                                     \
	for (const struct topic_observer *at_ = (lane)->registry->observers; \
	     at_ < (lane)->registry->observers + (count); at_++)             \
		if (at_->hook)                                               \
	at_->hook(at_->context, event)
#define NOTIFY_ALL(lane, hook, event) NOTIFY(lane, hook, event, (lane)->registry->observer_count)

static void answer_turn(struct lane *lane, struct topic_result result)
{
	struct turn turn = *current_turn(lane);

	fifo_pop(&lane->turns);
	lane->registry->turn_count--;
	turn.done(turn.context, &result);
}

static void end_turn(struct lane *lane, enum topic_status status, const char *reason)
{
	answer_turn(lane, (struct topic_result){ .status = status, .reason = reason });
	serve(lane);
}

static void fail_turn(struct lane *lane, const char *cause)
{
	LOG_ERROR("%s: %s", lane->base.full, cause);
	end_turn(lane, TOPIC_STORE_FAILED, "the metadata store failed; see the broker's log");
}

static void take_record(void *context, const struct metadata_result *found)
{
	struct lane *lane = context;
	struct failure failure;

	if (found->err) {
		fail_turn(lane, found->cause);
	} else if (found->count && topic_record_decode(found->entries, &lane->record, &failure)) {
		fail_turn(lane, failure.text);
	} else {
		lane->record_is_known = true;
		serve(lane);
	}
}

static void read_record(struct lane *lane)
{
	struct metadata_store *store = lane->registry->config.store;
	char key[RECORD_KEY_SIZE];

	topic_record_key(lane->base.full, key);
	store->ops->get(store, key, take_record, lane);
}

/* After a commit, whatever came of it, the next decision is taken on what the store then has. */
static void forget_record(struct lane *lane)
{
	topic_record_clear(&lane->record);
	lane->record_is_known = false;
}

static void finish_creation(void *context, int err, const char *cause)
{
	struct lane *lane = context;
	struct policies_in_force policies = policies_of(lane);
	struct topic_event event = { &lane->base, lane->new_partitions, lane->claim.first,
				     &policies };

	forget_record(lane);
	if (err) {
		NOTIFY_ALL(lane, in_doubt, &event);
		fail_turn(lane, cause);
		return;
	}
	NOTIFY_ALL(lane, created, &event);
	if (current_turn(lane)->request.verb == TOPIC_CREATE)
		end_turn(lane, TOPIC_OK, NULL);
	else
		serve(lane); /* The request that caused it now finds the topic. */
}

static void write_new_record(void *context, int err, const char *cause)
{
	struct lane *lane = context;
	struct metadata_store *store = lane->registry->config.store;

	if (err) {
		fail_turn(lane, cause);
		return;
	}

	struct range ledgers = { lane->claim.first, lane->claim.first + lane->claim.count };
	struct topic_record record = { .partitions = lane->new_partitions,
				       .ledgers = &ledgers,
				       .range_count = 1 };
	char key[RECORD_KEY_SIZE], *value = topic_record_encode(&record);

	topic_record_key(lane->base.full, key);
	store->ops->commit(store, &(struct metadata_entry){ key, value, METADATA_ABSENT }, 1,
			   finish_creation, lane);
	free(value);
}

static void claim_ledgers(struct lane *lane, uint32_t partitions, completion_fn *granted)
{
	lane->new_partitions = partitions;
	lane->claim = (struct ledger_claim){ .count = MAX(partitions, 1),
					     .granted = granted,
					     .context = lane };
	ledger_ids_claim(lane->registry->config.ledger_ids, &lane->claim);
}

static void finish_deletion(void *context, int err, const char *cause)
{
	struct lane *lane = context;
	struct fifo *changes = &lane->deletion.changes;
	struct policies_in_force policies = policies_of(lane);
	struct topic_event event = describe(lane, &policies);

	for (; changes->count; fifo_pop(changes)) {
		struct metadata_entry *change = fifo_at(changes, 0);

		free((void *)change->key);
		free((void *)change->value);
	}
	fifo_clear(changes);
	forget_record(lane);
	if (err) {
		NOTIFY(lane, kept, &event, lane->deletion.observers_asked);
		NOTIFY_ALL(lane, in_doubt, &event);
		fail_turn(lane, cause);
		return;
	}
	LOG_INFO("deleted %s", lane->base.full);
	NOTIFY_ALL(lane, deleted, &event);
	reaper_wake(lane->registry->config.reaper);
	end_turn(lane, TOPIC_OK, NULL);
}

void topic_deletion_add(struct topic_deletion *deletion, const struct metadata_entry *change)
{
	*(struct metadata_entry *)fifo_push(&deletion->changes) =
		(struct metadata_entry){ heap_string(change->key),
					 change->value ? heap_string(change->value) : NULL,
					 change->version };
}

static void remove_record(struct lane *lane)
{
	struct metadata_store *store = lane->registry->config.store;
	struct topic_deletion *deletion = &lane->deletion;
	char key[RECORD_KEY_SIZE];

	topic_record_key(lane->base.full, key);
	topic_deletion_add(deletion, &(struct metadata_entry){ key, NULL, lane->record.version });

	/* A non-persistent topic has no logs to drop. */
	if (lane->base.persistent) {
		char *tombstone = topic_record_bury(&lane->record, key);

		topic_deletion_add(deletion,
				   &(struct metadata_entry){ key, tombstone, METADATA_ABSENT });
		free(tombstone);
	}
	/* Nothing has been popped, so the changes lie in a row. */
	store->ops->commit(store, fifo_at(&deletion->changes, 0), deletion->changes.count,
			   finish_deletion, lane);
}

void topic_deletion_proceed(struct topic_deletion *deletion, const char *cause)
{
	struct lane *lane = CONTAINER_OF(deletion, struct lane, deletion);
	const struct registry *registry = lane->registry;

	if (cause) {
		finish_deletion(lane, -EIO, cause);
		return;
	}
	while (deletion->observers_asked < registry->observer_count) {
		const struct topic_observer *next =
			&registry->observers[deletion->observers_asked++];

		if (next->deleting) {
			struct policies_in_force policies = policies_of(lane);
			struct topic_event event = describe(lane, &policies);

			next->deleting(next->context, &event, deletion);
			return;
		}
	}
	remove_record(lane);
}

static void finish_emptying(void *context, int err, const char *cause)
{
	struct lane *lane = context;

	forget_record(lane);
	if (err) {
		fail_turn(lane, cause);
		return;
	}
	LOG_INFO("deleted the partitions of %s", lane->base.full);
	reaper_wake(lane->registry->config.reaper);
	end_turn(lane, TOPIC_OK, NULL);
}

static void replace_logs(void *context, int err, const char *cause)
{
	struct lane *lane = context;
	struct metadata_store *store = lane->registry->config.store;

	if (err) {
		fail_turn(lane, cause);
		return;
	}

	struct range ledgers = { lane->claim.first, lane->claim.first + lane->claim.count };
	struct topic_record renewed = lane->record;
	char key[RECORD_KEY_SIZE], tombstone_key[RECORD_KEY_SIZE];

	renewed.ledgers = &ledgers;
	renewed.range_count = 1;

	char *value = topic_record_encode(&renewed);
	char *tombstone = topic_record_bury(&lane->record, tombstone_key);
	struct metadata_entry changes[] = { { key, value, lane->record.version },
					    { tombstone_key, tombstone, METADATA_ABSENT } };

	topic_record_key(lane->base.full, key);
	store->ops->commit(store, changes, lane->base.persistent ? 2 : 1, finish_emptying, lane);
	free(value);
	free(tombstone);
}

static void continue_deletion(struct order_round *round)
{
	struct lane *lane = CONTAINER_OF(round, struct lane, round);
	struct turn turn = *current_turn(lane);

	if (round->in_use) {
		end_turn(lane, TOPIC_IN_USE,
			 "the topic has producers or consumers; close them, or use force");
	} else if (round->type == MAIL_CHECK_UNUSED) {
		round->type = MAIL_UNLOAD_TOPIC;
		shard_orders_give(lane->registry->config.orders, round);
	} else if (turn.request.confirm &&
		   !turn.request.confirm(turn.context, lane->record.partitions)) {
		end_turn(lane, TOPIC_IN_USE, "the topic has been used again");
	} else if (turn.request.keeps_count) {
		claim_ledgers(lane, lane->record.partitions, replace_logs);
	} else {
		lane->deletion =
			(struct topic_deletion){ .changes = FIFO_OF(struct metadata_entry) };
		topic_deletion_proceed(&lane->deletion, NULL);
	}
}

/* Resolves wait behind this turn, so a partition that it has unloaded stays unloaded. */
static void start_deletion(struct lane *lane, bool force)
{
	lane->round = (struct order_round){ .type = force ? MAIL_UNLOAD_TOPIC : MAIL_CHECK_UNUSED,
					    .force = force,
					    .topic = &lane->base,
					    .partitions = lane->record.partitions,
					    .done = continue_deletion };
	shard_orders_give(lane->registry->config.orders, &lane->round);
}

static void close_lane(struct lane *lane)
{
	name_map_remove(&lane->registry->lanes, &lane->by_name);
	topic_record_clear(&lane->record);
	fifo_clear(&lane->turns);
	free(lane);
}

static void note_resolved(struct lane *lane, const struct topic_result *result)
{
	int32_t partition = current_turn(lane)->partition;
	struct topic_event event = { &lane->base, lane->record.partitions, result->ledger_id,
				     result->policies };
	struct topic_name name;

	if (partition >= 0) {
		topic_name_of_partition(&name, &lane->base, partition);
		event.name = &name;
	}
	NOTIFY_ALL(lane, resolved, &event);
}

/* Answers turns until one has to wait for something, whose callback comes back here. */
static void serve(struct lane *lane)
{
	while (lane->turns.count) {
		const struct turn *turn = current_turn(lane);

		if (!lane->record_is_known) {
			read_record(lane);
			return;
		}

		struct policies_in_force policies = policies_of(lane);
		struct topic_decision decision = topic_decide(
			&policies.auto_creation, &turn->request, &lane->base, turn->partition,
			lane->record.version == METADATA_ABSENT ? NULL : &lane->record);

		switch (decision.action) {
		case DECIDE_ANSWER:
			decision.result.policies = &policies;
			if (turn->request.verb == TOPIC_RESOLVE && !decision.result.status)
				note_resolved(lane, &decision.result);
			answer_turn(lane, decision.result);
			break;
		case DECIDE_CREATE:
			claim_ledgers(lane, decision.result.partitions, write_new_record);
			return;
		case DECIDE_DELETE:
			start_deletion(lane, turn->request.force);
			return;
		}
	}
	close_lane(lane);
}

/* NULL at a bound. */
static struct lane *lane_with_room(struct registry *registry, const struct topic_name *name)
{
	struct name_node *found = name_map_find(&registry->lanes, name->full, name->base_len);
	struct lane *lane;

	if (registry->turn_count == REGISTRY_MAX_WAITING)
		return NULL;
	if (found) {
		lane = CONTAINER_OF(found, struct lane, by_name);
		return lane->turns.count < REGISTRY_MAX_WAITING_PER_TOPIC ? lane : NULL;
	}
	if (registry->lanes.count == REGISTRY_MAX_BUSY_TOPICS)
		return NULL;

	lane = HEAP_NEW(struct lane);
	lane->base = *name;
	lane->base.partition = -1;
	lane->base.len = name->base_len;
	lane->base.full[name->base_len] = '\0';
	lane->registry = registry;
	lane->turns = FIFO_OF(struct turn);
	name_map_add(&registry->lanes, &lane->by_name, lane->base.full);
	read_record(lane);
	return lane;
}

void registry_submit(struct registry *registry, const struct topic_name *name,
		     const struct topic_request *request, topic_done_fn *done, void *context)
{
	if (!bundle_map_find(bundle_directory_peek(registry->config.bundles), name)) {
		done(context, &(struct topic_result){ .status = TOPIC_NOT_FOUND,
						      .reason = "the namespace does not exist" });
		return;
	}

	struct lane *lane = lane_with_room(registry, name);
	if (!lane) {
		done(context,
		     &(struct topic_result){ .status = TOPIC_OVERLOADED,
					     .reason = "too many topic requests are waiting" });
		return;
	}
	*(struct turn *)fifo_push(&lane->turns) =
		(struct turn){ *request, name->partition, done, context };
	registry->turn_count++;
}

struct registry *registry_create(const struct registry_config *config)
{
	struct registry *registry = HEAP_NEW(struct registry);

	registry->config = *config;
	return registry;
}

void registry_observe(struct registry *registry, const struct topic_observer *observer)
{
	ASSERT(registry->observer_count < MAX_OBSERVERS);
	registry->observers[registry->observer_count++] = *observer;
}

bool registry_is_idle(const struct registry *registry)
{
	return !registry->lanes.count;
}

void registry_destroy(struct registry *registry)
{
	ASSERT(registry_is_idle(registry));
	name_map_clear(&registry->lanes);
	free(registry);
}
