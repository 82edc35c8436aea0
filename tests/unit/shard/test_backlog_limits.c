/* TTL and backlog quotas. The rig's quota check interval is 5 s. */
#include "tests/unit/shard/upkeeping.h"

static const struct {
	enum quota_action action;
	enum server_error error;
} barring[] = {
	{ QUOTA_HOLD_PRODUCERS, SERVER_QUOTA_HOLDS_PRODUCER },
	{ QUOTA_FAIL_PRODUCERS, SERVER_QUOTA_FAILS_PRODUCER },
};

static uint64_t next_delivery(struct rig *rig, struct peer *consumer)
{
	peer_flow(consumer, 1, 1);
	return peer_expect(rig, consumer, COMMAND_MESSAGE)->message->message_id->entry_id;
}

static void expect_refusal(struct rig *rig, enum server_error error)
{
	peer_expect_error(rig, rig_request_producer(rig, 2, producer_request("", ACCESS_SHARED)),
			  error);
}

static void the_ttl_acknowledges_old_entries_on_every_subscription(void **state)
{
	struct rig *rig = *state;

	rig->policy.ttl_ms = 20 * SECOND_MS;
	rig->disk.miss_state = test_seed();
	upkeep_acknowledge(rig, "slow", 0);
	upkeep_publish_once(rig, 10, 10);
	upkeep_acknowledge(rig, "fast", 7);
	upkeep_wait(rig, 10 * SECOND_MS);
	upkeep_publish_once(rig, 10, 10);
	upkeep_wait(rig, 10 * SECOND_MS);
	assert_int_equal(rig_counter(rig, "ttl_entries_expired"), 0);
	upkeep_wait(rig, 3 * SECOND_MS);
	assert_int_equal(upkeep_first_unacked(rig, "slow"), 10);
	assert_int_equal(upkeep_first_unacked(rig, "fast"), 10);
	assert_int_equal(rig_counter(rig, "ttl_entries_expired"), 13);
}

static void the_ttl_ignores_the_producers_clock(void **state)
{
	struct rig *rig = *state;
	Pb__Metadata metadata = PB__METADATA__INIT;

	rig->policy.ttl_ms = 20 * SECOND_MS;
	upkeep_acknowledge(rig, "s", 0);

	struct peer *producer = rig_producer(rig, 0, TOPIC);
	metadata.producer_name = "p";
	for (unsigned i = 0; i < 2; i++) {
		metadata.publish_time = i ? upkeep_now_ms(rig) + 1000 * HOUR_MS : 1;
		peer_send(producer, 1, (struct test_message){ .metadata = &metadata });
		peer_expect(rig, producer, COMMAND_SEND_RECEIPT);
	}
	upkeep_wait(rig, 19 * SECOND_MS);
	assert_int_equal(upkeep_first_unacked(rig, "s"), 0);
	upkeep_wait(rig, 4 * SECOND_MS);
	assert_int_equal(upkeep_first_unacked(rig, "s"), 2);
}

static void expiry_frees_a_consumer_at_its_limit_of_unacknowledged_entries(void **state)
{
	struct rig *rig = *state;

	rig->policy.ttl_ms = 20 * SECOND_MS;
	rig->policy.max_unacked_per_consumer = 2;

	struct peer *consumer = rig_consumer(rig, 1, TOPIC, "s", SUBSCRIPTION_SHARED);
	upkeep_publish_once(rig, 5, 10);
	assert_int_equal(next_delivery(rig, consumer), 0);
	assert_int_equal(next_delivery(rig, consumer), 1);
	upkeep_wait(rig, 10 * SECOND_MS);
	upkeep_publish_once(rig, 1, 10);
	peer_flow(consumer, 1, 1);
	peer_expect_nothing(rig, consumer);
	upkeep_wait(rig, 13 * SECOND_MS);
	assert_int_equal(peer_expect(rig, consumer, COMMAND_MESSAGE)->message->message_id->entry_id,
			 5);
}

static void nobody_gets_what_expired_while_the_topic_was_unloaded(void **state)
{
	struct rig *rig = *state;

	rig->policy.ttl_ms = HOUR_MS;
	upkeep_acknowledge(rig, "s", 0);
	upkeep_publish_once(rig, 20000, 1);
	upkeep_wait(rig, 2 * MINUTE_MS);
	upkeep_publish_once(rig, 1, 1);
	upkeep_wait(rig, 59 * MINUTE_MS);
	rig->disk.miss_state = test_seed();

	struct peer *consumer = rig_connect(rig, 1);
	peer_subscribe(consumer, 1, TOPIC, "s", SUBSCRIPTION_EXCLUSIVE);
	while (!peer_next(rig, consumer))
		for (unsigned node = 0; node <= RIG_SHARDS; node++)
			rig_step(rig, node);
	assert_int_equal(upkeep_first_unacked(rig, "s"), 20000);
	assert_int_equal(next_delivery(rig, consumer), 20000);
}

