/* An operator's orders, against a disk that is slow, that fails and that loses what is unsynced. */
#include "dataplane/route/subscription_mail.h"
#include "tests/unit/shard/consuming.h"

#define ENTRIES 100

static void give(struct rig *rig, enum subscription_verb verb, uint64_t number)
{
	struct subscription_order order = {
		.verb = verb, .number = number, .boundary = BOUNDARY_EARLIEST, .name = "s"
	};

	rig_errand(rig, TOPIC, ERRAND_SUBSCRIPTION, &order, sizeof(order));
}

static void expect_answer(struct rig *rig, enum server_error error)
{
	rig_settle(rig);
	assert_true(rig->errand.is_done);
	assert_int_equal(rig->errand.error, error);
}

/* -1 if the backlog is shorter. */
static int64_t peek(struct rig *rig, uint64_t position)
{
	struct entry_query query = { .sought = ENTRY_IN_BACKLOG,
				     .number = position,
				     .subscription = "s" };
	struct entry_position found;

	rig_errand(rig, TOPIC, ERRAND_FIND_ENTRY, &query, sizeof(query));
	expect_answer(rig, SERVER_OK);
	memcpy(&found, rig->errand.tail, sizeof(found));
	return found.entry_id;
}

/* Entry i is published, and reaches the broker, at i + 1 seconds. */
static void fill(struct rig *rig)
{
	struct peer *producer = rig_producer(rig, 0, TOPIC);
	Pb__Metadata metadata = plain_metadata();

	give(rig, VERB_CREATE, 0);
	for (unsigned i = 0; i < ENTRIES; i++) {
		rig->now_us += SECOND_US;
		metadata.publish_time += 1000;
		publish_with(rig, producer, metadata);
	}
	rig_hang_up(rig, producer);
}

static void every_change_waits_for_its_sync_and_holds_back_an_unload(void **state)
{
	static const struct {
		enum subscription_verb verb;
		uint64_t number;
		int64_t first_left;
	} steps[] = {
		{ VERB_SKIP, 7, 7 },
		{ VERB_EXPIRE_BY_AGE, 49500, 50 },
		{ VERB_RESET_TO_TIME, 30500, 30 },
		{ VERB_SKIP_ALL, 0, -1 },
		{ VERB_RESET_TO_BOUNDARY, 0, 0 },
	};
	struct rig *rig = *state;

	fill(rig);
	rig->disk.miss_state = test_seed();
	for (size_t i = 0; i < ARRAY_LEN(steps); i++) {
		rig->disk.holds_syncs = true;
		give(rig, steps[i].verb, steps[i].number);
		rig_order(rig, rig_owner(rig, TOPIC), MAIL_UNLOAD_TOPIC, TOPIC, true);
		rig_settle(rig);
		assert_false(rig->errand.is_done);
		rig->disk.holds_syncs = false;
		expect_answer(rig, SERVER_OK);
		assert_int_equal(peek(rig, 1), steps[i].first_left);
	}
}

static void a_change_that_a_crash_undid_is_reported_as_failed(void **state)
{
	static const enum subscription_verb verbs[] = { VERB_SKIP, VERB_SKIP_ALL, VERB_DELETE,
							VERB_RESET_TO_TIME };
	struct rig *rig = *state;

	fill(rig);
	for (size_t i = 0; i < ARRAY_LEN(verbs); i++) {
		rig->disk.holds_syncs = true;
		give(rig, verbs[i], 5000);
		rig_crash(rig);
		expect_answer(rig, SERVER_PERSISTENCE_ERROR);
		assert_int_equal(peek(rig, 1), 0);
	}
}

static void a_search_that_cannot_read_moves_nothing(void **state)
{
	struct rig *rig = *state;

	fill(rig);
	give(rig, VERB_SKIP, 3);
	rig->disk.fails_reads = true;
	give(rig, VERB_RESET_TO_TIME, 50000);
	expect_answer(rig, SERVER_PERSISTENCE_ERROR);
	give(rig, VERB_EXPIRE_BY_AGE, 0);
	expect_answer(rig, SERVER_PERSISTENCE_ERROR);
	rig->disk.fails_reads = false;
	assert_int_equal(peek(rig, 1), 3);
	assert_int_equal(peek(rig, ENTRIES - 3), ENTRIES - 1);
	assert_int_equal(peek(rig, ENTRIES - 2), -1);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		RIG_TEST(every_change_waits_for_its_sync_and_holds_back_an_unload),
		RIG_TEST(a_change_that_a_crash_undid_is_reported_as_failed),
		RIG_TEST(a_search_that_cannot_read_moves_nothing),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
