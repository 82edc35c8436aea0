/* Which entries the store may drop, and when. The rig's retention check interval is 10 s. */
#include "tests/unit/shard/upkeeping.h"

#define FIRST_KEPT (rig_log(rig)->first_entry)

static void retain(struct rig *rig, uint64_t time_ms, uint64_t bytes)
{
	rig->policy.retention_ms = time_ms;
	rig->policy.retention_bytes = bytes;
	rig_set_policy(rig, TOPIC);
}

static void without_retention_a_small_topic_lingers_until_it_is_quiet(void **state)
{
	struct rig *rig = *state;

	for (unsigned i = 1; i <= 5; i++) {
		upkeep_publish_once(rig, 2, 100);
		upkeep_acknowledge(rig, "s", 2 * i - 1);
		upkeep_wait(rig, 9 * SECOND_MS);
		assert_int_equal(FIRST_KEPT, 0);
	}
	upkeep_wait(rig, 4 * SECOND_MS);
	assert_int_equal(FIRST_KEPT, 9);
}

static void without_retention_a_large_topic_goes_at_once_and_costs_no_checks(void **state)
{
	struct rig *rig = *state;
	struct peer *producer = rig_producer(rig, 0, TOPIC);

	upkeep_acknowledge(rig, "s", 0);
	upkeep_publish(rig, producer, 100, 1000);
	upkeep_acknowledge(rig, "s", 90);
	assert_int_equal(FIRST_KEPT, 90);

	upkeep_wait(rig, 2 * SECOND_MS);
	uint64_t checks = rig_counter(rig, "upkeep_checks");
	for (unsigned i = 0; i < 10; i++) {
		upkeep_publish(rig, producer, 1, 10);
		upkeep_wait(rig, HOUR_MS);
	}
	assert_int_equal(rig_counter(rig, "upkeep_checks"), checks);
	upkeep_acknowledge(rig, "s", 110);
	assert_int_equal(FIRST_KEPT, 110);
}

static void without_a_subscription_entries_stay_as_in_an_open_ledger(void **state)
{
	struct rig *rig = *state;
	struct peer *producer = rig_producer(rig, 0, TOPIC);

	for (unsigned i = 0; i < 51; i++)
		upkeep_publish(rig, producer, 1000, 1);
	upkeep_wait(rig, 9 * MINUTE_MS);
	assert_int_equal(FIRST_KEPT, 0);
	upkeep_wait(rig, 2 * MINUTE_MS);
	assert_int_equal(FIRST_KEPT, 1000);

	upkeep_publish(rig, producer, 10, 1);
	upkeep_wait(rig, 228 * MINUTE_MS);
	assert_int_equal(FIRST_KEPT, 1010);
	upkeep_wait(rig, 2 * MINUTE_MS);
	assert_int_equal(FIRST_KEPT, 51000);
}

static void the_last_unsubscribe_takes_back_the_permission(void **state)
{
	struct rig *rig = *state;
	struct peer *consumer = rig_consumer(rig, 1, TOPIC, "s", SUBSCRIPTION_EXCLUSIVE);
	Pb__Unsubscribe unsubscribe = PB__UNSUBSCRIBE__INIT;

	upkeep_publish_once(rig, 100, 1000);
	unsubscribe.consumer_id = 1;
	PEER_REQUEST(consumer, COMMAND_UNSUBSCRIBE, unsubscribe, &unsubscribe);
	peer_expect(rig, consumer, COMMAND_SUCCESS);
	upkeep_wait(rig, 30 * SECOND_MS);
	assert_int_equal(FIRST_KEPT, 0);
}

static void retention_by_time_counts_from_publishing_and_spares_the_backlog(void **state)
{
	struct rig *rig = *state;

	retain(rig, 40 * SECOND_MS, RETAIN_WITHOUT_LIMIT);
	rig->disk.miss_state = test_seed();

	struct peer *producer = rig_producer(rig, 0, TOPIC);
	upkeep_publish(rig, producer, 100, 1000);
	upkeep_wait(rig, 20 * SECOND_MS);
	upkeep_publish(rig, producer, 100, 1000);
	upkeep_acknowledge(rig, "s", 150);
	upkeep_wait(rig, 20 * SECOND_MS);
	assert_int_equal(FIRST_KEPT, 0);
	upkeep_wait(rig, 5 * SECOND_MS);
	assert_int_equal(FIRST_KEPT, 100);
	upkeep_wait(rig, HOUR_MS);
	assert_int_equal(FIRST_KEPT, 150);
	upkeep_acknowledge(rig, "s", 200);
	assert_int_equal(FIRST_KEPT, 200);
}