static void a_visit_expires_the_backlog_and_frees_its_space(void **state)
{
	struct rig *rig = *state;

	rig->policy.ttl_ms = HOUR_MS;
	upkeep_acknowledge(rig, "s", 0);
	upkeep_publish_once(rig, 100, 10);
	upkeep_wait(rig, 2 * MINUTE_MS);
	upkeep_visit_when_due(rig);
	assert_int_equal(rig_log(rig)->first_entry, 100);
	assert_int_equal(upkeep_last_report().due_ms, DUE_NEVER);
}

static void the_ttl_reaches_a_subscription_that_starts_among_old_entries(void **state)
{
	struct rig *rig = *state;

	rig->policy.ttl_ms = 20 * SECOND_MS;
	rig->policy.retention_ms = rig->policy.retention_bytes = RETAIN_WITHOUT_LIMIT;
	upkeep_publish_once(rig, 10, 10);
	upkeep_wait(rig, 30 * SECOND_MS);
	upkeep_publish_once(rig, 10, 10);
	upkeep_acknowledge(rig, "first", 15);
	upkeep_wait(rig, 2 * SECOND_MS);
	upkeep_acknowledge(rig, "second", 0);
	upkeep_wait(rig, 2 * SECOND_MS);
	assert_int_equal(upkeep_first_unacked(rig, "second"), 10);
	assert_int_equal(rig_log(rig)->first_entry, 0);
}

static void the_ttl_undoes_a_seek_back_to_old_entries(void **state)
{
	struct rig *rig = *state;
	Pb__MessageId first = id_of_entry(0);
	Pb__Seek seek = PB__SEEK__INIT;

	rig->policy.ttl_ms = 20 * SECOND_MS;
	rig->policy.retention_ms = rig->policy.retention_bytes = RETAIN_WITHOUT_LIMIT;
	upkeep_publish_once(rig, 10, 10);
	upkeep_acknowledge(rig, "s", 10);
	upkeep_wait(rig, 30 * SECOND_MS);
	upkeep_publish_once(rig, 10, 10);
	upkeep_wait(rig, 2 * SECOND_MS);

	seek.consumer_id = 1;
	seek.message_id = &first;
	PEER_REQUEST(rig_consumer(rig, 1, TOPIC, "s", SUBSCRIPTION_EXCLUSIVE), COMMAND_SEEK, seek,
		     &seek);
	rig_settle(rig);
	assert_int_equal(upkeep_first_unacked(rig, "s"), 0);
	upkeep_wait(rig, 2 * SECOND_MS);
	assert_int_equal(upkeep_first_unacked(rig, "s"), 10);
}

static void a_caught_up_topic_costs_no_checks(void **state)
{
	struct rig *rig = *state;

	rig->policy.ttl_ms = 20 * SECOND_MS;
	rig->policy.backlog_bytes = (struct backlog_quota){ true, QUOTA_HOLD_PRODUCERS, MIB };
	rig->policy.backlog_age_ms = (struct backlog_quota){ true, QUOTA_HOLD_PRODUCERS, HOUR_MS };
	upkeep_publish(rig, rig_producer(rig, 0, TOPIC), 10, 10);
	upkeep_acknowledge(rig, "s", 10);
	upkeep_wait(rig, MINUTE_MS);

	uint64_t checks = rig_counter(rig, "upkeep_checks");
	upkeep_wait(rig, 100 * HOUR_MS);
	assert_int_equal(rig_counter(rig, "upkeep_checks"), checks);
}

