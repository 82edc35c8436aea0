/*
 * Random histories of joins, leaves, acknowledgments, returns, seeks, unloads and crashes, with the
 * shards stepped in any order. The model knows only what the clients have sent and received.
 */
#include <stdio.h>
#include <stdlib.h>

#include "dataplane/base/heap.h"
#include "tests/unit/shard/consuming.h"

#define ENTRIES 600
#define MEMBERS 6
#define HISTORIES 40
#define CHUNKS 3
#define LARGEST_BATCH 4

enum style {
	STYLE_EXCLUSIVE,
	STYLE_FAILOVER,
	STYLE_SHARED,
	STYLE_AUTO_SPLIT,
	STYLE_STICKY,
};

struct planned {
	unsigned key;
	int32_t batch_size;
	int32_t chunk_id; /* -1: it is no chunk. */
	uint64_t delay_ms, due_ms;

	uint64_t handled; /* The members acknowledged since the last seek, confirmed or not. */
	uint64_t confirmed_at[LARGEST_BATCH]; /* By member. 0 until an acknowledgment's receipt. */
	uint32_t most_returns;
	bool was_returned; /* By id, which lets later ones overtake it. */
};

struct member {
	struct peer *peer;
	enum {
		AWAY,
		JOINING,
		JOINED
	} state;
	bool stalls, stands_by;
	uint64_t joined_at, epoch;
	uint32_t owed_permits;
	int64_t permits;         /* Never fewer than the broker has. */
	uint64_t holds[ENTRIES]; /* The members that it has yet to acknowledge. */
};

struct model {
	struct rig *rig;
	enum style style;
	uint64_t random, events;
	struct planned entries[ENTRIES];
	struct member members[MEMBERS];
	struct peer *producer;
	bool producer_is_open;
	bool returns_everything; /* At times. That leaves the redelivery counts uncertain. */
	bool wants_receipts;
	uint64_t sent, receipted;
};

static uint64_t roll(struct model *model, uint64_t bound)
{
	return random_below(&model->random, bound);
}

static bool is_shared(const struct model *model)
{
	return model->style >= STYLE_SHARED;
}

static uint64_t all_members(const struct planned *entry)
{
	return (UINT64_C(1) << MAX(entry->batch_size, 1)) - 1;
}

static void plan_entries(struct model *model)
{
	uint64_t keys = 1 + roll(model, 40), delayed_percent = roll(model, 2) * roll(model, 60);
	uint64_t chunked_percent = roll(model, 2) * (1 + roll(model, 9)) * 10;

	for (unsigned id = 0; id < ENTRIES;) {
		struct planned entry = { .key = (unsigned)roll(model, keys), .chunk_id = -1 };

		if (roll(model, 100) < delayed_percent)
			entry.delay_ms = 1 + roll(model, 8) * 1000;
		if (id + CHUNKS <= ENTRIES && roll(model, 100) < chunked_percent) {
			for (entry.chunk_id = 0; entry.chunk_id < CHUNKS; entry.chunk_id++)
				model->entries[id++] = entry;
		} else {
			entry.batch_size =
				(int32_t)(roll(model, 2) * roll(model, LARGEST_BATCH + 1));
			model->entries[id++] = entry;
		}
	}
}

static void produce(struct model *model)
{
	if (!model->producer_is_open || model->sent == ENTRIES)
		return;

	struct planned *entry = &model->entries[model->sent];
	Pb__Metadata metadata = plain_metadata();
	char key[16], uuid[24];

	snprintf(key, sizeof(key), "key-%u", entry->key);
	metadata.partition_key = key;
	metadata.publish_time = model->sent;
	if (entry->delay_ms) {
		entry->due_ms = entry->chunk_id > 0 ? entry[-1].due_ms
						    : rig_wall_ms(model->rig) + entry->delay_ms;
		PB_SET(&metadata, deliver_at_time, (int64_t)entry->due_ms);
	}
	if (entry->chunk_id >= 0) {
		snprintf(uuid, sizeof(uuid), "%d", (int)model->sent - entry->chunk_id);
		metadata.uuid = uuid;
		PB_SET(&metadata, num_chunks_from_msg, CHUNKS);
		PB_SET(&metadata, chunk_id, entry->chunk_id);
	}
	peer_send(model->producer, 1,
		  (struct test_message){ .sequence_id = model->sent++,
					 .batch_size = entry->batch_size,
					 .metadata = &metadata });
}

