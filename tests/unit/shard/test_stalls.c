/* Consumers that stop reading: what they may cost together, and what becomes of the others. */
#include <stdio.h>

#include "dataplane/client/send_budget.h"
#include "tests/unit/shard/rig.h"

#define BUDGET (16 * MIB)
/* What is on the rings when the budget is spent, and what is written between two reviews. */
#define OVERSHOOT (4 * MIB)
#define MOST_CONSUMERS 2000

static struct peer *consumers[MOST_CONSUMERS];

static void set_budget(struct shard_config *config)
{
	config->clients.send_buffer_bytes = BUDGET;
	config->clients.max_connections = 2 * MOST_CONSUMERS;
}

static int set_up(void **state)
{
	return rig_set_up_with(state, set_budget);
}

static size_t unsent_on(const struct rig *rig, unsigned shard)
{
	return transport_unsent_bytes(&rig->transports[shard].transport);
}

static void settle_within_budget(struct rig *rig)
{
	for (bool worked = true; worked;) {
		worked = rig_step(rig, RIG_SHARDS);
		for (unsigned shard = 0; shard < RIG_SHARDS; shard++) {
			worked |= rig_step(rig, shard);
			assert_in_range(unsent_on(rig, shard), 0, BUDGET + OVERSHOOT);
		}
	}
}

static struct peer *subscribe(struct rig *rig, unsigned shard, const char *topic, unsigned number)
{
	struct peer *peer = rig_connect(rig, shard);
	char name[16];

	snprintf(name, sizeof(name), "s%u", number);
	peer_subscribe(peer, 1, topic, name, SUBSCRIPTION_EXCLUSIVE);
	return peer;
}

static void subscribe_many(struct rig *rig, unsigned shard, const char *topic, unsigned count)
{
	for (unsigned i = 0; i < count; i++)
		consumers[i] = subscribe(rig, shard, topic, i);
	rig_settle(rig);
	for (unsigned i = 0; i < count; i++) {
		assert_int_equal(peer_next(rig, consumers[i])->type, COMMAND_SUCCESS);
		peer_flow(consumers[i], 1, 100000);
	}
	rig_settle(rig);
}

static struct peer *subscribe_healthy(struct rig *rig, unsigned shard)
{
	struct peer *peer = subscribe(rig, shard, TOPIC, MOST_CONSUMERS);

	peer_expect(rig, peer, COMMAND_SUCCESS);
	peer_flow(peer, 1, 100000);
	return peer;
}

static struct peer *publish(struct rig *rig, const char *topic, unsigned count, size_t payload_len)
{
	struct peer *producer = rig_producer(rig, rig_owner(rig, topic), topic);

	for (unsigned i = 0; i < count; i++)
		peer_send(producer, 1,
			  (struct test_message){ .sequence_id = i, .payload_len = payload_len });
	settle_within_budget(rig);
	return producer;
}

/* Reads what has been written, which must go on from entry `*next`. */
static void read_in_order(struct rig *rig, struct peer *peer, unsigned *next)
{
	Pb__Empty pong = PB__EMPTY__INIT;

	for (const Pb__Command *command; (command = peer_next(rig, peer));)
		if (command->type == COMMAND_PING)
			PEER_REQUEST(peer, COMMAND_PONG, pong, &pong);
		else
			assert_int_equal(command->message->message_id->entry_id, (*next)++);
}

/* Returns how many times the reader had to wait for more. The clock stands still. */
static unsigned read_all_now(struct rig *rig, struct peer *peer, unsigned *next)
{
	unsigned waits = 0;

	for (settle_within_budget(rig); stream_backlog(&peer->stream); settle_within_budget(rig)) {
		read_in_order(rig, peer, next);
		waits++;
	}
	return waits;
}

static void pass_a_sweep(struct rig *rig)
{
	rig->now_us += STALL_US;
	settle_within_budget(rig);
}

static void stall_beside_a_healthy_one(struct rig *rig, unsigned shard)
{
	const unsigned stalled = 24, entries = 1000;
	struct peer *healthy = subscribe_healthy(rig, shard);
	unsigned next = 0;

	subscribe_many(rig, shard, TOPIC, stalled);
	publish(rig, TOPIC, entries, 20000);
	/* Held to the stalled ones' mark, it would wait hundreds of times. */
	assert_in_range(read_all_now(rig, healthy, &next), 1, 16);
	assert_int_equal(next, entries);
	assert_int_equal(rig_counter(rig, "send_buffer_exhaustions"), 0);

	/* They hold too little to be reset, and go on where they were. */
	pass_a_sweep(rig);
	pass_a_sweep(rig);
	assert_int_equal(rig_counter(rig, "connections_stalled"), 0);
	next = 0;
	read_all_now(rig, consumers[0], &next);
	assert_int_equal(next, entries);
}

