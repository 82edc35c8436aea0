/* Readers, seeks, last ids and the end of a topic. */
#include "tests/unit/shard/consuming.h"

#define ENTRIES 100

static Pb__Subscribe reader_request(Pb__MessageId *start)
{
	Pb__Subscribe request = named_request("r", SUBSCRIPTION_EXCLUSIVE);

	PB_SET(&request, durable, false);
	PB_SET(&request, initial_position, 0);
	request.start_message_id = start;
	return request;
}

/* Entry i is published at i + 1 seconds. */
static void publish_timed(struct rig *rig)
{
	struct peer *producer = rig_producer(rig, 0, TOPIC);
	Pb__Metadata metadata = plain_metadata();

	for (unsigned i = 0; i < ENTRIES; i++) {
		metadata.publish_time += 1000;
		publish_with(rig, producer, metadata);
	}
}

static int64_t first_entry_for(struct rig *rig, Pb__Subscribe request)
{
	struct peer *peer = rig_open_consumer(rig, 1, &request);

	peer_flow(peer, 1, 1);

	int64_t first = next_entry_of(rig, peer);
	rig_hang_up(rig, peer);
	return first;
}

static void a_reader_starts_at_the_entry_that_it_names(void **state)
{
	struct rig *rig = *state;
	static const struct {
		int64_t ledger_id, entry_id, first;
	} cases[] = {
		{ -1, -1, 0 },
		{ RIG_LEDGER, -1, 0 },
		{ RIG_LEDGER, 42, 42 },
		{ RIG_LEDGER - 1, 42, 0 },
		{ RIG_LEDGER, ENTRIES, -1 },
		{ RIG_LEDGER + 1, 0, -1 },
		{ INT64_MAX, INT64_MAX, -1 },
	};

	publish_timed(rig);
	for (size_t i = 0; i < ARRAY_LEN(cases); i++) {
		Pb__MessageId start = id_of_entry((uint64_t)cases[i].entry_id);

		start.ledger_id = (uint64_t)cases[i].ledger_id;
		assert_int_equal(first_entry_for(rig, reader_request(&start)), cases[i].first);
	}
	assert_true(list_is_empty(&rig_log(rig)->cursors));
}

static void a_rollback_starts_that_long_ago_even_from_a_cold_disk(void **state)
{
	struct rig *rig = *state;
	Pb__Subscribe request = reader_request(NULL);

	publish_timed(rig);
	rig->now_us = 50 * SECOND_US;
	rig->disk.miss_state = test_seed();
	for (int64_t seconds = 1; seconds < 60; seconds++) {
		PB_SET(&request, start_message_rollback_duration_sec, (uint64_t)seconds);
		assert_int_equal(first_entry_for(rig, request), MAX(50 - seconds, 0));
	}
}

static void expect_seek_done(struct rig *rig, struct peer *peer)
{
	peer_expect(rig, peer, COMMAND_CLOSE_CONSUMER);
	assert_int_equal(peer_expect(rig, peer, COMMAND_SUCCESS)->success->request_id, 9);
}

static void a_readers_place_outlives_its_seek_but_not_for_ever(void **state)
{
	struct rig *rig = *state;
	Pb__Subscribe request = reader_request(NULL);

	publish_timed(rig);
	for (unsigned waits = 0; waits < 2; waits++) {
		struct peer *reader = rig_open_consumer(rig, 1, &request);

		peer_seek_to_time(reader, 30500);
		expect_seek_done(rig, reader);
		rig->now_us += 100 * SECOND_US * waits;
		rig_settle(rig);
		assert_int_equal(first_entry_for(rig, request), waits ? -1 : 30);
	}
}

