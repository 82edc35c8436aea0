/* Which consumer is active, and who is told. */
#include "tests/unit/shard/consuming.h"

static struct peer *open_on(struct rig *rig, const char *topic, const char *name, int32_t priority)
{
	Pb__Subscribe request = named_request(name, SUBSCRIPTION_FAILOVER);

	request.topic = (ProtobufCBinaryData){ strlen(topic), (uint8_t *)topic };
	PB_SET(&request, priority_level, priority);

	struct peer *peer = rig_open_consumer(rig, (unsigned)name[0], &request);
	peer_flow(peer, 1, 100);
	return peer;
}

static void wait_for_handover(struct rig *rig)
{
	rig_settle(rig);
	rig->now_us += RIG_FAILOVER_DELAY_US;
}

static void expect_role(struct rig *rig, struct peer *peer, bool is_active)
{
	assert_int_equal(peer_expect(rig, peer, COMMAND_ACTIVE_CONSUMER_CHANGE)
				 ->active_consumer_change->is_active,
			 is_active);
}

static void the_standby_takes_over_at_the_first_unacknowledged_entry(void **state)
{
	struct rig *rig = *state;
	struct peer *first = open_on(rig, TOPIC, "z", 0);

	wait_for_handover(rig);
	expect_role(rig, first, true);

	struct peer *second = open_on(rig, TOPIC, "a", 0);
	expect_role(rig, second, false);
	publish_batches(rig, 2, 0);
	expect_entry(rig, first, 0, 0);
	expect_entry(rig, first, 1, 0);
	ack_and_wait(rig, first, id_of_entry(0), true);
	peer_redeliver(second, 1, NULL); /* Only the active one may rewind. */
	peer_expect_nothing(rig, first);

	rig_hang_up(rig, first);
	peer_expect_nothing(rig, second);
	wait_for_handover(rig);
	expect_role(rig, second, true);
	expect_entry(rig, second, 1, 0);
}

static void partitions_spread_over_the_best_priority_by_name(void **state)
{
	struct rig *rig = *state;
	static const char *const partitions[] = { TOPIC "-partition-0", TOPIC "-partition-1",
						  TOPIC "-partition-2" };

	for (unsigned i = 0; i < ARRAY_LEN(partitions); i++) {
		struct peer *c = open_on(rig, partitions[i], "c", 0);
		struct peer *a = open_on(rig, partitions[i], "a", 1);
		struct peer *b = open_on(rig, partitions[i], "b", 0);

		wait_for_handover(rig);
		expect_role(rig, a, false);
		expect_role(rig, b, i != 1);
		expect_role(rig, c, i == 1);

		/* The rig gives every topic the same log. */
		a->hung_up = b->hung_up = c->hung_up = true;
		rig_settle(rig);
		rig_order(rig, rig_owner(rig, partitions[i]), MAIL_UNLOAD_TOPIC, partitions[i],
			  true);
		rig_settle(rig);
	}
}

static void a_better_newcomer_displaces_the_active_one_at_once_and_starts_later(void **state)
{
	struct rig *rig = *state;
	struct peer *old = open_on(rig, TOPIC, "a", 1);

	wait_for_handover(rig);
	expect_role(rig, old, true);

	struct peer *new = open_on(rig, TOPIC, "b", 0);
	publish_batches(rig, 1, 0);
	peer_expect_nothing(rig, old);
	peer_expect_nothing(rig, new);
	wait_for_handover(rig);
	expect_role(rig, old, false);
	expect_role(rig, new, true);
	expect_entry(rig, new, 0, 0);
}

static void a_non_persistent_topic_hands_over_without_a_gap(void **state)
{
	struct rig *rig = *state;
	struct peer *producer = rig_producer(rig, 0, LIVE_TOPIC);
	struct peer *first = open_on(rig, LIVE_TOPIC, "a", 0),
		    *second = open_on(rig, LIVE_TOPIC, "b", 0);

	expect_role(rig, first, true);
	expect_role(rig, second, false);
	publish_with(rig, producer, plain_metadata());
	expect_entry(rig, first, 0, 0);
	rig_hang_up(rig, first);
	publish_with(rig, producer, plain_metadata());
	expect_role(rig, second, true);
	expect_entry(rig, second, 0, 0);
	assert_int_equal(rig_counter(rig, "non_persistent_drops"), 0);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		RIG_TEST(the_standby_takes_over_at_the_first_unacknowledged_entry),
		RIG_TEST(partitions_spread_over_the_best_priority_by_name),
		RIG_TEST(a_better_newcomer_displaces_the_active_one_at_once_and_starts_later),
		RIG_TEST(a_non_persistent_topic_hands_over_without_a_gap),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
