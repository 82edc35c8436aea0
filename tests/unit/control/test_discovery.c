/* Listings and watchers, asked for through the relay as a shard does. */
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#include "control/discovery/topic_list.h"
#include "control/discovery/watchers.h"
#include "dataplane/base/heap.h"
#include "dataplane/route/relay_mail.h"
#include "tests/unit/control/rig.h"

#define NAMESPACE "persistent://public/default/"
#define CLIENTS 6
#define MOST_TOPICS 128

/* A connection, which keeps the list that its watcher has been told. */
static struct client {
	Pb__Command *answer;
	bool is_answered;
	unsigned answers, updates, deletions;
	char *topics[MOST_TOPICS];
	size_t topic_count;
} clients[CLIENTS];

static int compare_texts(const void *a, const void *b)
{
	return strcmp(*(char *const *)a, *(char *const *)b);
}

static char **find_topic(struct client *client, const char *name)
{
	return bsearch(&name, client->topics, client->topic_count, sizeof(char *), compare_texts);
}

static void forget_topics(struct client *client)
{
	while (client->topic_count)
		free(client->topics[--client->topic_count]);
}

static void add_topics(struct client *client, char **names, size_t count, const char *their_hash)
{
	char hash[TOPICS_HASH_SIZE];

	for (size_t i = 0; i < count; i++) {
		assert_null(find_topic(client, names[i]));
		client->topics[client->topic_count++] = heap_string(names[i]);
		qsort(client->topics, client->topic_count, sizeof(char *), compare_texts);
	}
	topic_names_hash((struct topic_names){ client->topics, client->topic_count }, hash);
	assert_string_equal(their_hash, hash);
}

static void apply_update(struct client *client, const Pb__WatchTopicsUpdate *update)
{
	for (size_t i = 0; i < update->n_deleted_topics; i++) {
		char **found = find_topic(client, update->deleted_topics[i]);

		assert_non_null(found);
		free(*found);
		*found = client->topics[--client->topic_count];
		qsort(client->topics, client->topic_count, sizeof(char *), compare_texts);
	}
	add_topics(client, update->new_topics, update->n_new_topics, update->topics_hash);
	client->deletions += update->n_deleted_topics;
	client->updates++;
}

static void take_frame(struct rig *rig, unsigned shard, const struct mail *mail)
{
	const struct relay_reply *reply = mail->head;
	struct client *client = &clients[reply->origin.connection];
	struct frame frame;

	assert_int_equal(shard, reply->origin.connection % RIG_SHARDS);
	assert_true(mail->tail_len <= rig->settings.max_message_bytes + FRAME_PADDING_BYTES);
	assert_true(frame_parse(&frame, mail->tail, mail->tail_len));

	Pb__Command *command = frame_unpack(&frame);
	if (mail->type == MAIL_RELAY_PUSH) {
		apply_update(client, command->watch_topics_update);
		frame_free_unpacked(command);
		return;
	}

	const Pb__WatchTopicsSuccess *success = command->watch_topics_success;
	if (success) {
		forget_topics(client);
		add_topics(client, success->topics, success->n_topics, success->topics_hash);
	}
	frame_free_unpacked(client->answer);
	client->answer = command;
	client->is_answered = true;
	client->answers++;
}

static int set_up(void **state)
{
	int err = rig_set_up(state);

	((struct rig *)*state)->on_other_mail = take_frame;
	return err;
}

static int tear_down(void **state)
{
	int err = rig_tear_down(state);

	for (unsigned i = 0; i < CLIENTS; i++) {
		forget_topics(&clients[i]);
		frame_free_unpacked(clients[i].answer);
		clients[i] = (struct client){ 0 };
	}
	return err;
}

static void send_command(struct rig *rig, unsigned client, const Pb__Command *command)
{
	struct relay_origin origin = { client };
	size_t len;
	uint8_t *frame = frame_pack(command, &len);

	clients[client].is_answered = false;
	mail_send(rig->shards[client % RIG_SHARDS], RIG_SHARDS,
		  MAIL_WITH_TAIL(MAIL_RELAY_REQUEST, &origin, frame + FRAME_HEADER_BYTES,
				 len - FRAME_HEADER_BYTES));
	free(frame);
}

static const Pb__Command *await(struct rig *rig, unsigned client, enum command_type type)
{
	rig_run_until(rig, &clients[client].is_answered);
	assert_int_equal(clients[client].answer->type, type);
	return clients[client].answer;
}

