/* Exclusive producers: who gets the topic, who waits, and who is kept out for good. */
#include "tests/unit/shard/producing.h"

#include "dataplane/client/liveness.h"
#include "dataplane/wire/entry_facts.h"

static struct peer *ask(struct rig *rig, unsigned shard, const char *name, enum access_mode mode)
{
	return rig_request_producer(rig, shard, producer_request(name, mode));
}

static struct peer *reconnect(struct rig *rig, const char *name, enum access_mode mode,
			      uint64_t topic_epoch)
{
	Pb__Producer request = producer_request(name, mode);

	PB_SET(&request, epoch, 1);
	PB_SET(&request, topic_epoch, topic_epoch);
	return rig_request_producer(rig, 2, request);
}

static struct peer *granted(struct rig *rig, struct peer *peer, uint64_t topic_epoch)
{
	const Pb__ProducerSuccess *success = peer_expect_ready(rig, peer);

	assert_int_equal(success->request_id, 1);
	assert_int_equal(success->has_topic_epoch ? success->topic_epoch : NO_TOPIC_EPOCH,
			 topic_epoch);
	return peer;
}

static struct peer *queued(struct rig *rig, struct peer *peer)
{
	assert_false(
		peer_expect(rig, peer, COMMAND_PRODUCER_SUCCESS)->producer_success->producer_ready);
	return peer;
}

static void answer_any_ping(struct rig *rig, struct peer *peer)
{
	Pb__Empty empty = PB__EMPTY__INIT;

	rig_settle(rig);
	if (stream_backlog(&peer->stream) && peer_expect(rig, peer, COMMAND_PING))
		PEER_REQUEST(peer, COMMAND_PONG, pong, &empty);
}

static void send_one(struct peer *peer, uint64_t sequence_id)
{
	peer_send(peer, 1, (struct test_message){ .sequence_id = sequence_id });
}

static void a_live_holder_keeps_others_out(void **state)
{
	static const struct {
		enum access_mode holder, newcomer;
		const char *name;
		enum server_error error;
	} cases[] = {
		{ ACCESS_SHARED, ACCESS_EXCLUSIVE, "other", SERVER_PRODUCER_FENCED },
		{ ACCESS_EXCLUSIVE, ACCESS_EXCLUSIVE, "other", SERVER_PRODUCER_FENCED },
		{ ACCESS_EXCLUSIVE, ACCESS_EXCLUSIVE, "holder", SERVER_PRODUCER_FENCED },
		{ ACCESS_EXCLUSIVE, ACCESS_SHARED, "other", SERVER_PRODUCER_BUSY },
		{ ACCESS_WAIT_FOR_EXCLUSIVE, ACCESS_SHARED, "other", SERVER_PRODUCER_BUSY },
		{ ACCESS_EXCLUSIVE_WITH_FENCING, ACCESS_SHARED, "other", SERVER_PRODUCER_BUSY },
		{ ACCESS_SHARED, ACCESS_EXCLUSIVE_WITH_FENCING + 1, "other", SERVER_NOT_ALLOWED },
	};
	struct rig *rig = *state;

	for (unsigned i = 0; i < ARRAY_LEN(cases); i++) {
		struct peer *holder = ask(rig, i, "holder", cases[i].holder);

		peer_expect_ready(rig, holder);

		struct peer *newcomer = ask(rig, i / 2, cases[i].name, cases[i].newcomer);
		answer_any_ping(rig, holder);
		peer_expect_error(rig, newcomer, cases[i].error);
		send_one(holder, 0);
		assert_int_equal(peer_expect_receipt(rig, holder, 0), i);
		rig_hang_up(rig, holder);
	}
}

static void a_dead_holder_does_not(void **state)
{
	struct rig *rig = *state;

	granted(rig, ask(rig, 0, "a", ACCESS_EXCLUSIVE), 0);

	struct peer *heir = ask(rig, 1, "b", ACCESS_EXCLUSIVE);
	peer_expect_nothing(rig, heir);
	rig->now_us += PROBE_DEADLINE_US;
	granted(rig, heir, 1);
}

