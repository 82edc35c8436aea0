/* When an unused subscription expires, and when a partition may be deleted as inactive. */
#include "tests/unit/shard/upkeeping.h"

static const struct upkeep_visit plain_visit, weighing_visit = { .weighs_deletion = true };

static void delete_when(struct rig *rig, enum inactive_mode mode, uint64_t inactive_ms)
{
	rig->policy.inactive_mode = mode;
	rig->policy.inactive_ms = inactive_ms;
	rig_set_policy(rig, TOPIC);
}

static void a_subscription_expires_only_after_its_last_consumer(void **state)
{
	struct rig *rig = *state;

	rig->policy.subscription_expiry_ms = 30 * SECOND_MS;
	rig_producer(rig, 0, TOPIC);

	struct peer *first = rig_consumer(rig, 1, TOPIC, "s", SUBSCRIPTION_SHARED);
	struct peer *second = rig_consumer(rig, 2, TOPIC, "s", SUBSCRIPTION_SHARED);
	rig_hang_up(rig, first);
	upkeep_wait(rig, HOUR_MS);
	rig_hang_up(rig, second);
	upkeep_wait(rig, 29 * SECOND_MS);
	upkeep_acknowledge(rig, "s", 0);
	upkeep_wait(rig, 29 * SECOND_MS);
	assert_non_null(upkeep_find_cursor(rig, "s"));
	upkeep_wait(rig, 3 * SECOND_MS);
	assert_null(upkeep_find_cursor(rig, "s"));
	assert_null(log_find_note(rig_log(rig), "upkeep/idle/s"));
	assert_int_equal(rig_counter(rig, "subscriptions_expired"), 1);
}

static void idle_time_survives_unloads_crashes_and_visits(void **state)
{
	struct rig *rig = *state;

	upkeep_acknowledge(rig, "s", 0);
	rig_crash(rig);
	upkeep_wait(rig, 30 * MINUTE_MS);
	rig->policy.subscription_expiry_ms = HOUR_MS;
	upkeep_visit_now(rig, plain_visit);
	upkeep_wait(rig, 29 * MINUTE_MS);
	upkeep_publish_once(rig, 1, 10);
	rig_unload(rig);
	assert_non_null(upkeep_find_cursor(rig, "s"));
	assert_in_range(upkeep_last_report().due_ms - upkeep_now_ms(rig), MINUTE_MS, 5 * MINUTE_MS);
	upkeep_visit_when_due(rig);
	assert_null(upkeep_find_cursor(rig, "s"));
}

static void a_crash_under_a_consumer_starts_the_idle_time_anew(void **state)
{
	struct rig *rig = *state;

	rig->policy.subscription_expiry_ms = HOUR_MS;
	upkeep_acknowledge(rig, "s", 0);

	struct peer *consumer = rig_connect(rig, 1);
	rig->disk.holds_syncs = true;
	peer_subscribe(consumer, 1, TOPIC, "s", SUBSCRIPTION_EXCLUSIVE);
	peer_expect_nothing(rig, consumer);
	rig->disk.holds_syncs = false;
	peer_expect(rig, consumer, COMMAND_SUCCESS);
	upkeep_wait(rig, 5 * HOUR_MS);
	rig_crash(rig);
	assert_int_equal(upkeep_last_report().due_ms, DUE_AFTER_RESTART);

	upkeep_wait(rig, 5 * HOUR_MS);
	upkeep_visit_now(rig, plain_visit);
	upkeep_wait(rig, 59 * MINUTE_MS);
	upkeep_visit_now(rig, plain_visit);
	assert_non_null(upkeep_find_cursor(rig, "s"));
	upkeep_visit_when_due(rig);
	assert_null(upkeep_find_cursor(rig, "s"));
}

static void a_consumer_that_comes_before_the_visit_keeps_its_subscription(void **state)
{
	struct rig *rig = *state;

	rig->policy.subscription_expiry_ms = HOUR_MS;
	upkeep_publish_once(rig, 5, 10);
	upkeep_acknowledge(rig, "late", 3);
	upkeep_acknowledge(rig, "gone", 0);
	upkeep_wait(rig, 61 * MINUTE_MS);
	rig_consumer(rig, 1, TOPIC, "late", SUBSCRIPTION_EXCLUSIVE);
	upkeep_wait(rig, 2 * SECOND_MS);
	assert_int_equal(upkeep_first_unacked(rig, "late"), 3);
	assert_null(upkeep_find_cursor(rig, "gone"));
}