static void read_producer(struct model *model)
{
	for (const Pb__Command *command; (command = peer_next(model->rig, model->producer));) {
		if (command->type == COMMAND_SEND_RECEIPT) {
			/* Through it all, each send is stored once and in order. */
			assert_int_equal(command->send_receipt->sequence_id, model->receipted);
			assert_int_equal(command->send_receipt->message_id->entry_id,
					 model->receipted++);
		} else if (command->type == COMMAND_PRODUCER_SUCCESS) {
			model->producer_is_open = true;
		} else {
			model->producer_is_open = false;
			model->sent = model->receipted;
			peer_open_producer(model->producer, 1, TOPIC, "p");
		}
	}
}

static bool is_handled(const struct planned *entry)
{
	return entry->handled == all_members(entry);
}

static void check_order(const struct model *model, const struct member *self, uint64_t id)
{
	const struct planned *entry = &model->entries[id];

	if (entry->chunk_id > 0 && is_shared(model))
		assert_true(self->holds[id - 1]);
	if (model->style == STYLE_SHARED || (is_shared(model) && entry->delay_ms))
		return;
	for (uint64_t before = 0; before < id; before++) {
		const struct planned *earlier = &model->entries[before];

		if (is_shared(model) &&
		    (earlier->key != entry->key || earlier->delay_ms || earlier->was_returned))
			continue;
		if (!is_handled(earlier) && !self->holds[before])
			fail_msg("entry %d came before %d", (int)id, (int)before);
	}
}

static void check_sole_holder(const struct model *model, const struct member *self, uint64_t id)
{
	for (const struct member *other = model->members; other < model->members + MEMBERS;
	     other++) {
		assert_false(other->holds[id]);
		if (other == self || model->style == STYLE_SHARED)
			continue;
		for (uint64_t held = 0; held < ENTRIES; held++)
			if (other->holds[held] &&
			    model->entries[held].key == model->entries[id].key)
				fail_msg("entry %d went out while another holds %d", (int)id,
					 (int)held);
	}
}

static uint64_t count_held(const struct member *member)
{
	uint64_t count = 0;

	for (uint64_t id = 0; id < ENTRIES; id++)
		count += (uint64_t)__builtin_popcountll(member->holds[id]);
	return count;
}

/* Before `self` takes another entry. Clients never hold more than the broker thinks. */
static void check_limits(const struct model *model, const struct member *self)
{
	const struct topic_policy *policy = &model->rig->policy;
	uint64_t held = 0;

	if (policy->max_unacked_per_consumer)
		assert_true(count_held(self) < policy->max_unacked_per_consumer);
	if (!policy->max_unacked_per_subscription)
		return;
	for (unsigned i = 0; i < MEMBERS; i++)
		held += count_held(&model->members[i]);
	/* Entries that went after this one may have arrived before it. */
	assert_true(held < policy->max_unacked_per_subscription + LARGEST_BATCH);
}

static void confirm(struct planned *entry, uint64_t members, uint64_t event)
{
	for (unsigned i = 0; i < LARGEST_BATCH; i++)
		if (members >> i & 1)
			entry->confirmed_at[i] = event;
}

static void receive(struct model *model, struct member *self, const Pb__Message *message)
{
	uint64_t id = message->message_id->entry_id;
	struct planned *entry = &model->entries[id];
	uint64_t members = message->n_ack_set ? (uint64_t)message->ack_set[0] : all_members(entry);

	assert_true(self->permits > 0);
	assert_false(self->stands_by);
	assert_true(message->redelivery_count <= (is_shared(model) ? entry->most_returns : 0));
	self->permits -= __builtin_popcountll(members);
	self->owed_permits += (uint32_t)__builtin_popcountll(members);
	if (message->consumer_epoch < self->epoch)
		return;

	assert_int_equal((members | entry->handled), all_members(entry));
	/* One that joined earlier may have had it on the way. */
	for (unsigned i = 0; i < LARGEST_BATCH; i++)
		if (members >> i & 1 && entry->confirmed_at[i])
			assert_true(entry->confirmed_at[i] > self->joined_at);
	if (is_shared(model)) {
		assert_true(rig_wall_ms(model->rig) >= entry->due_ms);
		check_sole_holder(model, self, id);
		check_limits(model, self);
	}
	check_order(model, self, id);
	self->holds[id] = members;
	entry->was_returned = false;
}

static void go_away(struct member *self)
{
	self->state = AWAY;
	memset(self->holds, 0, sizeof(self->holds));
}

