/* Delayed delivery, by example. test_dispatch_model.c has the random histories. */
#include "tests/unit/shard/consuming.h"

static void publish_due_in(struct rig *rig, struct peer *producer, uint64_t delay_ms)
{
	Pb__Metadata metadata = plain_metadata();

	PB_SET(&metadata, deliver_at_time, (int64_t)(rig_wall_ms(rig) + delay_ms));
	publish_with(rig, producer, metadata);
}

static struct peer *subscribe(struct rig *rig, enum subscription_type type)
{
	struct peer *peer = rig_consumer(rig, 1, TOPIC, "s", type);

	peer_flow(peer, 1, 100000);
	return peer;
}

static void an_entry_waits_until_its_millisecond_and_holds_back_no_other(void **state)
{
	struct rig *rig = *state;
	struct peer *producer = rig_producer(rig, 0, TOPIC);
	struct peer *peer = subscribe(rig, SUBSCRIPTION_SHARED);

	publish_due_in(rig, producer, 30000);
	publish_due_in(rig, producer, 0);
	expect_entry(rig, peer, 1, 0);
	ack_and_wait(rig, peer, id_of_entry(1), false);
	rig_crash(rig);

	peer = subscribe(rig, SUBSCRIPTION_SHARED);
	rig_settle(rig);
	rig->now_us += 29999 * MILLISECOND_US;
	peer_expect_nothing(rig, peer);
	rig->now_us += MILLISECOND_US;
	expect_entry(rig, peer, 0, 0);
}

static void far_more_than_can_be_remembered_still_come_each_on_time(void **state)
{
	struct rig *rig = *state;
	struct peer *producer = rig_producer(rig, 0, TOPIC);
	struct peer *peer = subscribe(rig, SUBSCRIPTION_KEY_SHARED);
	const uint64_t count = 7 * RIG_DELAYED_ENTRIES + 1, stride = 100;

	/* The count is prime, so this shuffles the times. */
	for (uint64_t id = 0; id < count; id++)
		publish_due_in(rig, producer, 1 + id * stride % count);
	for (uint64_t elapsed = 0; elapsed < count; elapsed++) {
		peer_expect_nothing(rig, peer);
		rig->now_us += MILLISECOND_US;
		assert_int_equal((uint64_t)next_entry_of(rig, peer) * stride % count, elapsed);
	}
	assert_in_range(rig_counter(rig, "dispatch_rescans"), 1, count / (RIG_DELAYED_ENTRIES / 4));
}

static void exclusive_ignores_delays(void **state)
{
	struct rig *rig = *state;

	publish_due_in(rig, rig_producer(rig, 0, TOPIC), 30000);
	expect_entry(rig, subscribe(rig, SUBSCRIPTION_EXCLUSIVE), 0, 0);
}

static void switching_delays_off_releases_them_and_on_again_strands_none(void **state)
{
	struct rig *rig = *state;
	struct peer *producer = rig_producer(rig, 0, TOPIC);
	struct peer *peer = subscribe(rig, SUBSCRIPTION_SHARED);

	publish_due_in(rig, producer, 30000);
	rig->policy.delays_delivery = false;
	rig_set_policy(rig, TOPIC);
	expect_entry(rig, peer, 0, 0);

	rig->policy.delays_delivery = true;
	rig_set_policy(rig, TOPIC);
	publish_due_in(rig, producer, 30000);
	peer_redeliver(peer, 1, NULL);
	expect_entry(rig, peer, 0, 1);
	peer_expect_nothing(rig, peer);
	rig->now_us += 30 * SECOND_US;
	expect_entry(rig, peer, 1, 0);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		RIG_TEST(an_entry_waits_until_its_millisecond_and_holds_back_no_other),
		RIG_TEST(far_more_than_can_be_remembered_still_come_each_on_time),
		RIG_TEST(exclusive_ignores_delays),
		RIG_TEST(switching_delays_off_releases_them_and_on_again_strands_none),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