static void stalled_consumers_do_not_slow_one_on_the_owners_shard(void **state)
{
	stall_beside_a_healthy_one(*state, rig_owner(*state, TOPIC));
}

static void stalled_consumers_do_not_slow_one_across_a_ring(void **state)
{
	stall_beside_a_healthy_one(*state, (rig_owner(*state, TOPIC) + 1) % RIG_SHARDS);
}

/* A turn's worth for each would overrun the budget. The clock stands still throughout. */
static void stall_by_the_hundred(struct rig *rig, unsigned shard)
{
	const unsigned stalled = 170, entries = 200;
	unsigned next = 0;

	subscribe_many(rig, shard, TOPIC, stalled);

	struct peer *healthy = subscribe_healthy(rig, shard);
	publish(rig, TOPIC, entries, 100000);
	read_all_now(rig, healthy, &next);
	assert_int_equal(next, entries);
	assert_int_equal(rig_counter(rig, "send_buffer_roll_calls"), 1);

	/* Whether or not it was sent anything before, one that wakes up goes on where it was. */
	for (unsigned i = 0; i < stalled; i += stalled - 1) {
		next = 0;
		read_all_now(rig, consumers[i], &next);
		assert_int_equal(next, entries);
	}
}

static void hundreds_that_stall_at_once_hold_up_nobody(void **state)
{
	stall_by_the_hundred(*state, rig_owner(*state, TOPIC));
}

static void hundreds_across_a_ring_hold_up_nobody_either(void **state)
{
	stall_by_the_hundred(*state, (rig_owner(*state, TOPIC) + 1) % RIG_SHARDS);
}

static void stall_by_the_thousand(struct rig *rig, unsigned shard)
{
	const unsigned entries = 100;
	struct peer *healthy = subscribe_healthy(rig, shard);
	struct peer *elsewhere = rig_consumer(rig, shard + 1, TOPIC, "e", SUBSCRIPTION_EXCLUSIVE);
	unsigned next = 0, next_elsewhere = 0;

	peer_flow(elsewhere, 1, entries);
	subscribe_many(rig, shard, TOPIC, MOST_CONSUMERS);
	publish(rig, TOPIC, entries, 10000);
	assert_true(unsent_on(rig, shard) >= BUDGET);
	read_all_now(rig, elsewhere, &next_elsewhere);
	assert_int_equal(next_elsewhere, entries);

	for (unsigned sweeps = 0; read_all_now(rig, healthy, &next), next < entries; sweeps++) {
		/* Every other sweep frees half the budget, and each of them takes a turn's worth.
		 */
		assert_in_range(sweeps, 0, MOST_CONSUMERS * (192 * KIB) / (BUDGET / 4));
		pass_a_sweep(rig);
	}
	assert_false(healthy->closed);

	/* Whoever was reset finds everything again. */
	unsigned reset = 0;
	while (!consumers[reset]->was_reset)
		assert_in_range(++reset, 1, MOST_CONSUMERS - 1);

	struct peer *again = subscribe(rig, shard + 1, TOPIC, reset);
	peer_expect(rig, again, COMMAND_SUCCESS);
	peer_flow(again, 1, entries);
	next = 0;
	read_all_now(rig, again, &next);
	assert_int_equal(next, entries);
}

static void thousands_of_stalled_consumers_stay_within_the_budget(void **state)
{
	stall_by_the_thousand(*state, rig_owner(*state, TOPIC));
}

static void thousands_across_a_ring_stay_within_it_too(void **state)
{
	stall_by_the_thousand(*state, (rig_owner(*state, TOPIC) + 1) % RIG_SHARDS);
}

static void consumers_that_read_slowly_wait_for_the_budget_and_are_never_reset(void **state)
{
	enum {
		READERS = 40,
		ENTRIES = 4
	};
	struct rig *rig = *state;
	unsigned next[READERS] = { 0 }, finished = 0;

	subscribe_many(rig, rig_owner(rig, TOPIC) + 1, TOPIC, READERS);
	publish(rig, TOPIC, ENTRIES, MIB);
	for (unsigned round = 0; finished < READERS; round++) {
		assert_in_range(round, 0, READERS * ENTRIES);
		finished = 0;
		for (unsigned i = 0; i < READERS; i++) {
			read_in_order(rig, consumers[i], &next[i]);
			finished += next[i] == ENTRIES;
		}
		settle_within_budget(rig);
		pass_a_sweep(rig);
	}
	assert_int_not_equal(rig_counter(rig, "send_buffer_exhaustions"), 0);
	assert_int_equal(rig_counter(rig, "connections_stalled"), 0);
}