static void an_epoch_is_durable_before_it_is_granted(void **state)
{
	struct rig *rig = *state;

	rig_hang_up(rig, granted(rig, ask(rig, 0, "s", ACCESS_SHARED), NO_TOPIC_EPOCH));
	granted(rig, ask(rig, 0, "a", ACCESS_EXCLUSIVE), 0);
	rig->disk.holds_syncs = true;

	struct peer *usurper = ask(rig, 1, "b", ACCESS_EXCLUSIVE_WITH_FENCING);
	peer_expect_nothing(rig, usurper);
	rig_crash(rig);
	peer_expect_error(rig, usurper, SERVER_PERSISTENCE_ERROR);
	granted(rig, reconnect(rig, "a", ACCESS_EXCLUSIVE, 0), 0);

	granted(rig, ask(rig, 1, "b", ACCESS_EXCLUSIVE_WITH_FENCING), 1);
	rig_crash(rig);
	for (enum access_mode mode = ACCESS_EXCLUSIVE; mode <= ACCESS_EXCLUSIVE_WITH_FENCING;
	     mode++)
		peer_expect_error(rig, reconnect(rig, "a", mode, 0), SERVER_PRODUCER_FENCED);
	granted(rig, reconnect(rig, "b", ACCESS_EXCLUSIVE_WITH_FENCING, 1), 1);
}

static void fencing_answers_what_was_taken_and_takes_no_more(void **state)
{
	struct rig *rig = *state;
	struct peer *holder = granted(rig, ask(rig, 0, "a", ACCESS_EXCLUSIVE_WITH_FENCING), 0);
	struct peer *waiter = queued(rig, ask(rig, 1, "w", ACCESS_WAIT_FOR_EXCLUSIVE));

	rig->disk.holds_syncs = true;
	send_one(holder, 0);
	rig_settle(rig);

	struct peer *usurper = ask(rig, 2, "a", ACCESS_EXCLUSIVE_WITH_FENCING);
	rig_settle(rig);
	send_one(holder, 1);
	peer_expect_nothing(rig, holder);
	rig->disk.holds_syncs = false;
	assert_int_equal(peer_expect_receipt(rig, holder, 0), 0);
	peer_expect(rig, holder, COMMAND_CLOSE_PRODUCER);
	peer_expect_error(rig, waiter, SERVER_PRODUCER_FENCED);
	granted(rig, usurper, 1);

	/* Its reconnect cannot fence the usurper in turn. */
	peer_expect_error(rig, reconnect(rig, "a", ACCESS_EXCLUSIVE_WITH_FENCING, 0),
			  SERVER_PRODUCER_FENCED);
	send_one(usurper, 0);
	assert_int_equal(peer_expect_receipt(rig, usurper, 0), 1);
	assert_int_equal(rig_counter(rig, "producers_fenced"), 1);
}

static void the_queue_is_served_in_order_without_those_that_left(void **state)
{
	struct rig *rig = *state;
	struct peer *shared[2], *waiters[4];

	rig->policy.deduplicates = true;
	shared[0] = granted(rig, ask(rig, 0, "p", ACCESS_SHARED), NO_TOPIC_EPOCH);
	shared[1] = granted(rig, ask(rig, 1, "q", ACCESS_SHARED), NO_TOPIC_EPOCH);
	for (unsigned i = 0; i < ARRAY_LEN(waiters); i++)
		waiters[i] = queued(rig, ask(rig, i, "p", ACCESS_WAIT_FOR_EXCLUSIVE));
	peer_expect_error(rig, ask(rig, 0, "r", ACCESS_SHARED), SERVER_PRODUCER_BUSY);
	send_one(shared[0], 41);
	peer_expect_receipt(rig, shared[0], 41);

	rig_hang_up(rig, waiters[0]);
	peer_close(waiters[1], COMMAND_CLOSE_PRODUCER, 1);
	peer_expect_error(rig, waiters[1], SERVER_NOT_ALLOWED);
	peer_expect(rig, waiters[1], COMMAND_SUCCESS);
	rig_hang_up(rig, shared[0]);
	peer_expect_nothing(rig, waiters[2]);
	rig_hang_up(rig, shared[1]);
	granted(rig, waiters[2], 0);
	assert_int_equal(rig->command->producer_success->last_sequence_id, 41);

	peer_expect_nothing(rig, waiters[3]);
	peer_close(waiters[2], COMMAND_CLOSE_PRODUCER, 1);
	granted(rig, waiters[3], 1);
	send_one(waiters[3], 42);
	assert_int_equal(peer_expect_receipt(rig, waiters[3], 42), 1);
}

