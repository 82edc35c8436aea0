/* A partition that its topic got by growing, with the test as the control plane. */
#include "tests/unit/shard/rig.h"

#define ADDED TOPIC "-partition-1"

static struct {
	unsigned count, shard;
	struct inheritance_mail last;
} queries;

static bool play_control_plane(struct rig *rig, unsigned from, const struct mail *mail)
{
	if (mail->type == MAIL_ASK_INHERITANCE) {
		queries.count++;
		queries.shard = from;
		queries.last = *(const struct inheritance_mail *)mail->head;
		return true;
	}
	if (mail->type != MAIL_RESOLVE_TOPIC || strcmp(mail->tail, ADDED) != 0)
		return false;

	struct topic_answer answer = { .token = ((const struct topic_query *)mail->head)->token,
				       .error = SERVER_OK,
				       .ledger_id = RIG_LEDGER + 1,
				       .epoch = 1,
				       .policy = rig->policy,
				       .was_added = true };

	mail_send(rig->control, from, MAIL(MAIL_TOPIC_RESOLVED, &answer));
	return true;
}

/* Partition 0 has two durable subscriptions and one that is not. */
static struct rig *set_up_topic(void **state)
{
	struct rig *rig = *state;
	struct peer *peer = rig_connect(rig, 0);
	Pb__Subscribe reader = subscribe_request(1, TOPIC, "reader", SUBSCRIPTION_EXCLUSIVE);

	queries.count = 0;
	rig->on_other_mail = play_control_plane;
	rig_consumer(rig, 0, TOPIC, "a", SUBSCRIPTION_EXCLUSIVE);
	rig_consumer(rig, 0, TOPIC, "b", SUBSCRIPTION_SHARED);
	PB_SET(&reader, durable, false);
	PEER_REQUEST(peer, COMMAND_SUBSCRIBE, subscribe, &reader);
	peer_expect(rig, peer, COMMAND_SUCCESS);
	rig_errand(rig, TOPIC, ERRAND_BEQUEATH, NULL, 0);
	assert_int_equal(rig->errand.error, SERVER_OK);
	rig->policy.creates_subscriptions = false;
	return rig;
}

static void answer(struct rig *rig, bool failed)
{
	struct inheritance_mail head = queries.last;

	head.failed = failed;
	mail_send(rig->control, queries.shard,
		  MAIL_WITH_TAIL(MAIL_INHERITANCE, &head, rig->errand.tail, rig->errand.tail_len));
	rig_settle(rig);
}

static struct peer *start_producer(struct rig *rig)
{
	struct peer *peer = rig_connect(rig, 1);

	peer_open_producer(peer, 1, ADDED, "p");
	peer_expect_nothing(rig, peer);
	return peer;
}

static void unload(struct rig *rig)
{
	rig_order(rig, rig_owner(rig, ADDED), MAIL_UNLOAD_TOPIC, ADDED, true);
	rig_settle(rig);
}

static unsigned count_cursors(const struct rig *rig)
{
	const struct log_cursor *cursor;
	unsigned count = 0;

	cds_list_for_each_entry (cursor, &memory_disk_find(&rig->disk, RIG_LEDGER + 1)->cursors,
				 in_log)
		count++;
	return count;
}

static void nobody_publishes_until_the_subscriptions_are_durable(void **state)
{
	struct rig *rig = set_up_topic(state);
	struct peer *producer = start_producer(rig);

	rig->disk.holds_syncs = true;
	answer(rig, false);
	peer_expect_nothing(rig, producer);
	rig->disk.holds_syncs = false;
	peer_expect(rig, producer, COMMAND_PRODUCER_SUCCESS);
	assert_int_equal(count_cursors(rig), 2);

	unload(rig);
	rig_producer(rig, 0, ADDED);
	assert_int_equal(queries.count, 1);
}

static void an_unload_does_not_wait_for_the_answer(void **state)
{
	struct rig *rig = set_up_topic(state);
	struct peer *producer = start_producer(rig);

	unload(rig);
	assert_int_equal(rig->orders_done, 1);
	assert_int_equal(queries.count, 2);
	answer(rig, false);
	answer(rig, false);
	peer_expect(rig, producer, COMMAND_PRODUCER_SUCCESS);
	assert_int_equal(count_cursors(rig), 2);
}

static void without_an_answer_the_client_is_told_to_try_again(void **state)
{
	struct rig *rig = set_up_topic(state);
	struct peer *producer = start_producer(rig);

	answer(rig, true);
	assert_int_equal(peer_expect(rig, producer, COMMAND_ERROR)->error->error,
			 SERVER_SERVICE_NOT_READY);
	answer(rig, false); /* For a partition that has gone. */
	assert_int_equal(count_cursors(rig), 0);

	producer = start_producer(rig);
	answer(rig, false);
	peer_expect(rig, producer, COMMAND_PRODUCER_SUCCESS);
	assert_int_equal(count_cursors(rig), 2);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		RIG_TEST(nobody_publishes_until_the_subscriptions_are_durable),
		RIG_TEST(an_unload_does_not_wait_for_the_answer),
		RIG_TEST(without_an_answer_the_client_is_told_to_try_again),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
