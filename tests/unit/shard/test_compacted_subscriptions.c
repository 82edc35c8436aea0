/* Where a subscription's own state meets the compacted view. */
#include "tests/unit/shard/compaction_rig.h"
#include "tests/unit/shard/consuming.h"

static void ack_all_but(struct rig *rig, struct peer *consumer, int64_t members)
{
	Pb__MessageId id = id_of_entry(0);

	id.ack_set = &members;
	id.n_ack_set = 1;
	ack_and_wait(rig, consumer, id, false);
}

/* Member 0 is acknowledged, and then these messages supersede others. */
static struct peer *return_after_compaction(struct rig *rig, const char *text)
{
	struct peer *consumer = rig_compacted_consumer(rig, "s");

	rig_publish_text(rig, "[a=1,b=1,c=1]", CODEC_NONE);
	ack_all_but(rig, consumer, 6);
	rig_publish_text(rig, text, CODEC_NONE);
	rig_compact(rig);
	peer_flow(consumer, 1, 100);
	return consumer;
}

/* Java's client skips a superseded member, and so would never acknowledge it. */
static void a_partly_acknowledged_batch_loses_its_superseded_members(void **state)
{
	struct rig *rig = *state;
	struct peer *consumer = return_after_compaction(rig, "b=2");

	assert_int_equal(expect_entry(rig, consumer, 0, 0)->ack_set[0], 4);
	expect_entry(rig, consumer, 1, 0);
	ack_all_but(rig, consumer, 3);
	assert_int_equal(ask_for_stats(rig, consumer)->backlog, 1);
}

static void a_batch_whose_survivors_are_all_acknowledged_is_done(void **state)
{
	struct rig *rig = *state;
	struct peer *consumer = return_after_compaction(rig, "[b=2,c=2]");

	expect_entry(rig, consumer, 1, 0);
	assert_int_equal(ask_for_stats(rig, consumer)->backlog, 1);
}

static void a_rollback_finds_its_place_among_survivors_whose_entries_are_gone(void **state)
{
	struct rig *rig = *state;
	Pb__Subscribe request = named_request("r", SUBSCRIPTION_EXCLUSIVE);

	rig_compact(rig);
	rig_publish_text(rig, "a=1", CODEC_NONE);
	rig->now_us += 10 * SECOND_US;
	rig_publish_text(rig, "b=1", CODEC_NONE);
	rig_compact(rig);
	assert_int_equal(rig_expire_entries(rig), 2);

	rig->disk.miss_state = test_seed();
	PB_SET(&request, durable, false);
	PB_SET(&request, read_compacted, true);
	PB_SET(&request, start_message_rollback_duration_sec, rig->now_us / SECOND_US - 5);
	assert_string_equal(peer_read_text(rig, rig_open_consumer(rig, 1, &request), 100), "1:b=1");
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		COMPACTION_TEST(a_partly_acknowledged_batch_loses_its_superseded_members),
		COMPACTION_TEST(a_batch_whose_survivors_are_all_acknowledged_is_done),
		COMPACTION_TEST(a_rollback_finds_its_place_among_survivors_whose_entries_are_gone),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