static void retention_by_size_keeps_at_least_that_much(void **state)
{
	struct rig *rig = *state;

	retain(rig, RETAIN_WITHOUT_LIMIT, 105000);
	upkeep_publish_once(rig, 10, 10000);
	upkeep_wait(rig, 2 * SECOND_MS);
	assert_int_equal(FIRST_KEPT, 0);
	upkeep_publish_once(rig, 20, 10000);
	upkeep_wait(rig, 2 * SECOND_MS);
	assert_int_equal(FIRST_KEPT, 19);

	/* Closing applies it too, so no visit is needed. */
	upkeep_publish_once(rig, 5, 10000);
	rig_unload(rig);
	assert_int_equal(FIRST_KEPT, 24);
	assert_int_equal(upkeep_last_report().due_ms, DUE_NEVER);
}

static void a_reader_holds_nothing_and_is_no_backlog(void **state)
{
	struct rig *rig = *state;
	struct peer *reader = rig_connect(rig, 1);
	Pb__Subscribe subscribe = subscribe_request(1, TOPIC, "reader", SUBSCRIPTION_EXCLUSIVE);

	rig->policy.backlog_bytes = (struct backlog_quota){ true, QUOTA_FAIL_PRODUCERS, 1 };
	retain(rig, 10 * SECOND_MS, RETAIN_WITHOUT_LIMIT);
	PB_SET(&subscribe, durable, false);
	PEER_REQUEST(reader, COMMAND_SUBSCRIBE, subscribe, &subscribe);
	peer_expect(rig, reader, COMMAND_SUCCESS);
	upkeep_publish_once(rig, 10, 10);
	upkeep_wait(rig, 13 * SECOND_MS);
	assert_int_equal(FIRST_KEPT, 10);

	upkeep_publish_once(rig, 1, 10);
	peer_flow(reader, 1, 1);
	assert_int_equal(peer_expect(rig, reader, COMMAND_MESSAGE)->message->message_id->entry_id,
			 10);
}

static void whichever_limit_comes_first_applies(void **state)
{
	struct rig *rig = *state;

	retain(rig, 30 * SECOND_MS, 105000);
	upkeep_publish_once(rig, 30, 10000);
	upkeep_wait(rig, 29 * SECOND_MS);
	assert_int_equal(FIRST_KEPT, 19);
	upkeep_wait(rig, 5 * SECOND_MS);
	assert_int_equal(FIRST_KEPT, 30);
}

static void unlimited_retention_keeps_all_and_needs_no_visit(void **state)
{
	struct rig *rig = *state;

	retain(rig, RETAIN_WITHOUT_LIMIT, RETAIN_WITHOUT_LIMIT);
	upkeep_publish_once(rig, 100, 1000);
	upkeep_acknowledge(rig, "s", 100);
	upkeep_wait(rig, 1000 * HOUR_MS);
	assert_int_equal(FIRST_KEPT, 0);
	assert_int_equal(upkeep_last_report().due_ms, DUE_NEVER);
}

static void a_changed_policy_applies_at_once_in_both_directions(void **state)
{
	struct rig *rig = *state;

	rig->disk.trims = false;
	retain(rig, SECOND_MS, RETAIN_WITHOUT_LIMIT);
	upkeep_publish_once(rig, 10, 10);
	upkeep_wait(rig, 30 * SECOND_MS);
	retain(rig, HOUR_MS, RETAIN_WITHOUT_LIMIT);
	rig->disk.trims = true;
	rig_settle(rig);
	assert_int_equal(FIRST_KEPT, 0);
	retain(rig, 20 * SECOND_MS, RETAIN_WITHOUT_LIMIT);
	assert_int_equal(FIRST_KEPT, 10);
}

static void what_compaction_has_not_seen_stays(void **state)
{
	struct rig *rig = *state;

	rig->policy.compaction_threshold_bytes = 100 * MIB;
	retain(rig, SECOND_MS, 1);
	upkeep_publish_once(rig, 100, 1000);
	upkeep_wait(rig, HOUR_MS);
	assert_int_equal(FIRST_KEPT, 0);
	assert_int_equal(upkeep_last_report().due_ms, DUE_NEVER);

	rig->policy.compaction_threshold_bytes = 0;
	upkeep_visit_now(rig, (struct upkeep_visit){ 0 });
	assert_int_equal(FIRST_KEPT, 100);
}

static void an_unloaded_topic_is_emptied_in_a_few_visits_and_never_early(void **state)
{
	struct rig *rig = *state;
	uint64_t start_ms = upkeep_now_ms(rig), retention_ms = 1000 * MINUTE_MS;
	unsigned visits = 0;

	retain(rig, retention_ms, RETAIN_WITHOUT_LIMIT);
	rig->disk.miss_state = test_seed();

	struct peer *producer = rig_producer(rig, 0, TOPIC);
	assert_int_equal(upkeep_last_report().due_ms, DUE_AFTER_RESTART);
	for (unsigned i = 0; i < 1000; i++) {
		upkeep_publish(rig, producer, 1, 10);
		rig->now_us += MINUTE_MS * MILLISECOND_US;
	}
	rig_hang_up(rig, producer);
	rig_unload(rig);
	for (; upkeep_last_report().due_ms != DUE_NEVER; visits++) {
		upkeep_visit_when_due(rig);

		uint64_t old_ms = upkeep_now_ms(rig) - retention_ms - start_ms;
		assert_int_equal(FIRST_KEPT, MIN((old_ms + MINUTE_MS - 1) / MINUTE_MS, 1000));
		assert_in_range(visits, 0, 16);
	}
	assert_int_equal(FIRST_KEPT, 1000);
}