static void a_seek_is_durable_before_it_is_answered_and_forgets_later_acks(void **state)
{
	struct rig *rig = *state;
	struct peer *seeker = rig_consumer(rig, 1, TOPIC, "s", SUBSCRIPTION_SHARED);
	struct peer *other = rig_consumer(rig, 2, TOPIC, "s", SUBSCRIPTION_SHARED);

	publish_timed(rig);
	ack_and_wait(rig, seeker, id_of_entry(7), false);
	rig->disk.holds_syncs = true;
	peer_seek_to_id(seeker, id_of_entry(7));
	peer_expect_nothing(rig, seeker);
	rig->disk.holds_syncs = false;
	expect_seek_done(rig, seeker);
	peer_expect(rig, other, COMMAND_CLOSE_CONSUMER);
	rig_crash(rig);
	assert_int_equal(first_entry_for(rig, named_request("c", SUBSCRIPTION_SHARED)), 7);
}

static void a_seek_into_a_batch_skips_the_members_before_it(void **state)
{
	struct rig *rig = *state;
	struct peer *peer = rig_consumer(rig, 1, TOPIC, "s", SUBSCRIPTION_EXCLUSIVE);
	Pb__MessageId target = id_of_entry(1);

	publish_batches(rig, 2, 4);
	rig_settle(rig);
	target.ack_set = (int64_t[]){ 0xc };
	target.n_ack_set = 1;
	peer_seek_to_id(peer, target);
	expect_seek_done(rig, peer);
	peer = rig_consumer(rig, 1, TOPIC, "s", SUBSCRIPTION_EXCLUSIVE);
	peer_flow(peer, 1, 1);
	assert_int_equal(expect_entry(rig, peer, 1, 0)->ack_set[0], 0xc);
}

static void a_seek_that_cannot_read_fails_and_moves_nothing(void **state)
{
	struct rig *rig = *state;
	struct peer *peer = rig_consumer(rig, 1, TOPIC, "s", SUBSCRIPTION_EXCLUSIVE);

	publish_timed(rig);
	rig->disk.fails_reads = true;
	peer_seek_to_time(peer, 30500);
	peer_expect_error(rig, peer, SERVER_PERSISTENCE_ERROR);
	peer_get_last_id(peer);
	peer_expect_error(rig, peer, SERVER_PERSISTENCE_ERROR);
	rig->disk.fails_reads = false;
	peer_flow(peer, 1, 1);
	expect_entry(rig, peer, 0, 0);
}

static void seeks_and_last_ids_that_race_with_closes_are_each_answered(void **state)
{
	struct rig *rig = *state;
	uint64_t random = test_seed();

	publish_timed(rig);
	rig->disk.miss_state = random;
	for (unsigned round = 0; round < 300; round++) {
		struct peer *peers[3];

		for (unsigned i = 0; i < ARRAY_LEN(peers); i++)
			peers[i] = rig_consumer(rig, i, TOPIC, "s", SUBSCRIPTION_SHARED);
		for (unsigned i = 0; i < ARRAY_LEN(peers); i++) {
			peer_get_last_id(peers[i]);
			peer_seek_to_time(peers[i], random_below(&random, ENTRIES) * 1000);
			if (random_below(&random, 2))
				peer_close(peers[i], COMMAND_CLOSE_CONSUMER, 1);
		}
		rig_settle(rig);
		for (unsigned i = 0; i < ARRAY_LEN(peers); i++) {
			unsigned answers = 0;

			for (const Pb__Command *command; (command = peer_next(rig, peers[i]));)
				answers += command->error || command->last_message_id_response ||
					   (command->success && command->success->request_id == 9);
			assert_int_equal(answers, 2);
			peers[i]->hung_up = true;
		}
	}
}

static const Pb__LastMessageIdResponse *ask_for_last_id(struct rig *rig, struct peer *peer)
{
	peer_get_last_id(peer);
	return peer_expect(rig, peer, COMMAND_GET_LAST_MESSAGE_ID_RESPONSE)
		->last_message_id_response;
}

