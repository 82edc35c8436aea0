/* The shard's end of the relay, with the test as a control plane that answers when told to. */
#include <stdlib.h>

#include "dataplane/client/relaying.h"
#include "dataplane/client/send_budget.h"
#include "dataplane/route/relay_mail.h"
#include "tests/unit/shard/rig.h"

static struct {
	struct relayed {
		struct relay_reply reply;
		uint64_t request_id;
	} requests[256];
	unsigned asked, answered, notices;
} control;

static bool take_relayed(struct rig *rig, unsigned from, const struct mail *mail)
{
	const struct relay_origin *origin = mail->head;

	(void)rig, (void)from;
	control.notices += mail->type == MAIL_RELAY_NOTICE;
	if (mail->type != MAIL_RELAY_REQUEST)
		return false;

	Pb__Command *command = pb__command__unpack(NULL, mail->tail_len, mail->tail);
	control.requests[control.asked++] = (struct relayed){ { *origin, mail->tail_len, false },
							      command->get_topics->request_id };
	frame_free_unpacked(command);
	return true;
}

static void reply(struct rig *rig, enum mail_type type, const struct relayed *to, size_t text_len)
{
	Pb__Error error = PB__ERROR__INIT;
	size_t len;

	error.request_id = to->request_id;
	error.message = memset(calloc(text_len + 1, 1), 'x', text_len);

	uint8_t *frame = frame_pack(PB_COMMAND(COMMAND_ERROR, error, &error), &len);
	mail_send(rig->control, 0, MAIL_WITH_TAIL(type, &to->reply, frame, len));
	free(frame);
	free(error.message);
	rig_settle(rig);
}

static void answer_all(struct rig *rig)
{
	while (control.answered < control.asked)
		reply(rig, MAIL_RELAY_ANSWER, &control.requests[control.answered++], 1);
}

static void ask(struct rig *rig, struct peer *peer, uint64_t request_id, size_t pattern_len)
{
	Pb__GetTopics request = PB__GET_TOPICS__INIT;

	request.request_id = request_id;
	PB_SET(&request, pattern,
	       ((ProtobufCBinaryData){ pattern_len, calloc(pattern_len + 1, 1) }));
	PEER_REQUEST(peer, COMMAND_GET_TOPICS_OF_NAMESPACE, get_topics, &request);
	free(request.pattern.data);
	rig_settle(rig);
}

static void set_budget(struct shard_config *config)
{
	config->clients.send_buffer_bytes = 16 * MIB;
}

static int play_control_plane(struct rig *rig)
{
	memset(&control, 0, sizeof(control));
	rig->on_other_mail = take_relayed;
	return 0;
}

static int set_up(void **state)
{
	return rig_set_up(state) ?: play_control_plane(*state);
}

static int set_up_with_budget(void **state)
{
	return rig_set_up_with(state, set_budget) ?: play_control_plane(*state);
}

static void a_connection_pauses_at_its_bound_and_gets_every_answer(void **state)
{
	struct rig *rig = *state;
	struct peer *peer = rig_connect(rig, 0);

	for (unsigned i = 0; i < 20; i++)
		ask(rig, peer, i, 0);
	assert_int_equal(control.asked, MAX_RELAYED_PER_CONNECTION);
	answer_all(rig);
	for (unsigned i = 0; i < 20; i++)
		assert_int_equal(peer_expect(rig, peer, COMMAND_ERROR)->error->request_id, i);
}

static void connections_share_a_bound_on_requests(void **state)
{
	struct rig *rig = *state;

	for (unsigned i = 0; i < 2 * MAX_RELAYED_PER_SHARD; i++)
		ask(rig, rig_connect(rig, 0), i, 0);
	assert_int_equal(control.asked, MAX_RELAYED_PER_SHARD);
	answer_all(rig);
	assert_int_equal(control.asked, 2 * MAX_RELAYED_PER_SHARD);
}

static void connections_share_a_bound_on_bytes(void **state)
{
	struct rig *rig = *state;

	for (unsigned i = 0; i < 8; i++)
		ask(rig, rig_connect(rig, 0), i, MAX_RELAYED_BYTES / 4);
	assert_int_equal(control.asked, 4);
	answer_all(rig);
	assert_int_equal(control.asked, 8);
}

