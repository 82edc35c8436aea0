/* The policies that refuse a producer, a consumer or a message, and the list of loaded topics. */
#include "tests/unit/shard/consuming.h"

#include <stdlib.h>

#include "dataplane/route/loaded_mail.h"

static void expect_refusal(struct rig *rig, struct peer *peer, enum server_error error,
			   const char *cause)
{
	assert_non_null(strstr(peer_expect_error(rig, peer, error), cause));
}

static struct peer *request_consumer(struct rig *rig, const char *subscription,
				     enum subscription_type type)
{
	Pb__Subscribe request = subscribe_request(1, TOPIC, subscription, type);

	return rig_request_consumer(rig, 1, &request);
}

static void expect_send_refusal(struct rig *rig, struct peer *producer, const char *cause)
{
	const Pb__SendError *error = peer_expect(rig, producer, COMMAND_SEND_ERROR)->send_error;

	assert_int_equal(error->error, SERVER_NOT_ALLOWED);
	assert_non_null(strstr(error->message, cause));
}

static void a_producer_beyond_the_limit_is_refused_unless_it_replaces_itself(void **state)
{
	struct rig *rig = *state;
	Pb__Producer returning = producer_request("invented", ACCESS_SHARED);

	rig->policy.max_producers = 2;
	PB_SET(&returning, user_provided_producer_name, false);
	peer_expect_ready(rig, rig_request_producer(rig, 0, returning));

	struct peer *second = rig_producer(rig, 1, TOPIC);
	expect_refusal(rig, rig_request_producer(rig, 2, producer_request("third", ACCESS_SHARED)),
		       SERVER_PRODUCER_BUSY, "max producers limit");
	PB_SET(&returning, epoch, 1);
	peer_expect_ready(rig, rig_request_producer(rig, 2, returning));
	rig_hang_up(rig, second);
	rig_producer(rig, 1, TOPIC);
}

static void consumers_are_limited_by_subscription_and_by_topic(void **state)
{
	struct rig *rig = *state;

	rig->policy.max_consumers = 3;
	rig->policy.max_consumers_per_subscription = 2;

	struct peer *first = rig_consumer(rig, 0, TOPIC, "a", SUBSCRIPTION_SHARED);
	rig_consumer(rig, 1, TOPIC, "a", SUBSCRIPTION_SHARED);
	expect_refusal(rig, request_consumer(rig, "a", SUBSCRIPTION_SHARED), SERVER_CONSUMER_BUSY,
		       "Subscription reached");
	rig_consumer(rig, 2, TOPIC, "b", SUBSCRIPTION_FAILOVER);
	expect_refusal(rig, request_consumer(rig, "c", SUBSCRIPTION_SHARED), SERVER_CONSUMER_BUSY,
		       "Topic reached");
	rig_hang_up(rig, first);
	rig_consumer(rig, 2, TOPIC, "b", SUBSCRIPTION_FAILOVER);
}

static void a_dead_exclusive_consumer_does_not_use_up_the_limit(void **state)
{
	struct rig *rig = *state;

	rig->policy.max_consumers = rig->policy.max_consumers_per_subscription = 1;

	struct peer *dead = rig_consumer(rig, 0, TOPIC, "s", SUBSCRIPTION_EXCLUSIVE);
	struct peer *successor = request_consumer(rig, "s", SUBSCRIPTION_EXCLUSIVE);
	peer_expect(rig, dead, COMMAND_PING);
	rig_hang_up(rig, dead);
	peer_expect(rig, successor, COMMAND_SUCCESS);
}

static void a_lowered_limit_on_subscriptions_bars_only_new_ones(void **state)
{
	struct rig *rig = *state;
	Pb__Producer creating = producer_request("p", ACCESS_SHARED);

	rig_hang_up(rig, rig_consumer(rig, 0, TOPIC, "a", SUBSCRIPTION_SHARED));
	rig_hang_up(rig, rig_consumer(rig, 0, TOPIC, "b", SUBSCRIPTION_SHARED));
	rig->policy.max_subscriptions = 1;
	rig_unload(rig);

	rig_consumer(rig, 0, TOPIC, "a", SUBSCRIPTION_SHARED);
	rig_consumer(rig, 0, TOPIC, "b", SUBSCRIPTION_SHARED);
	expect_refusal(rig, request_consumer(rig, "c", SUBSCRIPTION_SHARED), SERVER_NOT_ALLOWED,
		       "number of subscriptions");
	PB_SET(&creating, initial_subscription_name, ((ProtobufCBinaryData){ 1, (uint8_t *)"c" }));
	expect_refusal(rig, rig_request_producer(rig, 0, creating), SERVER_NOT_ALLOWED,
		       "number of subscriptions");
}

static void only_a_barred_type_is_refused(void **state)
{
	struct rig *rig = *state;

	rig->policy.barred_subscription_types = 1 << SUBSCRIPTION_SHARED;
	expect_refusal(rig, request_consumer(rig, "s", SUBSCRIPTION_SHARED), SERVER_NOT_ALLOWED,
		       "subscriptionTypesEnabled");
	rig_consumer(rig, 0, TOPIC, "s", SUBSCRIPTION_KEY_SHARED);
}