/* An acknowledgment's request id is its entry's, plus ENTRIES times the set of its members. */
static void read_member(struct model *model, struct member *self)
{
	for (const Pb__Command *command;
	     self->peer && (command = peer_next(model->rig, self->peer));) {
		const Pb__AckResponse *response = command->ack_response;
		Pb__Empty pong = PB__EMPTY__INIT;

		if (command->type == COMMAND_MESSAGE)
			receive(model, self, command->message);
		else if (response && !response->has_error)
			confirm(&model->entries[response->request_id % ENTRIES],
				response->request_id / ENTRIES, ++model->events);
		else if (command->type == COMMAND_ACTIVE_CONSUMER_CHANGE)
			self->stands_by = !command->active_consumer_change->is_active;
		else if (command->type == COMMAND_CLOSE_CONSUMER || command->type == COMMAND_ERROR)
			go_away(self);
		else if (command->type == COMMAND_SUCCESS && self->state == JOINING)
			self->state = JOINED;
		else if (command->type == COMMAND_PING)
			PEER_REQUEST(self->peer, COMMAND_PONG, pong, &pong);
	}
}

static void read_all(struct model *model)
{
	read_producer(model);
	for (unsigned i = 0; i < MEMBERS; i++)
		read_member(model, &model->members[i]);
}

static void settle(struct model *model)
{
	model->rig->disk.holds_syncs = false;
	rig_settle(model->rig);
	read_all(model);
}

static void leave(struct member *self)
{
	if (self->peer)
		self->peer->hung_up = true;
	self->peer = NULL;
	go_away(self);
}

static void join(struct model *model, struct member *self)
{
	static const enum subscription_type types[] = { SUBSCRIPTION_EXCLUSIVE,
							SUBSCRIPTION_FAILOVER, SUBSCRIPTION_SHARED,
							SUBSCRIPTION_KEY_SHARED,
							SUBSCRIPTION_KEY_SHARED };
	int32_t index = (int32_t)(self - model->members);
	Pb__Subscribe request = named_request(&"aabcde"[roll(model, 6)], types[model->style]);
	Pb__KeySharedMeta meta = PB__KEY_SHARED_META__INIT;
	Pb__HashRange range = PB__HASH_RANGE__INIT, *ranges = &range;

	if (model->style == STYLE_STICKY) {
		range.start = index * 65536 / MEMBERS;
		range.end = (index + 1) * 65536 / MEMBERS - 1;
		meta.mode = 1;
		meta.n_hash_ranges = 1;
		meta.hash_ranges = &ranges;
		request.key_shared = &meta;
	}
	PB_SET(&request, priority_level, (int32_t)roll(model, 2));
	PB_SET(&request, consumer_epoch, self->epoch);
	leave(self);
	self->peer = rig_request_consumer(model->rig, (unsigned)roll(model, RIG_SHARDS), &request);
	self->peer->max_piece = 1 + roll(model, 200);
	self->state = JOINING;
	self->joined_at = ++model->events;
	self->owed_permits = 1 + (uint32_t)roll(model, roll(model, 4) ? 30 : 1000);
	self->permits = 0;
	self->stalls = !roll(model, 4);
	self->stands_by = model->style == STYLE_FAILOVER;
}

/* A whole message's entries, which is how clients acknowledge and return chunks. */
struct id_list {
	Pb__MessageId ids[CHUNKS], *pointers[CHUNKS];
	size_t count;
};

static void release_message(struct model *model, struct member *self, uint64_t last,
			    struct id_list *list)
{
	list->count = model->entries[last].chunk_id >= 0 ? CHUNKS : 1;
	for (size_t i = 0; i < list->count; i++) {
		list->ids[i] = id_of_entry(last - i);
		list->pointers[i] = &list->ids[i];
		self->holds[last - i] = 0;
	}
}

static void acknowledge(struct model *model, struct member *self, uint64_t id, bool only_a_member)
{
	struct planned *entry = &model->entries[id];
	int64_t left = (int64_t)(self->holds[id] & (self->holds[id] - 1));
	Pb__Ack ack = PB__ACK__INIT;
	struct id_list list;

	only_a_member &= left != 0;

	uint64_t members = self->holds[id] & ~(only_a_member ? (uint64_t)left : 0);
	entry->handled |= members;
	release_message(model, self, id, &list);
	for (size_t i = 1; i < list.count; i++)
		entry[-(ptrdiff_t)i].handled = 1;
	if (only_a_member) {
		self->holds[id] = (uint64_t)left;
		list.ids->ack_set = &left;
		list.ids->n_ack_set = 1;
	}
	ack.consumer_id = 1;
	ack.message_ids = list.pointers;
	ack.n_message_ids = list.count;
	ack.has_request_id = model->wants_receipts;
	ack.request_id = id + ENTRIES * members;
	PEER_REQUEST(self->peer, COMMAND_ACK, ack, &ack);
}

