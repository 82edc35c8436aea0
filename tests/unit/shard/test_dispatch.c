/* Permits, acknowledgments and redelivery, by example. */
#include "tests/unit/shard/consuming.h"

static void a_batch_goes_whole_on_one_permit_and_is_paid_for_later(void **state)
{
	struct rig *rig = *state;
	struct peer *consumer = rig_consumer(rig, 1, TOPIC, "s", SUBSCRIPTION_EXCLUSIVE);

	publish_batches(rig, 2, 10);
	peer_flow(consumer, 1, 1);
	expect_entry(rig, consumer, 0, 0);
	peer_flow(consumer, 1, 9);
	peer_expect_nothing(rig, consumer);
	peer_flow(consumer, 1, 1);
	expect_entry(rig, consumer, 1, 0);
}

static void an_entry_sent_without_a_checksum_is_delivered_with_one(void **state)
{
	struct rig *rig = *state;
	struct peer *consumer = rig_consumer(rig, 1, TOPIC, "s", SUBSCRIPTION_EXCLUSIVE);
	struct entry entry;

	peer_send(rig_producer(rig, 0, TOPIC), 1,
		  (struct test_message){ .payload_len = 9, .without_checksum = true });
	peer_flow(consumer, 1, 1);
	expect_entry(rig, consumer, 0, 0);
	assert_int_equal(entry_parse(&entry, rig->frame.entry, rig->frame.entry_len), ENTRY_OK);
	assert_true(entry.has_checksum && entry.payload_len == 9);
}

static void only_whole_entries_of_this_ledger_are_acknowledged(void **state)
{
	struct rig *rig = *state;
	struct peer *consumer = rig_consumer(rig, 1, TOPIC, "s", SUBSCRIPTION_EXCLUSIVE);
	Pb__MessageId partial = id_of_entry(1), foreign = id_of_entry(2);

	publish_batches(rig, 4, 3);
	rig_settle(rig);
	partial.ack_set = (int64_t[]){ 5 };
	partial.n_ack_set = 1;
	foreign.ledger_id++;
	ack_and_wait(rig, consumer, partial, false);
	ack_and_wait(rig, consumer, partial, true); /* This one covers entry 0. */
	ack_and_wait(rig, consumer, foreign, true);
	ack_and_wait(rig, consumer, id_of_entry(4), true);
	ack_and_wait(rig, consumer, id_of_entry(UINT64_MAX), true);
	ack_and_wait(rig, consumer, id_of_entry(3), false);
	peer_flow(consumer, 1, 100);
	expect_entry(rig, consumer, 1, 0);
	expect_entry(rig, consumer, 2, 0);
	peer_expect_nothing(rig, consumer);
}

static void shared_counts_requested_redeliveries_and_not_disconnects(void **state)
{
	struct rig *rig = *state;
	struct peer *first = rig_consumer(rig, 1, TOPIC, "s", SUBSCRIPTION_SHARED);
	struct peer *second = rig_consumer(rig, 2, TOPIC, "s", SUBSCRIPTION_SHARED);

	publish_batches(rig, 2, 0);
	peer_flow(first, 1, 3);
	expect_entry(rig, first, 0, 0);
	expect_entry(rig, first, 1, 0);
	ack_and_wait(rig, first, id_of_entry(1), true); /* Ignored on Shared. */
	peer_redeliver(second, 1, &(uint64_t){ 0 });    /* Not its own to return. */
	peer_redeliver(first, 1, &(uint64_t){ 1 });
	expect_entry(rig, first, 1, 1);

	peer_flow(second, 1, 10);
	peer_expect_nothing(rig, second);
	first->hung_up = true;
	expect_entry(rig, second, 0, 0);
	expect_entry(rig, second, 1, 1);
}

static struct peer *subscribe_with(struct rig *rig, enum subscription_type type, int32_t priority)
{
	Pb__Subscribe subscribe = subscribe_request(1, TOPIC, "s", type);
	struct peer *peer = rig_connect(rig, (unsigned)priority);

	PB_SET(&subscribe, priority_level, priority);
	PB_SET(&subscribe, consumer_epoch, 3);
	PEER_REQUEST(peer, COMMAND_SUBSCRIBE, subscribe, &subscribe);
	peer_expect(rig, peer, COMMAND_SUCCESS);
	return peer;
}