static void many_subscriptions_expire_in_one_visit(void **state)
{
	struct rig *rig = *state;
	char name[16];

	rig->policy.subscription_expiry_ms = HOUR_MS;
	for (unsigned i = 0; i < 200; i++) {
		snprintf(name, sizeof(name), "s%u", i);
		upkeep_acknowledge(rig, name, 0);
	}
	rig_unload(rig);
	upkeep_visit_when_due(rig);
	assert_int_equal(rig_counter(rig, "subscriptions_expired"), 200);
}

static void expect_grace_after_a_start(struct rig *rig, uint64_t rule_ms, uint64_t grace_ms)
{
	void *second_state;

	rig->policy.subscription_expiry_ms = rule_ms;
	delete_when(rig, INACTIVE_WHEN_CAUGHT_UP, rule_ms);
	upkeep_acknowledge(rig, "s", 0);
	rig_unload(rig);

	/* Other shards, which start on the same disk a day later. */
	rig_set_up(&second_state);
	struct rig *second = second_state;
	second->now_us = rig->now_us + 24 * HOUR_MS * MILLISECOND_US;
	second->policy = rig->policy;
	second->disk = rig->disk;
	rig->disk.logs = NULL;
	rig_settle(second);

	upkeep_wait(second, grace_ms - SECOND_MS);
	assert_int_equal(upkeep_visit_now(second, plain_visit), ACTIVITY_RECENT);
	assert_non_null(upkeep_find_cursor(second, "s"));
	upkeep_wait(second, SECOND_MS);
	assert_int_equal(upkeep_visit_now(second, plain_visit), ACTIVITY_CEASED);
	assert_null(upkeep_find_cursor(second, "s"));
	rig_tear_down(&second_state);
}

static void clients_get_time_to_come_back_after_a_start(void **state)
{
	expect_grace_after_a_start(*state, HOUR_MS, 5 * MINUTE_MS);
}

static void the_default_rule_outlasts_a_clients_longest_backoff(void **state)
{
	expect_grace_after_a_start(*state, MINUTE_MS, 2 * MINUTE_MS);
}

static void a_leap_of_the_clock_takes_nothing_that_was_just_used(void **state)
{
	struct rig *rig = *state;

	rig->policy.subscription_expiry_ms = MINUTE_MS;
	delete_when(rig, INACTIVE_WHEN_CAUGHT_UP, MINUTE_MS);
	upkeep_acknowledge(rig, "s", 0);
	for (unsigned shard = 0; shard < RIG_SHARDS; shard++)
		shard_step(rig->shards[shard], rig->now_us, upkeep_now_ms(rig) + HOUR_MS);
	upkeep_wait(rig, 2 * SECOND_MS);
	assert_non_null(upkeep_find_cursor(rig, "s"));
	assert_int_equal(upkeep_visit_now(rig, plain_visit), ACTIVITY_RECENT);

	/* The rig's wall clock has to catch up with the leap first. */
	upkeep_wait(rig, HOUR_MS + 2 * MINUTE_MS);
	assert_int_equal(upkeep_visit_now(rig, plain_visit), ACTIVITY_CEASED);
	assert_null(upkeep_find_cursor(rig, "s"));
}

static void a_loaded_partition_closes_and_asks_once_it_is_inactive(void **state)
{
	struct rig *rig = *state;

	delete_when(rig, INACTIVE_WITHOUT_SUBSCRIPTIONS, 20 * SECOND_MS);

	struct peer *producer = rig_producer(rig, 0, TOPIC);
	upkeep_wait(rig, HOUR_MS);
	assert_int_equal(upkeep_visit_now(rig, plain_visit), ACTIVITY_RECENT);
	rig_hang_up(rig, producer);
	upkeep_wait(rig, 19 * SECOND_MS);
	upkeep_publish_once(rig, 1, 10);
	upkeep_wait(rig, 19 * SECOND_MS);
	assert_int_equal(upkeep_visit_now(rig, plain_visit), ACTIVITY_RECENT);
	assert_int_equal(upkeep_last_report().due_ms, DUE_AFTER_RESTART);
	upkeep_wait(rig, 3 * SECOND_MS);
	assert_true(upkeep_last_report().asks_for_deletion);
	assert_int_equal(rig_counter(rig, "partitions_loaded"), 0);
}