static void await_refusal(struct rig *rig, unsigned client, enum server_error error,
			  const char *words)
{
	const Pb__Error *refusal = await(rig, client, COMMAND_ERROR)->error;

	assert_int_equal(refusal->error, error);
	if (!strstr(refusal->message, words))
		fail_msg("%s", refusal->message);
}

static ProtobufCBinaryData bytes_of(const char *text)
{
	return (ProtobufCBinaryData){ strlen(text), (uint8_t *)text };
}

static void ask_list(struct rig *rig, const char *namespace, int32_t mode, const char *pattern,
		     char *hash)
{
	Pb__GetTopics request = PB__GET_TOPICS__INIT;

	request.namespace_name = bytes_of(namespace);
	request.topics_hash = hash;
	PB_SET(&request, mode, mode);
	if (pattern)
		PB_SET(&request, pattern, bytes_of(pattern));
	send_command(rig, 0, PB_COMMAND(COMMAND_GET_TOPICS_OF_NAMESPACE, get_topics, &request));
}

static const Pb__GetTopicsResponse *list(struct rig *rig, int32_t mode, const char *pattern,
					 char *hash)
{
	ask_list(rig, "public/default", mode, pattern, hash);
	return await(rig, 0, COMMAND_GET_TOPICS_OF_NAMESPACE_RESPONSE)->get_topics_response;
}

static void ask_watch(struct rig *rig, unsigned client, uint64_t id, const char *pattern)
{
	Pb__WatchTopics request = PB__WATCH_TOPICS__INIT;

	request.watcher_id = id;
	request.namespace_name = bytes_of("public/default");
	request.pattern = bytes_of(pattern);
	send_command(rig, client, PB_COMMAND(COMMAND_WATCH_TOPIC_LIST, watch_topics, &request));
}

static void watch(struct rig *rig, unsigned client, const char *pattern)
{
	ask_watch(rig, client, 0, pattern);
	await(rig, client, COMMAND_WATCH_TOPIC_LIST_SUCCESS);
}

static void ask_close(struct rig *rig, unsigned client)
{
	Pb__WatchTopicsClose request = PB__WATCH_TOPICS_CLOSE__INIT;

	send_command(rig, client,
		     PB_COMMAND(COMMAND_WATCH_TOPIC_LIST_CLOSE, watch_topics_close, &request));
}

static void create(struct rig *rig, const char *topic, uint32_t partitions)
{
	struct topic_request request = { .verb = TOPIC_CREATE, .partitions = partitions };

	assert_int_equal(rig_request(rig, topic, request).status, TOPIC_OK);
}

static void delete_topic(struct rig *rig, const char *topic, bool partitioned)
{
	struct topic_request request = { .verb = TOPIC_DELETE, .partitioned = partitioned };

	assert_int_equal(rig_request(rig, topic, request).status, TOPIC_OK);
}

static void await_count(struct rig *rig, unsigned client, size_t count)
{
	while (clients[client].topic_count != count)
		control_loop_step(rig->loop);
}

static void a_list_has_each_partition_and_follows_its_mode_and_hash(void **state)
{
	struct rig *rig = *state;

	create(rig, NAMESPACE "a", 11);
	create(rig, NAMESPACE "a-b", 0);
	create(rig, "non-" NAMESPACE "c", 2);
	assert_int_equal(list(rig, 1, NULL, NULL)->n_topics, 2);
	assert_int_equal(list(rig, 2, NULL, NULL)->n_topics, 14);

	const Pb__GetTopicsResponse *response = list(rig, 0, NULL, "stale");
	assert_true(response->changed && !response->filtered && response->n_topics == 12);
	assert_string_equal(response->topics[0], NAMESPACE "a-b");
	assert_string_equal(response->topics[3], NAMESPACE "a-partition-10");

	response = list(rig, 0, NULL, response->topics_hash);
	assert_true(!response->changed && !response->n_topics);
}

static void names_are_in_the_order_of_javas_strings(void **state)
{
	struct rig *rig = *state;

	create(rig, NAMESPACE "\uff21", 0);
	create(rig, NAMESPACE "\U0001f600", 0);
	assert_string_equal(list(rig, 0, NULL, NULL)->topics[0], NAMESPACE "\U0001f600");
}

