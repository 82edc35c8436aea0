/* What a topic takes from producers: sizes, delays, initial subscriptions, and nothing at its end.
 */
#include "tests/unit/shard/producing.h"

#include "dataplane/wire/hot_commands.h"

#define MAX_MESSAGE_BYTES (5 * MIB)

static struct peer *open_producer(struct rig *rig, unsigned shard)
{
	return rig_producer(rig, shard, TOPIC);
}

static void send_delayed(struct peer *peer, uint64_t sequence_id, int64_t delay_ms)
{
	Pb__Metadata metadata = PB__METADATA__INIT;

	metadata.producer_name = "p";
	metadata.publish_time = 1000000; /* Far ahead of the broker's clock. */
	PB_SET(&metadata, deliver_at_time, (int64_t)metadata.publish_time + delay_ms);
	peer_send(peer, 1,
		  (struct test_message){ .sequence_id = sequence_id, .metadata = &metadata });
}

static void expect_not_allowed(struct rig *rig, struct peer *peer, const char *cause)
{
	const Pb__SendError *error = peer_expect(rig, peer, COMMAND_SEND_ERROR)->send_error;

	assert_int_equal(error->error, SERVER_NOT_ALLOWED);
	assert_non_null(strstr(error->message, cause));
}

static void a_delay_is_limited_only_where_it_would_be_kept(void **state)
{
	struct rig *rig = *state;

	rig->policy.max_delivery_delay_ms = 5000;

	struct peer *peer = open_producer(rig, 0);
	send_delayed(peer, 0, 5000);
	send_delayed(peer, 1, 5001);
	send_delayed(peer, 2, -1);
	assert_int_equal(peer_expect_receipt(rig, peer, 0), 0);
	expect_not_allowed(rig, peer, "delay");
	assert_int_equal(peer_expect_receipt(rig, peer, 2), 1);

	rig->policy.delays_delivery = false;
	rig_set_policy(rig, TOPIC);
	send_delayed(peer, 3, 5001);
	assert_int_equal(peer_expect_receipt(rig, peer, 3), 2);
}

static struct peer *connect_as_libpulsar(struct rig *rig, unsigned shard)
{
	struct peer *peer = memory_transport_dial(&rig->transports[shard]);
	Pb__Connect connect = PB__CONNECT__INIT;

	connect.client_version = "Pulsar-CPP-v4.0.1";
	PB_SET(&connect, protocol_version, 20);
	PEER_REQUEST(peer, COMMAND_CONNECT, connect, &connect);
	peer_expect(rig, peer, COMMAND_CONNECTED);
	return peer;
}

static void a_client_that_cannot_fail_one_send_is_fenced_with_the_cause(void **state)
{
	struct rig *rig = *state;

	rig->policy.max_delivery_delay_ms = 5000;
	for (unsigned shard = 0; shard < RIG_SHARDS; shard++) {
		struct peer *peer = connect_as_libpulsar(rig, shard);

		peer_open_producer(peer, 1, TOPIC, "p");
		peer_expect_ready(rig, peer);
		for (uint64_t id = 0; id < 3; id++)
			send_delayed(peer, id, id == 1 ? 5001 : 0);
		assert_int_equal(peer_expect_receipt(rig, peer, 0), shard);
		peer_expect(rig, peer, COMMAND_CLOSE_PRODUCER);
		peer_open_producer(peer, 1, TOPIC, "p");
		assert_non_null(
			strstr(peer_expect_error(rig, peer, SERVER_PRODUCER_FENCED), "delay"));
	}
	assert_int_equal(rig_log(rig)->next_entry, RIG_SHARDS);
}

static void libpulsar_is_kept_from_reusing_sequence_ids_where_that_is_safe(void **state)
{
	struct rig *rig = *state;

	rig->policy.deduplicates = true;
	for (int is_invented = 0; is_invented < 2; is_invented++) {
		struct peer *peer = connect_as_libpulsar(rig, 0);
		Pb__Producer request = producer_request("p", ACCESS_SHARED);

		PB_SET(&request, epoch, 1);
		PB_SET(&request, user_provided_producer_name, !is_invented);
		PEER_REQUEST(peer, COMMAND_PRODUCER, producer, &request);
		assert_int_equal(peer_expect_ready(rig, peer)->last_sequence_id,
				 is_invented ? INT64_C(1) << 32 : -1);
		peer_send(peer, 1, (struct test_message){ 0 });
		assert_int_equal(peer_expect_receipt(rig, peer, 0), is_invented ? -1 : 0);
		rig_hang_up(rig, peer);
	}
}

static void an_entry_leaves_room_for_its_longest_message_command(void **state)
{
	struct rig *rig = *state;
	struct peer *peer = open_producer(rig, 0);
	struct test_message message = { .payload_len = MAX_MESSAGE_BYTES + FRAME_PADDING_BYTES -
						       ACK_SET_MAX_BYTES };

	peer_send(peer, 1, message);
	assert_int_equal(peer_expect_receipt(rig, peer, 0), 0);
	message.batch_size = 64 * ACK_SET_MAX_WORDS;
	peer_send(peer, 1, message);
	expect_not_allowed(rig, peer, "maxMessageSize");
	message.payload_len = MAX_MESSAGE_BYTES;
	peer_send(peer, 1, message);
	assert_int_equal(peer_expect_receipt(rig, peer, 0), 1);
}