static void an_idle_backlog_needs_no_visit(void **state)
{
	struct rig *rig = *state;

	retain(rig, HOUR_MS, RETAIN_WITHOUT_LIMIT);
	upkeep_acknowledge(rig, "s", 0);
	upkeep_publish_once(rig, 10, 10);
	rig_unload(rig);
	assert_int_equal(upkeep_last_report().due_ms, DUE_NEVER);
}

static void entries_whose_time_cannot_be_read_stay(void **state)
{
	struct rig *rig = *state;

	retain(rig, 10 * SECOND_MS, RETAIN_WITHOUT_LIMIT);
	upkeep_publish_once(rig, 100, 10);
	rig->disk.fails_reads = true;
	upkeep_wait(rig, 30 * SECOND_MS);
	assert_int_equal(FIRST_KEPT, 0);
	rig->disk.fails_reads = false;
	upkeep_wait(rig, 15 * SECOND_MS);
	assert_int_equal(FIRST_KEPT, 100);
}

static void snapshot_rarely(struct shard_config *config)
{
	config->topics.dedup_snapshot_entries = 100000;
}

static int set_up_for_a_long_replay(void **state)
{
	return upkeep_set_up_with(state, snapshot_rarely);
}

static void an_unload_spares_what_deduplication_has_not_replayed(void **state)
{
	struct rig *rig = *state;
	Pb__Metadata metadata = PB__METADATA__INIT;
	struct errand_order visit = { .kind = ERRAND_UPKEEP };

	rig->policy.deduplicates = true;
	retain(rig, RETAIN_WITHOUT_LIMIT, 1);

	struct peer *producer = rig_request_producer(rig, 1, producer_request("p", ACCESS_SHARED));
	peer_expect_ready(rig, producer);
	metadata.producer_name = "p";
	for (uint64_t id = 0; id < 3000; id++) {
		metadata.sequence_id = id;
		peer_send(producer, 1,
			  (struct test_message){ .sequence_id = id, .metadata = &metadata });
		peer_expect_receipt(rig, producer, id);
	}
	rig_crash(rig);

	mail_send(rig->control, rig_owner(rig, TOPIC), MAIL_WITH_TEXT(MAIL_ERRAND, &visit, TOPIC));
	while (!log_find_note(rig_log(rig), "sequence/p"))
		for (unsigned node = 0; node <= RIG_SHARDS; node++)
			rig_step(rig, node);
	rig_unload(rig);
	assert_in_range(rig_counter(rig, "dedup_entries_replayed"), 1, 2999);
	assert_int_equal(FIRST_KEPT, 0);

	/* It asks for the visits that finish the replay, and then lets go. */
	for (unsigned visits = 0; upkeep_last_report().due_ms != DUE_NEVER; visits++) {
		assert_in_range(visits, 0, 1);
		upkeep_visit_when_due(rig);
	}
	assert_int_equal(FIRST_KEPT, 2999);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		UPKEEP_TEST(without_retention_a_small_topic_lingers_until_it_is_quiet),
		UPKEEP_TEST(without_retention_a_large_topic_goes_at_once_and_costs_no_checks),
		UPKEEP_TEST(without_a_subscription_entries_stay_as_in_an_open_ledger),
		UPKEEP_TEST(the_last_unsubscribe_takes_back_the_permission),
		UPKEEP_TEST(retention_by_time_counts_from_publishing_and_spares_the_backlog),
		UPKEEP_TEST(retention_by_size_keeps_at_least_that_much),
		UPKEEP_TEST(a_reader_holds_nothing_and_is_no_backlog),
		UPKEEP_TEST(whichever_limit_comes_first_applies),
		UPKEEP_TEST(unlimited_retention_keeps_all_and_needs_no_visit),
		UPKEEP_TEST(a_changed_policy_applies_at_once_in_both_directions),
		UPKEEP_TEST(what_compaction_has_not_seen_stays),
		UPKEEP_TEST(an_unloaded_topic_is_emptied_in_a_few_visits_and_never_early),
		UPKEEP_TEST(an_idle_backlog_needs_no_visit),
		UPKEEP_TEST(entries_whose_time_cannot_be_read_stay),
		cmocka_unit_test_setup_teardown(
			an_unload_spares_what_deduplication_has_not_replayed,
			set_up_for_a_long_replay, rig_tear_down),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