static void a_lower_priority_gets_only_what_a_higher_has_no_room_for(void **state)
{
	struct rig *rig = *state;
	struct peer *low = subscribe_with(rig, SUBSCRIPTION_SHARED, 1);
	struct peer *high = subscribe_with(rig, SUBSCRIPTION_SHARED, 0);

	peer_flow(low, 1, 100);
	rig_settle(rig);
	peer_flow(high, 1, 50);
	publish_batches(rig, 51, 0);
	for (uint64_t entry_id = 0; entry_id < 50; entry_id++)
		expect_entry(rig, high, entry_id, 0);
	expect_entry(rig, low, 50, 0);
}

static void a_rewind_stamps_messages_with_the_new_epoch(void **state)
{
	struct rig *rig = *state;
	struct peer *consumer = subscribe_with(rig, SUBSCRIPTION_EXCLUSIVE, 0);
	Pb__Redeliver redeliver = PB__REDELIVER__INIT;

	publish_batches(rig, 1, 0);
	peer_flow(consumer, 1, 2);
	assert_int_equal(peer_expect(rig, consumer, COMMAND_MESSAGE)->message->consumer_epoch, 3);
	redeliver.consumer_id = 1;
	PB_SET(&redeliver, consumer_epoch, 4);
	PEER_REQUEST(consumer, COMMAND_REDELIVER, redeliver, &redeliver);
	assert_int_equal(peer_expect(rig, consumer, COMMAND_MESSAGE)->message->consumer_epoch, 4);
}

static void only_a_forced_unsubscribe_evicts_the_other_consumers(void **state)
{
	struct rig *rig = *state;
	struct peer *leaver = subscribe_with(rig, SUBSCRIPTION_SHARED, 0);
	struct peer *other = subscribe_with(rig, SUBSCRIPTION_SHARED, 1);
	Pb__Unsubscribe unsubscribe = PB__UNSUBSCRIBE__INIT;

	unsubscribe.consumer_id = 1;
	PEER_REQUEST(leaver, COMMAND_UNSUBSCRIBE, unsubscribe, &unsubscribe);
	assert_int_equal(peer_expect(rig, leaver, COMMAND_ERROR)->error->error,
			 SERVER_CONSUMER_BUSY);
	peer_expect_nothing(rig, other);

	PB_SET(&unsubscribe, force, true);
	PEER_REQUEST(leaver, COMMAND_UNSUBSCRIBE, unsubscribe, &unsubscribe);
	peer_expect(rig, leaver, COMMAND_SUCCESS);
	peer_expect(rig, other, COMMAND_CLOSE_CONSUMER);
	assert_int_equal(rig_counter(rig, "producers_and_consumers_open"), 0);
}

static void a_waiting_chunk_follows_the_one_that_is_returned(void **state)
{
	struct rig *rig = *state;
	struct peer *producer = rig_producer(rig, 0, TOPIC);
	struct peer *first = rig_consumer(rig, 1, TOPIC, "s", SUBSCRIPTION_SHARED);
	struct peer *second = rig_consumer(rig, 2, TOPIC, "s", SUBSCRIPTION_SHARED);
	Pb__Metadata chunk = plain_metadata();

	chunk.uuid = "u";
	PB_SET(&chunk, num_chunks_from_msg, 2);
	for (int32_t chunk_id = 0; chunk_id < 2; chunk_id++) {
		PB_SET(&chunk, chunk_id, chunk_id);
		publish_with(rig, producer, chunk);
	}
	peer_flow(first, 1, 1);
	expect_entry(rig, first, 0, 0);
	peer_flow(second, 1, 10);
	peer_expect_nothing(rig, second);

	peer_redeliver(first, 1, NULL);
	expect_entry(rig, second, 0, 1);
	expect_entry(rig, second, 1, 0);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		RIG_TEST(a_waiting_chunk_follows_the_one_that_is_returned),
		RIG_TEST(a_batch_goes_whole_on_one_permit_and_is_paid_for_later),
		RIG_TEST(an_entry_sent_without_a_checksum_is_delivered_with_one),
		RIG_TEST(only_whole_entries_of_this_ledger_are_acknowledged),
		RIG_TEST(shared_counts_requested_redeliveries_and_not_disconnects),
		RIG_TEST(a_lower_priority_gets_only_what_a_higher_has_no_room_for),
		RIG_TEST(a_rewind_stamps_messages_with_the_new_epoch),
		RIG_TEST(only_a_forced_unsubscribe_evicts_the_other_consumers),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