static void the_notice_follows_the_last_answer_and_later_pushes_are_dropped(void **state)
{
	struct rig *rig = *state;
	struct peer *peer = rig_connect(rig, 0), *silent = rig_connect(rig, 0);

	ask(rig, peer, 1, 0);
	peer->hung_up = silent->hung_up = true;
	rig_settle(rig);
	reply(rig, MAIL_RELAY_PUSH, &control.requests[0], 1);
	assert_int_equal(control.notices, 0);
	answer_all(rig);
	assert_int_equal(control.notices, 1);

	struct peer *successor = rig_connect(rig, 0);
	reply(rig, MAIL_RELAY_PUSH, &control.requests[0], 1);
	peer_expect_nothing(rig, successor);
	peer_expect_nothing(rig, peer);
}

static void a_client_that_reads_no_pushes_is_closed(void **state)
{
	struct rig *rig = *state;
	struct peer *peer = rig_connect(rig, 0);

	ask(rig, peer, 1, 0);
	answer_all(rig);
	for (unsigned i = 0; i < 12; i++)
		reply(rig, MAIL_RELAY_PUSH, &control.requests[0], MIB);
	assert_true(peer->closed);
	assert_in_range(stream_backlog(&peer->stream), CONGESTION_BYTES,
			2 * CONGESTION_BYTES + 2 * MIB);
}

static void a_push_behind_a_long_list_is_not_blamed_for_others_that_stall(void **state)
{
	struct rig *rig = *state;
	struct peer *stalled = rig_connect(rig, 0), *peer = rig_connect(rig, 0);

	ask(rig, stalled, 1, 0);
	ask(rig, peer, 1, 0);
	reply(rig, MAIL_RELAY_ANSWER, &control.requests[0], 5 * MIB);
	reply(rig, MAIL_RELAY_ANSWER, &control.requests[1], 2 * TIGHT_CONGESTION_BYTES);
	reply(rig, MAIL_RELAY_PUSH, &control.requests[1], 1);
	assert_false(peer->closed);

	/* A spent budget has no such leeway. */
	reply(rig, MAIL_RELAY_PUSH, &control.requests[1], 3 * MIB);
	ask(rig, rig_connect(rig, 0), 1, 0);
	reply(rig, MAIL_RELAY_ANSWER, &control.requests[2], 8 * MIB);
	reply(rig, MAIL_RELAY_PUSH, &control.requests[1], 1);
	assert_true(peer->closed);
}

static void a_drain_waits_for_the_answers(void **state)
{
	struct rig *rig = *state;
	struct peer *peer = rig_connect(rig, 0);

	ask(rig, peer, 1, 0);
	rig_order(rig, 0, MAIL_DRAIN, "", false);
	rig_settle(rig);
	assert_true(!peer->closed && !rig->orders_done);
	answer_all(rig);
	assert_true(peer->closed && rig->orders_done && control.notices);
	peer_expect(rig, peer, COMMAND_ERROR);
}

static void a_command_without_its_body_never_reaches_the_control_plane(void **state)
{
	struct rig *rig = *state;
	struct peer *peer = rig_connect(rig, 0);

	PEER_REQUEST(peer, COMMAND_WATCH_TOPIC_LIST, watch_topics, NULL);
	rig_settle(rig);
	assert_true(peer->closed);
	assert_int_equal(control.asked, 0);
}

#define TEST(name) cmocka_unit_test_setup_teardown(name, set_up, rig_tear_down)

int main(void)
{
	const struct CMUnitTest tests[] = {
		TEST(a_connection_pauses_at_its_bound_and_gets_every_answer),
		TEST(connections_share_a_bound_on_requests),
		TEST(connections_share_a_bound_on_bytes),
		TEST(the_notice_follows_the_last_answer_and_later_pushes_are_dropped),
		TEST(a_client_that_reads_no_pushes_is_closed),
		cmocka_unit_test_setup_teardown(
			a_push_behind_a_long_list_is_not_blamed_for_others_that_stall,
			set_up_with_budget, rig_tear_down),
		TEST(a_drain_waits_for_the_answers),
		TEST(a_command_without_its_body_never_reaches_the_control_plane),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