static void a_large_backlog_bars_producers_until_it_shrinks(void **state)
{
	struct rig *rig = *state;

	upkeep_acknowledge(rig, "s", 0);
	for (size_t i = 0; i < ARRAY_LEN(barring); i++) {
		rig->policy.backlog_bytes =
			(struct backlog_quota){ true, barring[i].action, 10000 };
		rig_set_policy(rig, TOPIC);

		struct peer *producer = rig_producer(rig, 0, TOPIC);
		upkeep_publish(rig, producer, 9, 1000);
		upkeep_wait(rig, 10 * SECOND_MS);
		upkeep_publish(rig, producer, 1, 1000);
		expect_refusal(rig, barring[i].error);
		upkeep_wait(rig, 4 * SECOND_MS);
		peer_expect_nothing(rig, producer);
		upkeep_wait(rig, 3 * SECOND_MS);
		peer_expect(rig, producer, COMMAND_CLOSE_PRODUCER);

		rig_unload(rig);
		expect_refusal(rig, barring[i].error);
		assert_int_equal(upkeep_first_unacked(rig, "s"), 10 * i);
		upkeep_acknowledge(rig, "s", 10 * i + 1);
		upkeep_publish_once(rig, 0, 0);
		upkeep_acknowledge(rig, "s", 10 * i + 10);
	}
	assert_int_equal(rig_counter(rig, "quota_producer_closures"), 2);
	assert_int_equal(rig_counter(rig, "quota_producers_refused"), 4);
}

static void an_old_backlog_bars_producers_until_it_is_consumed(void **state)
{
	struct rig *rig = *state;

	rig->disk.miss_state = test_seed();
	upkeep_acknowledge(rig, "s", 0);
	for (size_t i = 0; i < ARRAY_LEN(barring); i++) {
		rig->policy.backlog_age_ms =
			(struct backlog_quota){ true, barring[i].action, 20 * SECOND_MS };
		rig_set_policy(rig, TOPIC);

		struct peer *producer = rig_producer(rig, 0, TOPIC);
		upkeep_publish(rig, producer, 5, 10);
		upkeep_wait(rig, 19 * SECOND_MS);
		upkeep_publish(rig, producer, 5, 10);
		upkeep_wait(rig, 4 * SECOND_MS);
		peer_expect(rig, producer, COMMAND_CLOSE_PRODUCER);
		upkeep_acknowledge(rig, "s", 10 * i + 4);
		expect_refusal(rig, barring[i].error);

		rig_unload(rig);
		expect_refusal(rig, barring[i].error);
		upkeep_acknowledge(rig, "s", 10 * i + 5);
		upkeep_publish_once(rig, 0, 0);
		upkeep_acknowledge(rig, "s", 10 * i + 10);
	}
}

static void entries_that_no_subscription_needs_are_no_backlog(void **state)
{
	struct rig *rig = *state;

	rig->policy.backlog_bytes = (struct backlog_quota){ true, QUOTA_FAIL_PRODUCERS, 0 };
	rig->policy.backlog_age_ms =
		(struct backlog_quota){ true, QUOTA_FAIL_PRODUCERS, SECOND_MS };

	struct peer *producer = rig_producer(rig, 0, TOPIC);
	upkeep_publish(rig, producer, 10, 1000);
	upkeep_wait(rig, 30 * SECOND_MS);
	peer_expect_nothing(rig, producer);
	upkeep_publish_once(rig, 1, 10);
}

static void eviction_by_size_leaves_nine_tenths_and_the_producers(void **state)
{
	struct rig *rig = *state;

	rig->policy.backlog_bytes = (struct backlog_quota){ true, QUOTA_EVICT_BACKLOG, 1020000 };
	upkeep_acknowledge(rig, "slow", 0);

	struct peer *producer = rig_producer(rig, 0, TOPIC);
	upkeep_publish(rig, producer, 20, 100000);
	upkeep_acknowledge(rig, "fast", 15);
	upkeep_publish_once(rig, 0, 0);
	upkeep_wait(rig, 7 * SECOND_MS);
	assert_int_equal(upkeep_first_unacked(rig, "slow"), 11);
	assert_int_equal(upkeep_first_unacked(rig, "fast"), 15);
	assert_int_equal(rig_counter(rig, "quota_entries_evicted"), 11);

	upkeep_publish(rig, producer, 2, 100000);
	rig_unload(rig);
	upkeep_visit_when_due(rig);
	assert_int_equal(upkeep_first_unacked(rig, "slow"), 13);
	assert_int_equal(upkeep_last_report().due_ms, DUE_NEVER);
}

static void eviction_by_age_works_loaded_and_unloaded(void **state)
{
	struct rig *rig = *state;

	rig->policy.backlog_age_ms = (struct backlog_quota){ true, QUOTA_EVICT_BACKLOG, 20000 };
	upkeep_acknowledge(rig, "s", 0);

	struct peer *producer = rig_producer(rig, 0, TOPIC);
	upkeep_publish(rig, producer, 5, 10);
	upkeep_wait(rig, 20 * SECOND_MS);
	assert_int_equal(upkeep_first_unacked(rig, "s"), 0);
	upkeep_publish(rig, producer, 5, 10);
	upkeep_wait(rig, 3 * SECOND_MS);
	assert_int_equal(upkeep_first_unacked(rig, "s"), 5);
	peer_expect_nothing(rig, producer);

	rig_unload(rig);
	while (upkeep_last_report().due_ms != DUE_NEVER)
		upkeep_visit_when_due(rig);
	assert_int_equal(rig_counter(rig, "quota_entries_evicted"), 10);
}