static void a_pattern_that_is_not_evaluated_gives_the_whole_list(void **state)
{
	static const char *const patterns[] = { NAMESPACE "[a&&b]", NAMESPACE "(a+)+[bc]",
						NAMESPACE
						"b|longer-than-the-fifty-bytes-that-are-allowed" };
	struct rig *rig = *state;

	create(rig, NAMESPACE "aaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaa", 0);
	create(rig, NAMESPACE "b", 2);

	const Pb__GetTopicsResponse *response = list(rig, 0, NAMESPACE "b", NULL);
	assert_true(response->filtered && response->n_topics == 2);
	for (size_t i = 0; i < ARRAY_LEN(patterns); i++) {
		response = list(rig, 0, patterns[i], NULL);
		assert_true(!response->filtered && response->n_topics == 3);
		ask_watch(rig, 1, 0, patterns[i]);
		await_refusal(rig, 1, SERVER_NOT_ALLOWED, "pattern");
	}
	rig->settings.evaluates_patterns = false;
	assert_false(list(rig, 0, NAMESPACE "b", NULL)->filtered);
}

static void bad_requests_are_refused_by_cause(void **state)
{
	struct rig *rig = *state;

	ask_list(rig, "public/cluster/default", 0, NULL, NULL);
	await_refusal(rig, 0, SERVER_NOT_ALLOWED, "tenant/namespace");
	ask_list(rig, "", 0, NULL, NULL);
	await_refusal(rig, 0, SERVER_NOT_ALLOWED, "tenant/namespace");
	ask_list(rig, "public/default", 3, NULL, NULL);
	await_refusal(rig, 0, SERVER_NOT_ALLOWED, "mode");

	assert_int_equal(rig_commit(rig, TOPICS_PREFIX NAMESPACE "damaged", "{", METADATA_ABSENT),
			 0);
	ask_list(rig, "public/default", 0, NULL, NULL);
	await_refusal(rig, 0, SERVER_METADATA_ERROR, "metadata store");
	ask_watch(rig, 0, 0, NAMESPACE ".*");
	await_refusal(rig, 0, SERVER_METADATA_ERROR, "metadata store");
}

static void a_list_that_fits_no_frame_is_refused_and_a_watcher_outlasts_it(void **state)
{
	struct rig *rig = *state;

	rig->settings.max_message_bytes = 1024;
	watch(rig, 1, NAMESPACE ".*");
	create(rig, NAMESPACE "wide", 1000);
	create(rig, NAMESPACE "small", 0);
	ask_list(rig, "public/default", 0, NULL, NULL);
	await_refusal(rig, 0, SERVER_NOT_ALLOWED, "maxMessageSize");
	assert_int_equal(list(rig, 0, NAMESPACE "small", NULL)->n_topics, 1);
	ask_watch(rig, 2, 0, NAMESPACE ".*");
	await_refusal(rig, 2, SERVER_NOT_ALLOWED, "maxMessageSize");

	delete_topic(rig, NAMESPACE "wide", true);
	await_count(rig, 1, 1);
}

static void a_watcher_hears_of_matching_persistent_topics_until_it_closes(void **state)
{
	struct rig *rig = *state;

	create(rig, NAMESPACE "a0", 0);
	for (unsigned client = 0; client < 3; client++)
		watch(rig, client, NAMESPACE "a.");
	create(rig, NAMESPACE "b1", 0);
	create(rig, "non-" NAMESPACE "a1", 1);
	create(rig, NAMESPACE "a2", 3);
	for (unsigned client = 0; client < 3; client++)
		await_count(rig, client, 4);

	ask_close(rig, 0);
	mail_send(rig->shards[1], RIG_SHARDS, MAIL(MAIL_RELAY_NOTICE, &(struct relay_origin){ 1 }));
	await(rig, 0, COMMAND_SUCCESS);
	delete_topic(rig, NAMESPACE "a2", true);
	await_count(rig, 2, 1);
	assert_true(clients[0].updates == 1 && clients[1].updates == 1 && clients[2].updates == 2);
}

static void a_topic_that_is_created_again_is_seen_to_go_and_to_come(void **state)
{
	struct rig *rig = *state;

	create(rig, NAMESPACE "a", 0);
	watch(rig, 0, NAMESPACE "a");
	delete_topic(rig, NAMESPACE "a", false);
	create(rig, NAMESPACE "a", 0);
	while (clients[0].updates < 2)
		control_loop_step(rig->loop);
	assert_true(clients[0].deletions == 1 && clients[0].topic_count == 1);
}