static void one_that_is_queued_may_not_send(void **state)
{
	struct rig *rig = *state;

	granted(rig, ask(rig, 0, "a", ACCESS_EXCLUSIVE), 0);

	struct peer *waiter = queued(rig, ask(rig, 1, "w", ACCESS_WAIT_FOR_EXCLUSIVE));
	send_one(waiter, 0);
	rig_settle(rig);
	assert_true(waiter->closed);
	assert_int_equal(rig_log(rig)->next_entry, 0);
}

static void a_holder_that_reconnects_keeps_its_place_ahead_of_the_queue(void **state)
{
	struct rig *rig = *state;
	struct peer *old = granted(rig, ask(rig, 0, "a", ACCESS_WAIT_FOR_EXCLUSIVE), 0);
	struct peer *waiter = queued(rig, ask(rig, 1, "w", ACCESS_WAIT_FOR_EXCLUSIVE));
	struct peer *holder = granted(rig, reconnect(rig, "a", ACCESS_WAIT_FOR_EXCLUSIVE, 0), 0);

	peer_expect(rig, old, COMMAND_CLOSE_PRODUCER);
	peer_expect_nothing(rig, waiter);
	rig_hang_up(rig, holder);
	granted(rig, waiter, 1);
}

static void an_epoch_that_ages_in_the_queue_is_refused(void **state)
{
	struct rig *rig = *state;

	rig_hang_up(rig, granted(rig, ask(rig, 0, "a", ACCESS_WAIT_FOR_EXCLUSIVE), 0));

	struct peer *shared = granted(rig, ask(rig, 0, "s", ACCESS_SHARED), 0);
	struct peer *first = queued(rig, ask(rig, 1, "b", ACCESS_WAIT_FOR_EXCLUSIVE));
	struct peer *aged = queued(rig, reconnect(rig, "a", ACCESS_WAIT_FOR_EXCLUSIVE, 0));
	struct peer *last = queued(rig, ask(rig, 1, "c", ACCESS_WAIT_FOR_EXCLUSIVE));

	rig_hang_up(rig, shared);
	rig_hang_up(rig, granted(rig, first, 1));
	peer_expect_error(rig, aged, SERVER_PRODUCER_FENCED);
	granted(rig, last, 2);
}

static void neither_an_unload_nor_a_crash_passes_the_topic_on(void **state)
{
	struct rig *rig = *state;
	struct peer *holder = granted(rig, ask(rig, 0, "a", ACCESS_EXCLUSIVE), 0);

	for (unsigned round = 0; round < 2 * RIG_SHARDS; round++) {
		struct peer *waiter = queued(rig, ask(rig, round, "w", ACCESS_WAIT_FOR_EXCLUSIVE));

		if (round % 2)
			rig_crash(rig);
		else
			rig_unload(rig);
		peer_expect(rig, holder, COMMAND_CLOSE_PRODUCER);
		peer_expect_error(rig, waiter, SERVER_SERVICE_NOT_READY);
		peer_expect_nothing(rig, waiter);
		holder = granted(rig, reconnect(rig, "a", ACCESS_EXCLUSIVE, 0), 0);
	}
}

static void a_turn_whose_epoch_is_lost_is_not_granted(void **state)
{
	struct rig *rig = *state;
	struct peer *holder = granted(rig, ask(rig, 0, "a", ACCESS_EXCLUSIVE), 0);
	struct peer *waiter = queued(rig, ask(rig, 1, "w", ACCESS_WAIT_FOR_EXCLUSIVE));

	rig->disk.holds_syncs = true;
	rig_hang_up(rig, holder);
	peer_expect_nothing(rig, waiter);
	rig_crash(rig);
	peer_expect_error(rig, waiter, SERVER_PERSISTENCE_ERROR);
	peer_expect_nothing(rig, waiter);
}

static void a_non_persistent_topic_has_access_modes_too(void **state)
{
	struct rig *rig = *state;
	Pb__Producer request = producer_request("", ACCESS_WAIT_FOR_EXCLUSIVE);

	request.topic = (ProtobufCBinaryData){ strlen(LIVE_TOPIC), (uint8_t *)LIVE_TOPIC };

	struct peer *holder = granted(rig, rig_request_producer(rig, 0, request), 0);
	struct peer *waiter = queued(rig, rig_request_producer(rig, 1, request));

	rig_hang_up(rig, holder);
	granted(rig, waiter, 1);
	request.access_mode = ACCESS_EXCLUSIVE_WITH_FENCING;
	granted(rig, rig_request_producer(rig, 2, request), 2);
	peer_expect(rig, waiter, COMMAND_CLOSE_PRODUCER);
}