static void a_topics_size_limit_spares_chunks(void **state)
{
	struct rig *rig = *state;
	struct peer *producer = rig_producer(rig, 0, TOPIC);
	Pb__Metadata chunk = plain_metadata();

	rig->policy.max_entry_bytes = 1000;
	rig_set_policy(rig, TOPIC);
	PB_SET(&chunk, num_chunks_from_msg, 2);
	peer_send(producer, 1, (struct test_message){ 0, .payload_len = 900 });
	peer_send(producer, 1, (struct test_message){ 1, .payload_len = 1000 });
	peer_send(producer, 1, (struct test_message){ 2, .payload_len = 1000, .metadata = &chunk });
	assert_int_equal(peer_expect_receipt(rig, producer, 0), 0);
	expect_send_refusal(rig, producer, "maxMessageSize");
	assert_int_equal(peer_expect_receipt(rig, producer, 2), 1);
}

static void where_encryption_is_required_nothing_plain_is_stored(void **state)
{
	struct rig *rig = *state;
	struct peer *earlier = rig_producer(rig, 0, TOPIC);
	Pb__Producer request = producer_request("p", ACCESS_SHARED);
	Pb__Metadata encrypted = plain_metadata();

	rig->policy.requires_encryption = true;
	rig_set_policy(rig, TOPIC);
	peer_send(earlier, 1, (struct test_message){ 0 });
	expect_send_refusal(rig, earlier, "encrypted");
	expect_refusal(rig, rig_request_producer(rig, 1, request), SERVER_METADATA_ERROR,
		       "Encryption is required");

	PB_SET(&request, encrypted, true);
	encrypted.encryption_keys = &(ProtobufCBinaryData){ 3, (uint8_t *)"key" };
	encrypted.n_encryption_keys = 1;

	struct peer *producer = rig_request_producer(rig, 2, request);
	peer_expect_ready(rig, producer);
	peer_send(producer, 1, (struct test_message){ 0 });
	peer_send(producer, 1, (struct test_message){ 1, .metadata = &encrypted });
	expect_send_refusal(rig, producer, "encrypted");
	assert_int_equal(peer_expect_receipt(rig, producer, 1), 0);
}

#define LISTED_PREFIX LIVE_TOPIC "-"
#define LISTED_TOPICS (5 * LOADED_PAGE_SLOTS)

struct listing {
	struct loaded_page page;
	unsigned times_listed[LISTED_TOPICS];
};

static bool take_page(struct rig *rig, unsigned from, const struct mail *mail)
{
	struct listing *listing = rig->context;
	const char *names = mail->tail;

	(void)from;
	if (mail->type != MAIL_LOADED_LISTED)
		return false;
	listing->page = *(const struct loaded_page *)mail->head;
	for (size_t at = 0; at < mail->tail_len; at += strlen(names + at) + 1)
		listing->times_listed[strtoul(names + at + strlen(LISTED_PREFIX), NULL, 10)]++;
	return true;
}

static void expect_listed(struct rig *rig, const char *namespace, unsigned times)
{
	struct listing listing = { 0 };

	rig->context = &listing;
	rig->on_other_mail = take_page;
	for (unsigned shard = 0; shard < RIG_SHARDS; shard += listing.page.is_last) {
		struct loaded_query query = { .from = listing.page.is_last ? 0
									   : listing.page.next };

		mail_send(rig->control, shard, MAIL_WITH_TEXT(MAIL_LIST_LOADED, &query, namespace));
		rig_settle(rig);
	}
	rig->on_other_mail = NULL;
	for (unsigned i = 0; i < LISTED_TOPICS; i++)
		assert_int_equal(listing.times_listed[i], times);
}

static void the_pages_list_each_of_a_namespaces_loaded_partitions_once(void **state)
{
	struct rig *rig = *state;
	struct peer *peer = rig_connect(rig, 0);
	char name[64];

	expect_listed(rig, "", 0);
	for (unsigned i = 0; i < LISTED_TOPICS; i++) {
		snprintf(name, sizeof(name), LISTED_PREFIX "%u", i);
		peer_open_producer(peer, i, name, "");
	}
	rig_settle(rig);
	expect_listed(rig, "", 1);
	expect_listed(rig, "public/default", 1);
	expect_listed(rig, "public/def", 0);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		RIG_TEST(a_producer_beyond_the_limit_is_refused_unless_it_replaces_itself),
		RIG_TEST(consumers_are_limited_by_subscription_and_by_topic),
		RIG_TEST(a_dead_exclusive_consumer_does_not_use_up_the_limit),
		RIG_TEST(a_lowered_limit_on_subscriptions_bars_only_new_ones),
		RIG_TEST(only_a_barred_type_is_refused),
		RIG_TEST(a_topics_size_limit_spares_chunks),
		RIG_TEST(where_encryption_is_required_nothing_plain_is_stored),
		RIG_TEST(the_pages_list_each_of_a_namespaces_loaded_partitions_once),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
