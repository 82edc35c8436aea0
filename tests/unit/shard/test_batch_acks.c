/* Batches that are acknowledged in part, the limits on what is not, and a consumer's stats. */
#include "dataplane/wire/hot_commands.h"
#include "tests/unit/shard/consuming.h"

#define SET(...) (int64_t[]){ __VA_ARGS__ }, ARRAY_LEN(((int64_t[]){ __VA_ARGS__ }))

static Pb__MessageId part_of(uint64_t entry_id, int64_t *words, size_t count)
{
	Pb__MessageId id = id_of_entry(entry_id);

	id.ack_set = words;
	id.n_ack_set = count;
	return id;
}

static struct peer *subscribe(struct rig *rig)
{
	return rig_consumer(rig, 1, TOPIC, "s", SUBSCRIPTION_SHARED);
}

static struct peer *subscribe_to_batches(struct rig *rig, unsigned count, int32_t batch_size)
{
	publish_batches(rig, count, batch_size);
	return subscribe(rig);
}

static void acknowledged_members_add_up_survive_a_crash_and_cost_no_permits(void **state)
{
	struct rig *rig = *state;
	struct peer *peer = subscribe_to_batches(rig, 2, 70);

	ack_and_wait(rig, peer, part_of(0, SET(7, 3)), false);
	ack_and_wait(rig, peer, part_of(0, SET(-2, 2)), false);
	rig_crash(rig);
	peer = subscribe(rig);
	peer_flow(peer, 1, 3);

	const Pb__Message *message = expect_entry(rig, peer, 0, 0);
	assert_int_equal(message->n_ack_set, 2);
	assert_int_equal(message->ack_set[0], 6);
	assert_int_equal(message->ack_set[1], 2);
	peer_expect_nothing(rig, peer);
	peer_flow(peer, 1, 1);
	assert_int_equal(expect_entry(rig, peer, 1, 0)->n_ack_set, 0);

	ack_and_wait(rig, peer, part_of(0, SET(1)), false);
	assert_int_equal(ask_for_stats(rig, peer)->backlog, 1);
	assert_null(log_find_note(rig_log(rig), "batch/0/s"));
}

static void bits_beyond_the_batch_do_not_keep_it_unacknowledged(void **state)
{
	struct rig *rig = *state;
	struct peer *peer = subscribe_to_batches(rig, 1, 3);

	ack_and_wait(rig, peer, part_of(0, SET(~7, 1)), false);
	peer_flow(peer, 1, 10);
	peer_expect_nothing(rig, peer);
	assert_int_equal(ask_for_stats(rig, peer)->backlog, 0);
}

static void a_new_subscription_of_the_same_name_inherits_nothing(void **state)
{
	struct rig *rig = *state;
	struct peer *peer = subscribe_to_batches(rig, 1, 3);
	Pb__Unsubscribe unsubscribe = PB__UNSUBSCRIBE__INIT;

	ack_and_wait(rig, peer, part_of(0, SET(1)), false);
	assert_non_null(log_find_note(rig_log(rig), "batch/0/s"));
	unsubscribe.consumer_id = 1;
	PEER_REQUEST(peer, COMMAND_UNSUBSCRIBE, unsubscribe, &unsubscribe);
	peer_expect(rig, peer, COMMAND_SUCCESS);
	subscribe(rig);
	rig_unload(rig);
	peer = subscribe(rig);
	peer_flow(peer, 1, 1);
	assert_int_equal(expect_entry(rig, peer, 0, 0)->n_ack_set, 0);
}

static void a_set_beyond_the_bounds_is_refused_and_loses_nothing(void **state)
{
	struct rig *rig = *state;
	struct peer *peer = subscribe_to_batches(rig, 1, 3);
	int64_t words[ACK_SET_MAX_WORDS + 1] = { 1 };

	peer_ack(peer, 1, part_of(0, words, ARRAY_LEN(words)), false);
	assert_int_equal(peer_expect(rig, peer, COMMAND_ACK_RESPONSE)->ack_response->error,
			 SERVER_NOT_ALLOWED);
	assert_int_equal(rig_counter(rig, "batch_acks_refused"), 1);
	peer_flow(peer, 1, 1);
	assert_int_equal(expect_entry(rig, peer, 0, 0)->n_ack_set, 0);
}

static void the_unacked_limit_counts_members_and_follows_the_policy(void **state)
{
	struct rig *rig = *state;

	rig->policy.max_unacked_per_consumer = 4;

	struct peer *peer = subscribe_to_batches(rig, 3, 4);
	peer_flow(peer, 1, 100);
	expect_entry(rig, peer, 0, 0);
	assert_true(ask_for_stats(rig, peer)->blocked_on_unacked);
	ack_and_wait(rig, peer, part_of(0, SET(1)), false);
	expect_entry(rig, peer, 1, 0);

	rig->policy.max_unacked_per_consumer = 0;
	rig_set_policy(rig, TOPIC);
	expect_entry(rig, peer, 2, 0);
}

static void stats_describe_the_consumer_and_its_rates(void **state)
{
	struct rig *rig = *state;
	Pb__Subscribe request = named_request("watcher", SUBSCRIPTION_KEY_SHARED);
	struct peer *peer = rig_open_consumer(rig, 1, &request);

	publish_batches(rig, 3, 4);
	peer_flow(peer, 1, 20);
	for (uint64_t id = 0; id < 3; id++)
		expect_entry(rig, peer, id, 0);
	ack_and_wait(rig, peer, id_of_entry(1), false);
	rig->now_us += 2 * SECOND_US;

	const Pb__ConsumerStatsResponse *stats = ask_for_stats(rig, peer);
	assert_false(stats->has_error);
	assert_string_equal(stats->consumer_name, "watcher");
	assert_string_equal(stats->type, "Key_Shared");
	assert_string_equal(stats->connected_since, "1970-01-01T00:00:00.001Z");
	assert_int_equal(stats->available_permits, 8);
	assert_int_equal(stats->unacked_messages, 8);
	assert_int_equal(stats->backlog, 2);
	assert_float_equal(stats->message_rate, 6, 0.001);

	assert_int_equal(ask_for_stats(rig, rig_connect(rig, 0))->error, SERVER_CONSUMER_NOT_FOUND);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		RIG_TEST(acknowledged_members_add_up_survive_a_crash_and_cost_no_permits),
		RIG_TEST(bits_beyond_the_batch_do_not_keep_it_unacknowledged),
		RIG_TEST(a_new_subscription_of_the_same_name_inherits_nothing),
		RIG_TEST(a_set_beyond_the_bounds_is_refused_and_loses_nothing),
		RIG_TEST(the_unacked_limit_counts_members_and_follows_the_policy),
		RIG_TEST(stats_describe_the_consumer_and_its_rates),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