static struct peer *ask_with_subscription(struct rig *rig, enum access_mode mode, const char *name)
{
	Pb__Producer request = producer_request("", mode);

	PB_SET(&request, initial_subscription_name,
	       ((ProtobufCBinaryData){ strlen(name), (uint8_t *)name }));
	return rig_request_producer(rig, 1, request);
}

static void an_initial_subscription_is_made_only_for_a_producer_that_is(void **state)
{
	struct rig *rig = *state;
	struct peer *first = ask_with_subscription(rig, ACCESS_SHARED, "s");

	peer_expect_ready(rig, first);
	peer_expect_error(rig, ask_with_subscription(rig, ACCESS_EXCLUSIVE, "t"),
			  SERVER_PRODUCER_FENCED);
	rig->policy.creates_subscriptions = false;
	rig_set_policy(rig, TOPIC);
	peer_expect_error(rig, ask_with_subscription(rig, ACCESS_EXCLUSIVE_WITH_FENCING, "t"),
			  SERVER_NOT_ALLOWED);
	peer_send(first, 1, (struct test_message){ 0 });
	peer_expect_receipt(rig, first, 0);

	rig_crash(rig);
	peer_expect_ready(rig, ask_with_subscription(rig, ACCESS_SHARED, "s"));

	struct peer *consumer = rig_consumer(rig, 0, TOPIC, "s", SUBSCRIPTION_EXCLUSIVE);
	peer_flow(consumer, 1, 1);
	peer_expect(rig, consumer, COMMAND_MESSAGE);
}

static void expect_terminated_at(struct rig *rig, int64_t entry_id)
{
	const struct entry_position *last = (const void *)rig->errand.tail;

	assert_true(rig->errand.is_done);
	assert_int_equal(rig->errand.error, SERVER_OK);
	assert_int_equal(last->ledger_id, RIG_LEDGER);
	assert_int_equal(last->entry_id, entry_id);
	peer_expect_error(rig, rig_request_producer(rig, 0, producer_request("", ACCESS_SHARED)),
			  SERVER_TOPIC_TERMINATED);
}

static void termination_keeps_what_was_taken_and_lasts(void **state)
{
	struct rig *rig = *state;
	struct peer *peer = open_producer(rig, 0);
	struct peer *waiter =
		rig_request_producer(rig, 1, producer_request("", ACCESS_WAIT_FOR_EXCLUSIVE));

	peer_expect(rig, waiter, COMMAND_PRODUCER_SUCCESS);
	rig->disk.holds_syncs = true;
	peer_send(peer, 1, (struct test_message){ .sequence_id = 0 });
	rig_settle(rig);
	rig_errand(rig, TOPIC, ERRAND_TERMINATE, NULL, 0);
	peer_send(peer, 1, (struct test_message){ .sequence_id = 1 });
	peer_expect_nothing(rig, peer);
	assert_false(rig->errand.is_done);

	rig->disk.holds_syncs = false;
	assert_int_equal(peer_expect_receipt(rig, peer, 0), 0);
	peer_expect(rig, peer, COMMAND_CLOSE_PRODUCER);
	peer_expect_error(rig, waiter, SERVER_TOPIC_TERMINATED);
	expect_terminated_at(rig, 0);

	rig_crash(rig);
	peer_open_producer(peer, 1, TOPIC, "");
	peer_expect_error(rig, peer, SERVER_TOPIC_TERMINATED);
	rig_errand(rig, TOPIC, ERRAND_TERMINATE, NULL, 0);
	expect_terminated_at(rig, 0);
}

static void a_termination_that_a_crash_undid_is_reported_as_failed(void **state)
{
	struct rig *rig = *state;

	rig->disk.holds_syncs = true;
	rig_errand(rig, TOPIC, ERRAND_TERMINATE, NULL, 0);
	rig_crash(rig);
	assert_int_equal(rig->errand.error, SERVER_PERSISTENCE_ERROR);
	open_producer(rig, 0);

	rig_errand(rig, TOPIC, ERRAND_TERMINATE, NULL, 0);
	expect_terminated_at(rig, -1);
	rig_errand(rig, LIVE_TOPIC, ERRAND_TERMINATE, NULL, 0);
	assert_int_equal(rig->errand.error, SERVER_NOT_ALLOWED);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		RIG_TEST(a_delay_is_limited_only_where_it_would_be_kept),
		RIG_TEST(a_client_that_cannot_fail_one_send_is_fenced_with_the_cause),
		RIG_TEST(libpulsar_is_kept_from_reusing_sequence_ids_where_that_is_safe),
		RIG_TEST(an_entry_leaves_room_for_its_longest_message_command),
		RIG_TEST(an_initial_subscription_is_made_only_for_a_producer_that_is),
		RIG_TEST(termination_keeps_what_was_taken_and_lasts),
		RIG_TEST(a_termination_that_a_crash_undid_is_reported_as_failed),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