struct contender {
	struct peer *peer;
	bool may_send;
	uint64_t topic_epoch;
};

/* A message's sequence id is its producer's topic epoch. */
static void contender_act(struct rig *rig, struct contender *self, uint64_t *seed)
{
	enum access_mode mode = random_below(seed, 8) ? ACCESS_EXCLUSIVE + random_below(seed, 2)
						      : ACCESS_EXCLUSIVE_WITH_FENCING;

	if (!self->peer) {
		self->peer = self->topic_epoch == NO_TOPIC_EPOCH
				     ? ask(rig, (unsigned)random_below(seed, RIG_SHARDS), "p", mode)
				     : reconnect(rig, "p", mode, self->topic_epoch);
		return;
	}

	const Pb__Command *command = peer_next(rig, self->peer);
	if (command && command->type == COMMAND_PRODUCER_SUCCESS) {
		self->may_send = command->producer_success->producer_ready;
		if (self->may_send)
			self->topic_epoch = command->producer_success->topic_epoch;
	} else if (!random_below(seed, 30) || (command && command->type != COMMAND_SEND_RECEIPT)) {
		self->peer->hung_up = true;
		self->peer = NULL;
		self->may_send = false;
		if (!random_below(seed, 3))
			self->topic_epoch = NO_TOPIC_EPOCH;
	} else if (!command && self->may_send) {
		send_one(self->peer, self->topic_epoch);
	}
}

static void stored_epochs_never_fall_whatever_the_contenders_do(void **state)
{
	struct rig *rig = *state;
	struct contender contenders[4];
	uint64_t seed = test_seed(), latest = 0;
	struct entry_facts facts;

	rig_hang_up(rig, rig_consumer(rig, 0, TOPIC, "s", SUBSCRIPTION_EXCLUSIVE));
	for (unsigned i = 0; i < ARRAY_LEN(contenders); i++)
		contenders[i] = (struct contender){ .topic_epoch = NO_TOPIC_EPOCH };
	for (unsigned round = 0; round < 30000; round++) {
		uint64_t draw = random_below(&seed, 500);

		if (draw < 1)
			rig_crash(rig);
		else if (draw < 2)
			rig_order(rig, rig_owner(rig, TOPIC), MAIL_UNLOAD_TOPIC, TOPIC, true);
		else if (draw < 20)
			rig->disk.holds_syncs = draw < 6;
		else if (draw < 120)
			contender_act(rig, &contenders[draw % ARRAY_LEN(contenders)], &seed);
		else
			rig_step(rig, draw % (RIG_SHARDS + 1));
	}
	rig->disk.holds_syncs = false;
	rig_settle(rig);

	struct peer *consumer = rig_consumer(rig, 0, TOPIC, "s", SUBSCRIPTION_EXCLUSIVE);
	peer_flow(consumer, 1, INT32_MAX);
	for (uint64_t i = 0; i < rig_log(rig)->next_entry; i++) {
		peer_expect(rig, consumer, COMMAND_MESSAGE);
		entry_facts_of_stored(&facts, rig->frame.entry, rig->frame.entry_len);
		assert_true(facts.sequence_id >= latest);
		latest = facts.sequence_id;
	}
	assert_true(latest > 10);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		RIG_TEST(a_live_holder_keeps_others_out),
		RIG_TEST(a_dead_holder_does_not),
		RIG_TEST(an_epoch_is_durable_before_it_is_granted),
		RIG_TEST(fencing_answers_what_was_taken_and_takes_no_more),
		RIG_TEST(the_queue_is_served_in_order_without_those_that_left),
		RIG_TEST(one_that_is_queued_may_not_send),
		RIG_TEST(a_holder_that_reconnects_keeps_its_place_ahead_of_the_queue),
		RIG_TEST(an_epoch_that_ages_in_the_queue_is_refused),
		RIG_TEST(neither_an_unload_nor_a_crash_passes_the_topic_on),
		RIG_TEST(a_turn_whose_epoch_is_lost_is_not_granted),
		RIG_TEST(a_non_persistent_topic_has_access_modes_too),
		RIG_TEST(stored_epochs_never_fall_whatever_the_contenders_do),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