/* Entry i is published at times_ms[i], among random waits, unloads and crashes. */
static void nothing_expires_early_or_stays_for_long(void **state)
{
	struct rig *rig = *state;
	uint64_t random = test_seed(), times_ms[400], count = 0;

	rig->policy.ttl_ms = 30 * SECOND_MS;
	rig->disk.miss_state = random;
	upkeep_acknowledge(rig, "s", 0);
	while (count < ARRAY_LEN(times_ms)) {
		uint64_t choice = random_next(&random) % 16;

		if (choice == 0) {
			rig_unload(rig);
		} else if (choice == 1) {
			rig_crash(rig);
			upkeep_visit_now(rig, (struct upkeep_visit){ 0 });
		} else if (choice < 5) {
			times_ms[count++] = upkeep_now_ms(rig);
			upkeep_publish_once(rig, 1, 10);
		} else {
			upkeep_wait(rig, random_next(&random) % SECOND_MS);
		}
		if (upkeep_last_report().due_ms <= upkeep_now_ms(rig))
			upkeep_visit_now(rig, (struct upkeep_visit){ 0 });

		uint64_t first = upkeep_first_unacked(rig, "s"), now_ms = upkeep_now_ms(rig);
		if (first)
			assert_true(times_ms[first - 1] + rig->policy.ttl_ms < now_ms);
		if (first < count)
			assert_true(now_ms < times_ms[first] + rig->policy.ttl_ms + 6 * SECOND_MS);
	}
}

static void send_ttl(struct rig *rig, uint64_t ttl_ms)
{
	struct policy_order order = { .policy = rig->policy };

	order.policy.ttl_ms = ttl_ms;
	mail_send(rig->control, rig_owner(rig, TOPIC),
		  MAIL_WITH_TEXT(MAIL_SET_POLICY, &order, TOPIC));
}

static void a_visit_is_answered_when_a_policy_cuts_its_check_short(void **state)
{
	struct rig *rig = *state;
	struct errand_order order = { .kind = ERRAND_UPKEEP };
	char name[16];

	for (unsigned i = 0; i < 50; i++) {
		snprintf(name, sizeof(name), "s%u", i);
		upkeep_acknowledge(rig, name, 0);
	}
	upkeep_publish_once(rig, 1000, 1);
	upkeep_wait(rig, 30 * SECOND_MS);

	/* Nothing but the check may wake the errand. */
	rig->disk.holds_syncs = true;
	send_ttl(rig, SECOND_MS);
	mail_send(rig->control, rig_owner(rig, TOPIC), MAIL_WITH_TEXT(MAIL_ERRAND, &order, TOPIC));
	send_ttl(rig, 0);
	rig_settle(rig);
	rig->disk.holds_syncs = false;
	assert_true(rig->errand.is_done);
	assert_int_equal(upkeep_first_unacked(rig, "s49"), 0);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		UPKEEP_TEST(the_ttl_acknowledges_old_entries_on_every_subscription),
		UPKEEP_TEST(the_ttl_ignores_the_producers_clock),
		UPKEEP_TEST(expiry_frees_a_consumer_at_its_limit_of_unacknowledged_entries),
		UPKEEP_TEST(nobody_gets_what_expired_while_the_topic_was_unloaded),
		UPKEEP_TEST(a_visit_expires_the_backlog_and_frees_its_space),
		UPKEEP_TEST(the_ttl_reaches_a_subscription_that_starts_among_old_entries),
		UPKEEP_TEST(the_ttl_undoes_a_seek_back_to_old_entries),
		UPKEEP_TEST(a_caught_up_topic_costs_no_checks),
		UPKEEP_TEST(a_large_backlog_bars_producers_until_it_shrinks),
		UPKEEP_TEST(an_old_backlog_bars_producers_until_it_is_consumed),
		UPKEEP_TEST(entries_that_no_subscription_needs_are_no_backlog),
		UPKEEP_TEST(eviction_by_size_leaves_nine_tenths_and_the_producers),
		UPKEEP_TEST(eviction_by_age_works_loaded_and_unloaded),
		UPKEEP_TEST(nothing_expires_early_or_stays_for_long),
		UPKEEP_TEST(a_visit_is_answered_when_a_policy_cuts_its_check_short),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