static void acknowledge_through(struct model *model, struct member *self, uint64_t id)
{
	Pb__MessageId message_id = id_of_entry(id), *ids = &message_id;
	Pb__Ack ack = PB__ACK__INIT;

	for (uint64_t earlier = 0; earlier <= id; earlier++) {
		model->entries[earlier].handled = all_members(&model->entries[earlier]);
		self->holds[earlier] = 0;
	}
	ack.consumer_id = 1;
	ack.ack_type = 1;
	ack.message_ids = &ids;
	ack.n_message_ids = 1;
	PEER_REQUEST(self->peer, COMMAND_ACK, ack, &ack);
}

/* With NO_ID it returns everything, and then ignores what was on the way, as Java's client does. */
#define NO_ID UINT64_MAX
static void give_back(struct model *model, struct member *self, uint64_t id)
{
	Pb__Redeliver request = PB__REDELIVER__INIT;
	struct id_list list = { .count = 0 };

	if (id == NO_ID) {
		memset(self->holds, 0, sizeof(self->holds));
		PB_SET(&request, consumer_epoch, ++self->epoch);
		for (uint64_t any = 0; any < ENTRIES; any++)
			model->entries[any].most_returns++;
	} else {
		release_message(model, self, id, &list);
	}
	for (size_t i = 0; i < list.count; i++) {
		model->entries[id - i].was_returned = true;
		model->entries[id - i].most_returns++;
	}
	request.consumer_id = 1;
	request.message_ids = list.pointers;
	request.n_message_ids = list.count;
	PEER_REQUEST(self->peer, COMMAND_REDELIVER, redeliver, &request);
}

static bool holds_whole_message(const struct model *model, const struct member *self, uint64_t id)
{
	int32_t chunk_id = model->entries[id].chunk_id;

	return self->holds[id] && (chunk_id < 0 || chunk_id == CHUNKS - 1);
}

static void grant_permits(struct member *self)
{
	peer_flow(self->peer, 1, self->owed_permits);
	self->permits += self->owed_permits;
	self->owed_permits = 0;
}

static void work(struct model *model, struct member *self)
{
	uint64_t id = roll(model, 2) * roll(model, ENTRIES), choice = roll(model, 100);

	if (self->state != JOINED || (self->stalls && roll(model, 50)))
		return;
	while (id < ENTRIES && !holds_whole_message(model, self, id))
		id++;
	if (choice < 25 || id == ENTRIES)
		grant_permits(self);
	else if (choice < 27 && model->returns_everything)
		give_back(model, self, NO_ID);
	else if (choice < 37 && is_shared(model))
		give_back(model, self, id);
	else if (choice < 30)
		acknowledge_through(model, self, id);
	else
		acknowledge(model, self, id, choice < 60);
}

static bool anyone_is_joining(const struct model *model)
{
	for (unsigned i = 0; i < MEMBERS; i++)
		if (model->members[i].state == JOINING)
			return true;
	return false;
}

/* So that the model can tell what came before an eviction of everyone from what came after. */
static void finish_joins(struct model *model)
{
	while (anyone_is_joining(model))
		settle(model);
}

static void seek(struct model *model, struct member *self)
{
	uint64_t target = roll(model, model->receipted + 1);

	finish_joins(model);
	if (self->state != JOINED)
		return;
	if (target < ENTRIES)
		target -= (uint64_t)MAX(model->entries[target].chunk_id, 0);
	if (roll(model, 2))
		peer_seek_to_id(self->peer, id_of_entry(target));
	else
		peer_seek_to_time(self->peer, target);
	settle(model);
	for (unsigned i = 0; i < MEMBERS; i++)
		assert_int_equal(model->members[i].state, AWAY);
	for (uint64_t id = 0; id < ENTRIES; id++) {
		struct planned *entry = &model->entries[id];

		entry->handled = id < target ? all_members(entry) : 0;
		confirm(entry, all_members(entry), id < target);
		entry->most_returns = 0;
		entry->was_returned = false;
	}
	model->events++;
}

static void restart(struct model *model)
{
	finish_joins(model);
	if (roll(model, 2))
		rig_crash(model->rig);
	else
		rig_unload(model->rig);
	settle(model);
}

static void act_at_random(struct model *model)
{
	struct member *member = &model->members[roll(model, MEMBERS)];
	uint64_t choice = roll(model, 10000);
	struct rig *rig = model->rig;

	if (choice < 4)
		restart(model);
	else if (choice < 7)
		seek(model, member);
	else if (choice < 25)
		leave(member);
	else if (choice < 35 || (choice < 150 && member->state == AWAY))
		join(model, member);
	else if (choice < 250)
		rig->now_us += roll(model, 300) * MILLISECOND_US;
	else if (choice < 450)
		rig->disk.holds_syncs = !roll(model, 3);
	else if (choice < 1200)
		produce(model);
	else if (choice < 5000)
		work(model, member);
	else
		rig_step(rig, (unsigned)roll(model, RIG_SHARDS + 1));
	read_all(model);
}