static void one_non_persistent_message_cannot_overrun_the_budget(void **state)
{
	const unsigned count = 100;
	struct rig *rig = *state;
	unsigned delivered = 0;

	subscribe_many(rig, rig_owner(rig, LIVE_TOPIC), LIVE_TOPIC, count);

	struct peer *producer = publish(rig, LIVE_TOPIC, 1, MIB);
	for (unsigned i = 0; i < count; i++)
		delivered += peer_next(rig, consumers[i])->type == COMMAND_MESSAGE;
	assert_in_range(delivered, BUDGET / MIB * 3 / 4 - 1, BUDGET / MIB);
	assert_int_equal(rig_counter(rig, "non_persistent_drops"), count - delivered);
	peer_expect(rig, producer, COMMAND_SEND_RECEIPT);
}

static void unread_replies_count_against_the_budget(void **state)
{
	const unsigned count = 12, requests = 30000;
	struct rig *rig = *state;

	for (unsigned i = 0; i < count; i++) {
		consumers[i] = rig_connect(rig, 0);
		for (unsigned j = 0; j < requests; j++)
			peer_open_producer(consumers[i], j, "not/valid", "");
	}
	settle_within_budget(rig);
	for (unsigned i = 0; i < count; i++)
		assert_true(consumers[i]->paused);
	assert_in_range(unsent_on(rig, 0), BUDGET / 4, BUDGET / 2);
}

#define TEST(name) cmocka_unit_test_setup_teardown(name, set_up, rig_tear_down)

/* Each of those whose PING has come takes it and answers. Returns how many. */
static unsigned answer_pings(struct rig *rig, unsigned count)
{
	Pb__Empty pong = PB__EMPTY__INIT;
	unsigned answered = 0;

	for (unsigned i = 0; i < count; i++) {
		assert_false(consumers[i]->closed);
		if (peer_next(rig, consumers[i])) {
			PEER_REQUEST(consumers[i], COMMAND_PONG, pong, &pong);
			answered++;
		}
	}
	return answered;
}

static void connect_idle_crowd(struct rig *rig, unsigned count)
{
	for (unsigned i = 0; i < count; i++)
		consumers[i] = rig_connect(rig, 0);
	rig->now_us += RIG_KEEP_ALIVE_US;
	rig_settle(rig);
}

static void keep_alives_to_a_slow_crowd_take_turns(void **state)
{
	const unsigned turn = BUDGET / 8 / BYTE_QUEUE_BLOCK, turns = 9;
	struct rig *rig = *state;

	connect_idle_crowd(rig, turns * turn);
	for (unsigned i = 0; i < turns; i++) {
		/* Longer than it takes to count as stalled. */
		for (unsigned sweep = 0; sweep < 3; sweep++) {
			rig->now_us += STALL_US;
			rig_settle(rig);
		}
		assert_int_equal(answer_pings(rig, turns * turn), turn);
	}
	assert_int_equal(rig_counter(rig, "connections_stalled"), 0);
}

static void a_keep_alive_waits_its_turn_for_one_interval_at_most(void **state)
{
	const unsigned turn = BUDGET / 8 / BYTE_QUEUE_BLOCK;
	struct rig *rig = *state;

	connect_idle_crowd(rig, 3 * turn);
	rig->now_us += RIG_KEEP_ALIVE_US;
	rig_settle(rig);
	assert_int_equal(rig_counter(rig, "keep_alive_timeouts"), turn);
	rig->now_us += RIG_KEEP_ALIVE_US;
	rig_settle(rig);
	assert_int_equal(rig_counter(rig, "keep_alive_timeouts"), 3 * turn);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		TEST(stalled_consumers_do_not_slow_one_on_the_owners_shard),
		TEST(stalled_consumers_do_not_slow_one_across_a_ring),
		TEST(hundreds_that_stall_at_once_hold_up_nobody),
		TEST(hundreds_across_a_ring_hold_up_nobody_either),
		TEST(thousands_of_stalled_consumers_stay_within_the_budget),
		TEST(thousands_across_a_ring_stay_within_it_too),
		TEST(consumers_that_read_slowly_wait_for_the_budget_and_are_never_reset),
		TEST(one_non_persistent_message_cannot_overrun_the_budget),
		TEST(unread_replies_count_against_the_budget),
		TEST(keep_alives_to_a_slow_crowd_take_turns),
		TEST(a_keep_alive_waits_its_turn_for_one_interval_at_most),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