static void the_last_id_names_the_last_member_and_what_is_acknowledged(void **state)
{
	struct rig *rig = *state;
	struct peer *peer = rig_consumer(rig, 1, TOPIC, "s", SUBSCRIPTION_EXCLUSIVE);
	const Pb__LastMessageIdResponse *answer = ask_for_last_id(rig, peer);

	assert_int_equal(answer->last_message_id->ledger_id, -1);
	assert_int_equal(answer->last_message_id->entry_id, -1);
	assert_int_equal(answer->mark_delete_position->entry_id, -1);

	publish_batches(rig, 3, 5);
	rig_settle(rig);
	ack_and_wait(rig, peer, id_of_entry(1), true);
	answer = ask_for_last_id(rig, peer);
	assert_int_equal(answer->last_message_id->ledger_id, RIG_LEDGER);
	assert_int_equal(answer->last_message_id->entry_id, 2);
	assert_int_equal(answer->last_message_id->batch_index, 4);
	assert_int_equal(answer->mark_delete_position->entry_id, 1);

	publish_batches(rig, 1, 0);
	rig_settle(rig);
	assert_int_equal(ask_for_last_id(rig, peer)->last_message_id->batch_index, -1);
}

static void what_cannot_be_done_is_refused_by_name(void **state)
{
	struct rig *rig = *state;
	struct peer *live = rig_consumer(rig, 1, LIVE_TOPIC, "s", SUBSCRIPTION_EXCLUSIVE);
	Pb__Subscribe reader = reader_request(NULL),
		      shared = named_request("c", SUBSCRIPTION_SHARED);

	peer_seek_to_time(live, 0);
	assert_non_null(strstr(peer_expect_error(rig, live, SERVER_NOT_ALLOWED), "non-persistent"));
	peer_get_last_id(live);
	assert_non_null(strstr(peer_expect_error(rig, live, SERVER_NOT_ALLOWED), "non-persistent"));

	rig_hang_up(rig, rig_open_consumer(rig, 0, &shared));
	assert_non_null(strstr(
		peer_expect_error(rig, rig_request_consumer(rig, 0, &reader), SERVER_NOT_ALLOWED),
		"durable"));
	PB_SET(&shared, read_compacted, true);
	assert_non_null(strstr(
		peer_expect_error(rig, rig_request_consumer(rig, 0, &shared), SERVER_NOT_ALLOWED),
		"readCompacted"));
}

static void the_end_of_a_terminated_topic_follows_the_last_acknowledgment(void **state)
{
	struct rig *rig = *state;
	struct peer *peer = rig_consumer(rig, 1, TOPIC, "s", SUBSCRIPTION_SHARED);
	Pb__Subscribe reader = reader_request(NULL);

	publish_batches(rig, 1, 0);
	rig_settle(rig);
	rig_errand(rig, TOPIC, ERRAND_TERMINATE, NULL, 0);
	peer_expect_nothing(rig, peer);
	peer_ack(peer, 1, id_of_entry(0), false);
	peer_expect(rig, peer, COMMAND_REACHED_END_OF_TOPIC);

	rig_unload(rig);
	reader.subscription.len = 1;
	reader.subscription.data = (uint8_t *)"r";
	peer_expect(rig, rig_open_consumer(rig, 2, &reader), COMMAND_REACHED_END_OF_TOPIC);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		RIG_TEST(a_reader_starts_at_the_entry_that_it_names),
		RIG_TEST(a_rollback_starts_that_long_ago_even_from_a_cold_disk),
		RIG_TEST(a_readers_place_outlives_its_seek_but_not_for_ever),
		RIG_TEST(a_seek_is_durable_before_it_is_answered_and_forgets_later_acks),
		RIG_TEST(a_seek_into_a_batch_skips_the_members_before_it),
		RIG_TEST(a_seek_that_cannot_read_fails_and_moves_nothing),
		RIG_TEST(seeks_and_last_ids_that_race_with_closes_are_each_answered),
		RIG_TEST(the_last_id_names_the_last_member_and_what_is_acknowledged),
		RIG_TEST(what_cannot_be_done_is_refused_by_name),
		RIG_TEST(the_end_of_a_terminated_topic_follows_the_last_acknowledgment),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