/* Returns whether it had anything to do. */
static bool work_dutifully(struct model *model, struct member *self)
{
	bool worked = self->owed_permits;

	for (uint64_t id = 0; id < ENTRIES; id++)
		if (holds_whole_message(model, self, id))
			acknowledge(model, self, id, false);
	if (worked)
		grant_permits(self);
	return worked;
}

/* Nobody joins who need not, since a join could shake loose what was stuck. */
static void drain(struct model *model)
{
	struct member *present = NULL;

	finish_joins(model);
	for (unsigned i = 0; i < MEMBERS; i++)
		if (model->members[i].state == JOINED)
			present = &model->members[i];
	settle(model);
	for (unsigned i = 0; i < MEMBERS; i++)
		if (model->members[i].state == AWAY && (!present || model->style == STYLE_STICKY))
			join(model, present = &model->members[i]);
	finish_joins(model);

	for (unsigned quiet = 0; quiet < 12; quiet++) {
		for (unsigned i = 0; i < MEMBERS; i++)
			if (model->members[i].state == JOINED &&
			    work_dutifully(model, &model->members[i]))
				quiet = 0;
		model->rig->now_us += quiet ? SECOND_US : 0;
		/* A sync wakes dispatch, which would hide that an acknowledgment has failed to. */
		model->rig->disk.holds_syncs = !model->wants_receipts;
		rig_settle(model->rig);
		read_all(model);
	}
	model->rig->disk.holds_syncs = false;
	for (unsigned id = 0; id < ENTRIES; id++)
		if (!is_handled(&model->entries[id]))
			fail_msg("entry %u was never delivered", id);
	assert_non_null(present);
	assert_int_equal(ask_for_stats(model->rig, present->peer)->backlog, 0);
}

/* So small that lines overflow and delays are forgotten all the time. */
static void shrink_bounds(struct shard_config *config)
{
	config->topics.max_parked_entries = 32;
	config->topics.max_delayed_entries = 16;
}

static void run_histories(enum style style)
{
	const char *wanted = getenv("HISTORIES");
	uint64_t seeds = test_seed() + style;

	for (long left = wanted ? strtol(wanted, NULL, 10) : HISTORIES; left > 0; left--) {
		struct model *model = HEAP_NEW(struct model);

		model->style = style;
		model->random = random_next(&seeds);
		rig_set_up_with((void **)&model->rig, left % 4 ? shrink_bounds : NULL);
		model->rig->disk.miss_state = roll(model, 2) * (model->random | 1);
		model->rig->policy.max_unacked_per_consumer = 20 * (uint32_t)roll(model, 4);
		model->rig->policy.max_unacked_per_subscription = 60 * (uint32_t)roll(model, 4);
		model->wants_receipts = roll(model, 3);
		model->returns_everything = roll(model, 4);
		plan_entries(model);
		model->producer = rig_connect(model->rig, (unsigned)roll(model, RIG_SHARDS));
		peer_open_producer(model->producer, 1, TOPIC, "p");
		while (model->receipted < ENTRIES)
			act_at_random(model);
		drain(model);
		rig_tear_down((void **)&model->rig);
		free(model);
	}
}

#define HISTORIES_TEST(name, style)    \
	static void name(void **state) \
	{                              \
		(void)state;           \
		run_histories(style);  \
	}

HISTORIES_TEST(exclusive_loses_nothing_and_keeps_order, STYLE_EXCLUSIVE)
HISTORIES_TEST(failover_loses_nothing_and_keeps_order, STYLE_FAILOVER)
HISTORIES_TEST(shared_loses_nothing_and_keeps_chunks_together, STYLE_SHARED)
HISTORIES_TEST(auto_split_loses_nothing_and_keeps_key_order, STYLE_AUTO_SPLIT)
HISTORIES_TEST(sticky_loses_nothing_and_keeps_key_order, STYLE_STICKY)

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(exclusive_loses_nothing_and_keeps_order),
		cmocka_unit_test(failover_loses_nothing_and_keeps_order),
		cmocka_unit_test(shared_loses_nothing_and_keeps_chunks_together),
		cmocka_unit_test(auto_split_loses_nothing_and_keeps_key_order),
		cmocka_unit_test(sticky_loses_nothing_and_keeps_key_order),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