static void a_visit_is_no_activity_but_a_client_is(void **state)
{
	struct rig *rig = *state;

	delete_when(rig, INACTIVE_WITHOUT_SUBSCRIPTIONS, HOUR_MS);
	upkeep_publish_once(rig, 1, 10);

	uint64_t due_ms = upkeep_now_ms(rig) + HOUR_MS;
	for (unsigned i = 0; i < 5; i++) {
		upkeep_wait(rig, 10 * MINUTE_MS);
		assert_int_equal(upkeep_visit_now(rig, plain_visit), ACTIVITY_RECENT);
		assert_int_equal(upkeep_last_report().due_ms, due_ms);
	}
	assert_int_equal(upkeep_visit_when_due(rig), ACTIVITY_CEASED);
	assert_true(upkeep_last_report().asks_for_deletion);

	assert_int_equal(upkeep_visit_now(rig, weighing_visit), ACTIVITY_CEASED);
	assert_int_equal(upkeep_last_report().activity, ACTIVITY_CEASED);
	assert_false(upkeep_last_report().asks_for_deletion);

	upkeep_publish_once(rig, 0, 0);
	assert_int_equal(upkeep_last_report().activity, ACTIVITY_RECENT);
	rig_unload(rig);
	assert_int_equal(upkeep_last_report().activity, ACTIVITY_RECENT);
	assert_int_equal(upkeep_last_report().due_ms, upkeep_now_ms(rig) + HOUR_MS);
}

static void a_crash_under_a_producer_starts_the_inactive_time_anew(void **state)
{
	struct rig *rig = *state;

	delete_when(rig, INACTIVE_WITHOUT_SUBSCRIPTIONS, HOUR_MS);
	upkeep_publish_once(rig, 1, 10);
	rig_producer(rig, 0, TOPIC);
	upkeep_wait(rig, 2 * HOUR_MS);
	rig_crash(rig);
	assert_int_equal(upkeep_visit_now(rig, plain_visit), ACTIVITY_RECENT);
	assert_int_equal(upkeep_last_report().due_ms, upkeep_now_ms(rig) + HOUR_MS);
}

static void what_keeps_a_partition_active_depends_on_the_policy(void **state)
{
	static const struct {
		const char *name;
		enum inactive_mode mode;
		bool is_subscribed, has_backlog;
		uint64_t retention_ms, compaction_threshold;
		enum activity want;
	} cases[] = {
		{ "off", INACTIVE_NEVER_DELETED, false, false, 0, 0, ACTIVITY_RECENT },
		{ "bare", INACTIVE_WITHOUT_SUBSCRIPTIONS, false, false, 0, 0, ACTIVITY_CEASED },
		{ "bare, other mode", INACTIVE_WHEN_CAUGHT_UP, false, false, 0, 0,
		  ACTIVITY_CEASED },
		{ "retention over", INACTIVE_WHEN_CAUGHT_UP, false, false, HOUR_MS, 0,
		  ACTIVITY_CEASED },
		{ "retained", INACTIVE_WHEN_CAUGHT_UP, false, false, 3 * HOUR_MS, 0,
		  ACTIVITY_RECENT },
		{ "retained for good", INACTIVE_WHEN_CAUGHT_UP, false, false, RETAIN_WITHOUT_LIMIT,
		  0, ACTIVITY_RECENT },
		{ "compacted", INACTIVE_WHEN_CAUGHT_UP, false, false, 0, MIB, ACTIVITY_RECENT },
		{ "subscribed", INACTIVE_WITHOUT_SUBSCRIPTIONS, true, false, 0, 0,
		  ACTIVITY_RECENT },
		{ "caught up", INACTIVE_WHEN_CAUGHT_UP, true, false, 0, 0, ACTIVITY_CEASED },
		{ "behind", INACTIVE_WHEN_CAUGHT_UP, true, true, 0, 0, ACTIVITY_RECENT },
	};
	struct rig *rig = *state;

	rig->policy.retention_bytes = RETAIN_WITHOUT_LIMIT;
	for (size_t i = 0; i < ARRAY_LEN(cases); i++) {
		rig->policy.retention_ms = cases[i].retention_ms;
		rig->policy.compaction_threshold_bytes = cases[i].compaction_threshold;
		delete_when(rig, cases[i].mode, MINUTE_MS);
		upkeep_publish_once(rig, 1, 10);
		if (cases[i].is_subscribed)
			upkeep_acknowledge(rig, "s", i + !cases[i].has_backlog);
		upkeep_wait(rig, 2 * HOUR_MS);
		if (upkeep_visit_now(rig, plain_visit) != cases[i].want)
			fail_msg("%s", cases[i].name);
	}
}

