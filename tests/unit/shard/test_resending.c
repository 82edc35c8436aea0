/* A Go producer's reopening overtakes SENDs that it queued before an unload. */
#include "tests/unit/shard/producing.h"

static void reopen(struct rig *rig, struct peer *peer)
{
	peer_open_producer(peer, 1, TOPIC, "p");
	peer_expect_ready(rig, peer);
}

static struct peer *go_producer(struct rig *rig, unsigned shard)
{
	struct peer *peer = memory_transport_dial(&rig->transports[shard]);
	Pb__Connect connect = PB__CONNECT__INIT;

	connect.client_version = "Pulsar Go 0.20.0";
	PB_SET(&connect, protocol_version, 20);
	PEER_REQUEST(peer, COMMAND_CONNECT, connect, &connect);
	peer_expect(rig, peer, COMMAND_CONNECTED);
	reopen(rig, peer);
	return peer;
}

static void send_range(struct peer *peer, uint64_t first, uint64_t end)
{
	while (first < end)
		peer_send(peer, 1, (struct test_message){ first++, .payload_len = 10 });
}

static void expect_stored(struct rig *rig, struct peer *peer, uint64_t first, uint64_t end)
{
	while (first < end)
		assert_true(peer_expect_receipt(rig, peer, first++) >= 0);
	peer_expect_nothing(rig, peer);
}

/* Send 0 is stored, while 1 and 2 reach the partition as it drains. */
static void unload_under(struct rig *rig, struct peer *peer)
{
	rig->disk.holds_syncs = true;
	send_range(peer, 0, 1);
	rig_settle(rig);
	rig_unload(rig);
	send_range(peer, 1, 3);
	rig_settle(rig);
	rig->disk.holds_syncs = false;
	peer_expect_receipt(rig, peer, 0);
	peer_expect(rig, peer, COMMAND_CLOSE_PRODUCER);
}

static void overtaken_sends_are_ignored_until_the_resend_starts(void **state)
{
	struct rig *rig = *state;

	for (unsigned shard = 0; shard < RIG_SHARDS; shard++) {
		struct peer *peer = go_producer(rig, shard);

		unload_under(rig, peer);
		reopen(rig, peer);
		send_range(peer, 4, 6);
		peer_expect(rig, peer, COMMAND_CLOSE_PRODUCER);
		/* The next reopening overtakes the first resend in turn. */
		send_range(peer, 1, 2);
		reopen(rig, peer);
		send_range(peer, 2, 6);
		peer_expect(rig, peer, COMMAND_CLOSE_PRODUCER);
		reopen(rig, peer);
		send_range(peer, 1, 6);
		expect_stored(rig, peer, 1, 6);
		assert_int_equal(rig_log(rig)->next_entry, 6 * (shard + 1));
		rig_hang_up(rig, peer);
	}
}

static void a_client_that_gave_up_on_some_reconnects_once_more(void **state)
{
	struct rig *rig = *state;
	struct peer *peer = go_producer(rig, 0);

	rig_unload(rig);
	peer_expect(rig, peer, COMMAND_CLOSE_PRODUCER);
	send_range(peer, 0, 2);
	reopen(rig, peer);
	send_range(peer, 7, 9);
	peer_expect(rig, peer, COMMAND_CLOSE_PRODUCER);
	reopen(rig, peer);
	send_range(peer, 7, 9);
	expect_stored(rig, peer, 7, 9);
}

static void with_nothing_unanswered_any_send_may_follow(void **state)
{
	struct rig *rig = *state;
	struct peer *peer = go_producer(rig, 0);

	rig_unload(rig);
	peer_expect(rig, peer, COMMAND_CLOSE_PRODUCER);
	reopen(rig, peer);
	send_range(peer, 7, 9);
	expect_stored(rig, peer, 7, 9);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		RIG_TEST(overtaken_sends_are_ignored_until_the_resend_starts),
		RIG_TEST(a_client_that_gave_up_on_some_reconnects_once_more),
		RIG_TEST(with_nothing_unanswered_any_send_may_follow),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