static void a_close_does_not_overtake_its_watch(void **state)
{
	struct rig *rig = *state;

	ask_watch(rig, 0, 0, NAMESPACE ".*");
	ask_close(rig, 0);
	watch(rig, 3, NAMESPACE ".*");
	assert_int_equal(clients[0].answers, 2);
	create(rig, NAMESPACE "a", 0);
	await_count(rig, 3, 1);
	assert_int_equal(clients[0].updates, 0);
}

static void a_connection_has_a_bounded_number_of_watchers(void **state)
{
	struct rig *rig = *state;

	for (unsigned id = 0; id < MAX_WATCHERS_PER_CONNECTION; id++)
		ask_watch(rig, 0, id, NAMESPACE ".*");
	while (clients[0].answers < MAX_WATCHERS_PER_CONNECTION)
		control_loop_step(rig->loop);
	ask_watch(rig, 0, MAX_WATCHERS_PER_CONNECTION, NAMESPACE ".*");
	await_refusal(rig, 0, SERVER_NOT_ALLOWED, "too many");
	watch(rig, 0, NAMESPACE "same-id");
	watch(rig, 1, NAMESPACE ".*");
}

/*
 * Watchers join, and ask again, while changes are on their way to the store. take_frame() checks
 * every hash. The namespace is several pages long, so changes also fall between a read's pages.
 */
static void no_change_is_lost_between_a_list_and_its_updates(void **state)
{
	enum {
		NAMES = 24
	};
	static const char *const patterns[] = { NAMESPACE "t.*", NAMESPACE "t\\d+-[xy]" };
	struct rig *rig = *state;
	uint64_t seed = test_seed();
	bool exists[NAMES] = { false };
	char names[NAMES][64];
	size_t count = 0;

	for (unsigned i = 0; i < 600; i++) {
		snprintf(names[0], sizeof(names[0]), NAMESPACE "%c%u", "az"[i % 2], i);
		create(rig, names[0], 0);
	}
	for (unsigned i = 0; i < NAMES; i++)
		snprintf(names[i], sizeof(names[i]), NAMESPACE "t%u-x", i);
	for (unsigned round = 0; round < 40; round++) {
		unsigned client = round % CLIENTS, changes = 1 + (unsigned)random_below(&seed, 4);
		/* A pattern of its own starts a read at once. */
		char own[64];

		snprintf(own, sizeof(own), NAMESPACE "t.*|%u", round);
		ask_watch(rig, client, 0, round % 3 ? own : patterns[random_below(&seed, 2)]);
		while (changes--) {
			unsigned i = (unsigned)random_below(&seed, NAMES);

			if (exists[i])
				delete_topic(rig, names[i], i % 3);
			else
				create(rig, names[i], i % 3);
			exists[i] = !exists[i];
		}
		await(rig, client, COMMAND_WATCH_TOPIC_LIST_SUCCESS);
	}

	const Pb__GetTopicsResponse *truth = list(rig, 0, patterns[0], NULL);
	for (unsigned i = 0; i < NAMES; i++)
		count += exists[i] ? MAX(i % 3, 1U) : 0;
	assert_int_equal(truth->n_topics, count);
	for (unsigned client = 0; client < CLIENTS; client++) {
		char hash[TOPICS_HASH_SIZE];

		for (;; control_loop_step(rig->loop)) {
			topic_names_hash((struct topic_names){ clients[client].topics,
							       clients[client].topic_count },
					 hash);
			if (strcmp(hash, truth->topics_hash) == 0)
				break;
		}
	}
}

#define TEST(name) cmocka_unit_test_setup_teardown(name, set_up, tear_down)

int main(void)
{
	const struct CMUnitTest tests[] = {
		TEST(a_list_has_each_partition_and_follows_its_mode_and_hash),
		TEST(names_are_in_the_order_of_javas_strings),
		TEST(a_pattern_that_is_not_evaluated_gives_the_whole_list),
		TEST(bad_requests_are_refused_by_cause),
		TEST(a_list_that_fits_no_frame_is_refused_and_a_watcher_outlasts_it),
		TEST(a_watcher_hears_of_matching_persistent_topics_until_it_closes),
		TEST(a_topic_that_is_created_again_is_seen_to_go_and_to_come),
		TEST(a_close_does_not_overtake_its_watch),
		TEST(a_connection_has_a_bounded_number_of_watchers),
		TEST(no_change_is_lost_between_a_list_and_its_updates),
	};

	alarm(120); /* An update that never comes leaves the loop asleep. */
	return cmocka_run_group_tests(tests, NULL, NULL);
}