static void the_inactive_time_starts_when_the_last_subscription_expires(void **state)
{
	struct rig *rig = *state;

	rig->policy.subscription_expiry_ms = HOUR_MS;
	delete_when(rig, INACTIVE_WITHOUT_SUBSCRIPTIONS, 10 * MINUTE_MS);
	upkeep_acknowledge(rig, "s", 0);
	rig_unload(rig);
	assert_int_equal(upkeep_visit_when_due(rig), ACTIVITY_RECENT);
	assert_null(upkeep_find_cursor(rig, "s"));
	assert_int_equal(upkeep_last_report().due_ms, upkeep_now_ms(rig) + 10 * MINUTE_MS);
	assert_int_equal(upkeep_visit_when_due(rig), ACTIVITY_CEASED);
}

static void a_partition_that_was_never_used_has_no_say_at_first(void **state)
{
	struct rig *rig = *state;

	delete_when(rig, INACTIVE_WITHOUT_SUBSCRIPTIONS, MINUTE_MS);
	assert_int_equal(upkeep_visit_now(rig, weighing_visit), ACTIVITY_NONE_YET);
	assert_int_equal(upkeep_last_report().activity, ACTIVITY_NONE_YET);
	assert_int_equal(upkeep_visit_when_due(rig), ACTIVITY_CEASED);
}

static void a_non_persistent_topic_has_no_upkeep(void **state)
{
	struct rig *rig = *state;

	rig->policy.ttl_ms = rig->policy.subscription_expiry_ms = SECOND_MS;
	rig->policy.backlog_bytes = (struct backlog_quota){ true, QUOTA_FAIL_PRODUCERS, 0 };
	rig_consumer(rig, 1, LIVE_TOPIC, "s", SUBSCRIPTION_SHARED);
	rig_producer(rig, 0, LIVE_TOPIC);
	rig_set_policy(rig, LIVE_TOPIC);
	rig_errand(rig, LIVE_TOPIC, ERRAND_UPKEEP, NULL, 0);
	assert_int_equal(rig->errand.error, SERVER_NOT_ALLOWED);
	assert_int_equal(rig_counter(rig, "upkeep_checks"), 0);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		UPKEEP_TEST(a_subscription_expires_only_after_its_last_consumer),
		UPKEEP_TEST(idle_time_survives_unloads_crashes_and_visits),
		UPKEEP_TEST(a_crash_under_a_consumer_starts_the_idle_time_anew),
		UPKEEP_TEST(a_consumer_that_comes_before_the_visit_keeps_its_subscription),
		UPKEEP_TEST(many_subscriptions_expire_in_one_visit),
		UPKEEP_TEST(clients_get_time_to_come_back_after_a_start),
		UPKEEP_TEST(the_default_rule_outlasts_a_clients_longest_backoff),
		UPKEEP_TEST(a_leap_of_the_clock_takes_nothing_that_was_just_used),
		UPKEEP_TEST(a_loaded_partition_closes_and_asks_once_it_is_inactive),
		UPKEEP_TEST(a_visit_is_no_activity_but_a_client_is),
		UPKEEP_TEST(a_crash_under_a_producer_starts_the_inactive_time_anew),
		UPKEEP_TEST(what_keeps_a_partition_active_depends_on_the_policy),
		UPKEEP_TEST(the_inactive_time_starts_when_the_last_subscription_expires),
		UPKEEP_TEST(a_partition_that_was_never_used_has_no_say_at_first),
		UPKEEP_TEST(a_non_persistent_topic_has_no_upkeep),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
