/* The load model, with the test as its driver, its broker and its clock. */
#include "dataplane/base/clock.h"
#include "perf/load.h"
#include "tests/unit/perf/fixtures.h"

#define RUN 77
#define START_NS SECOND_NS
#define WALL_OFFSET_NS (1000 * SECOND_NS)

static struct {
	struct driver driver;
	struct options options;
	struct load *load;
	struct outgoing sent[4096];
	size_t sent_count;
} rig;

static void keep(struct driver *driver, const struct outgoing *message)
{
	(void)driver;
	assert_true(rig.sent_count < ARRAY_LEN(rig.sent));
	rig.sent[rig.sent_count++] = *message;
}

static void flush_nothing(struct driver *driver, uint64_t now_ns)
{
	(void)now_ns;
	driver->deadline_ns = TIME_NEVER;
}

static void close_at_once(struct driver *driver)
{
	(void)driver;
	load_closed(rig.load);
}

static void turn_at_ms(uint64_t elapsed_ms)
{
	load_turn(rig.load, START_NS + elapsed_ms * MILLISECOND_NS);
}

static void begin(const char *line, uint32_t partitions)
{
	static const struct driver_ops ops = { .send = keep,
					       .flush = flush_nothing,
					       .close = close_at_once };

	rig.options = options_of(line);
	rig.sent_count = 0;
	rig.driver.ops = &ops;
	rig.load = load_create(&rig.options, RUN, WALL_OFFSET_NS);
	rig.load->driver = &rig.driver;
	load_topic_found(rig.load, partitions, 0);
	load_ready(rig.load);
	turn_at_ms(0);
}

static void end(enum load_phase phase, const char *reason)
{
	assert_mentions(rig.load->failure.text, reason);
	assert_int_equal(rig.load->phase, phase);
	load_destroy(rig.load);
}

static void receipt(size_t index)
{
	load_receipted(rig.load, rig.sent[index].stamp.producer, rig.sent[index].partition, 1);
}

/* Flips a bit of the byte at `damage_at`, unless that is 0. */
static bool deliver_stamp(const struct stamp *stamp, uint32_t consumer, uint32_t partition,
			  size_t damage_at)
{
	uint8_t payload[1024];

	payload_write(payload, stamp);
	payload[damage_at] ^= damage_at != 0;
	return load_delivered(rig.load, &(struct incoming){ .consumer = consumer,
							    .partition = partition,
							    .payload = payload,
							    .len = stamp->len });
}

static void deliver(size_t index)
{
	deliver_stamp(&rig.sent[index].stamp, 0, rig.sent[index].partition, 0);
}

static bool deliver_earlier_run(uint32_t consumer, uint64_t sequence)
{
	return deliver_stamp(&(struct stamp){ .run = RUN + 1, .sequence = sequence, .len = 64 },
			     consumer, 0, 0);
}

static void complete(size_t first, size_t end_index)
{
	for (size_t i = first; i < end_index; i++) {
		receipt(i);
		deliver(i);
	}
}

static void a_window_reopens_only_on_receipt_and_delivery(void **state)
{
	(void)state;
	begin("t --max-outstanding 2 --num-producers 2 --num-messages 6", 1);
	assert_int_equal(rig.sent_count, 4);
	receipt(0);
	deliver(2);
	turn_at_ms(1);
	assert_int_equal(rig.sent_count, 4);
	deliver(0);
	turn_at_ms(2);
	assert_int_equal(rig.sent_count, 5);
	assert_int_equal(rig.sent[4].stamp.producer, 0);
	receipt(2);
	complete(1, 2);
	complete(3, 5);
	turn_at_ms(3);
	assert_int_equal(rig.sent_count, 6);
	complete(5, 6);
	turn_at_ms(4);
	assert_int_equal(rig.load->window_end.delivered, 6);
	assert_int_equal(rig.load->window_end.at_ns - rig.load->window_start.at_ns,
			 4 * MILLISECOND_NS);
	end(LOAD_PASSED, "");
}

static void a_non_persistent_topic_is_never_sent_more_than_it_can_deliver(void **state)
{
	(void)state;
	begin("non-persistent://a/b/t --receiver-queue-size 40 --num-producers 9", 1);
	turn_at_ms(1);
	assert_int_equal(rig.sent_count, 10);
	end(LOAD_MEASURING, "");

	begin("non-persistent://a/b/t --size 1000000", 1);
	for (int i = 0; i < 5; i++)
		turn_at_ms(i);
	assert_int_equal(rig.sent_count, 2);
	end(LOAD_MEASURING, "");
}

static void a_fixed_rate_counts_latency_from_the_intended_time(void **state)
{
	(void)state;
	begin("produce t --rate 100 --max-outstanding 1", 1);
	receipt(0);
	turn_at_ms(9);
	assert_int_equal(rig.sent_count, 1);
	assert_int_equal(load_deadline_ns(rig.load), START_NS + 10 * MILLISECOND_NS);
	turn_at_ms(10);
	assert_int_equal(rig.sent_count, 2);

	/* The broker pauses. The next message leaves late, and is answered at once. */
	receipt(1);
	turn_at_ms(500);
	assert_int_equal(rig.sent[2].stamp.sent_ns,
			 WALL_OFFSET_NS + START_NS + 20 * MILLISECOND_NS);
	meter_restart(&rig.load->receipt_latency);
	receipt(2);
	turn_at_ms(501);
	assert_int_equal(rig.load->receipt_latency.interval.max, 481 * MILLISECOND_NS);
	end(LOAD_MEASURING, "");
}

static void a_slow_rate_is_no_stall(void **state)
{
	(void)state;
	begin("produce t --rate 1 --stall-timeout 0.1", 1);
	receipt(0);
	turn_at_ms(1);
	turn_at_ms(1000);
	turn_at_ms(1050);
	assert_false(load_has_failed(rig.load));
	turn_at_ms(1100);
	end(LOAD_FAILED, "1 of 2 messages have no receipt");
}

static void the_warm_up_is_not_measured(void **state)
{
	(void)state;
	begin("t --max-outstanding 1 --warmup-time 1 --test-duration 2", 1);
	complete(0, 1);
	turn_at_ms(1000);
	complete(1, 2);
	turn_at_ms(1005);
	turn_at_ms(3000);
	assert_int_equal(rig.load->phase, LOAD_DRAINING);
	assert_int_equal(rig.load->delivery_latency.interval.max, 5 * MILLISECOND_NS);
	complete(2, 3);
	turn_at_ms(3001);
	assert_int_equal(rig.load->window_end.delivered - rig.load->window_start.delivered, 1);
	assert_int_equal(rig.load->tally.delivered, 3);
	end(LOAD_PASSED, "");

	begin("t --num-messages 1 --warmup-time 1", 1);
	complete(0, 1);
	turn_at_ms(1);
	end(LOAD_FAILED, "nothing was measured");
}

static void a_key_overrides_the_routing_mode(void **state)
{
	(void)state;
	begin("produce t --num-keys 3 --key-prefix key --routing-mode single-partition "
	      "--hashing-scheme murmur3",
	      12);
	assert_string_equal(rig.sent[1].key->text, "key1");
	assert_int_equal(rig.sent[1].partition, 9);
	assert_int_equal(rig.sent[2].partition, 0);
	assert_ptr_equal(rig.sent[4].key, rig.sent[1].key);
	end(LOAD_MEASURING, "");
}

/* Each letter of a script is a message's delivery, from 'a'. A capital one comes damaged. */
static void planted_faults_fail_the_run(void **state)
{
	static const char *const cases[][2] = {
		{ "ac",
		  "lost: 1 never arrived though later ones did, such as message 1 of producer 0" },
		{ "ab", "lost: 1 of 3 receipted" },
		{ "acb", "reordered" },
		{ "abbc", "duplicate" },
		{ "aBc", "corrupt: message 1" },
	};

	(void)state;
	for (size_t i = 0; i < ARRAY_LEN(cases); i++) {
		begin("t --num-messages 3", 1);
		load_receipted(rig.load, 0, 0, 3);
		for (const char *at = cases[i][0]; *at; at++)
			deliver_stamp(&rig.sent[(*at | ' ') - 'a'].stamp, 0, 0,
				      *at < 'a' ? 1000 : 0);
		turn_at_ms(1);
		turn_at_ms(30001);
		end(LOAD_FAILED, cases[i][1]);
	}
}

static void what_was_not_sent_that_way_fails_the_run(void **state)
{
	(void)state;
	begin("t --num-messages 1", 2);
	deliver_stamp(&rig.sent[0].stamp, 0, !rig.sent[0].partition, 0);
	end(LOAD_FAILED, "misrouted");

	begin("t --num-messages 1", 1);
	deliver_stamp(&(struct stamp){ .run = RUN, .producer = 9, .len = 32 }, 0, 0, 0);
	end(LOAD_FAILED, "never sent");

	begin("t --num-messages 1", 1);
	load_receipted(rig.load, 0, 0, 2);
	end(LOAD_FAILED, "never sent");
}

static void other_messages_matter_only_when_consuming_alone(void **state)
{
	const struct stamp stamp = { .len = 32 };

	(void)state;
	begin("t --num-messages 1", 1);
	assert_true(deliver_earlier_run(0, 5));
	assert_true(deliver_stamp(&stamp, 0, 0, 1));
	complete(0, 1);
	turn_at_ms(1);
	assert_int_equal(rig.load->ignored, 2);
	end(LOAD_PASSED, "");

	begin("consume t --num-messages 1", 1);
	deliver_stamp(&stamp, 0, 0, 1);
	end(LOAD_FAILED, "--any-payload");

	begin("consume t --num-messages 1 --any-payload", 1);
	deliver_stamp(&stamp, 0, 0, 1);
	turn_at_ms(1);
	end(LOAD_PASSED, "");
}

static void consuming_stops_at_its_count_but_still_fills_gaps(void **state)
{
	(void)state;
	begin("consume t --num-messages 2 --num-consumers 2 --subscription-type Shared", 1);
	assert_true(deliver_earlier_run(0, 0));
	assert_true(deliver_earlier_run(0, 2));
	assert_false(deliver_earlier_run(0, 4));
	turn_at_ms(1);
	assert_int_equal(rig.load->phase, LOAD_DRAINING);
	assert_true(deliver_earlier_run(1, 1));
	assert_false(deliver_earlier_run(1, 3));
	turn_at_ms(2);
	end(LOAD_PASSED, "");
}

static void deliver_keyed(uint32_t consumer, const char *key, uint64_t sequence)
{
	struct stamp stamp = { .run = RUN + 1, .sequence = sequence, .len = 64 };
	uint8_t payload[64];

	payload_write(payload, &stamp);
	load_delivered(rig.load, &(struct incoming){ .consumer = consumer,
						     .payload = payload,
						     .len = stamp.len,
						     .key = key,
						     .key_len = 1,
						     .place = log_place_of(1, sequence) });
}

static void key_shared_is_checked_key_by_key(void **state)
{
	static const char line[] = "consume t --num-consumers 2 --subscription-type Key_Shared";

	(void)state;
	begin(line, 1);
	deliver_keyed(0, "x", 2);
	deliver_keyed(0, "y", 0);
	assert_false(load_has_failed(rig.load));
	deliver_keyed(0, "x", 1);
	end(LOAD_FAILED, "reordered: consumer 0 got an entry of key x");

	begin(line, 1);
	deliver_keyed(0, "x", 0);
	deliver_keyed(1, "x", 1);
	end(LOAD_FAILED, "misrouted: key x");
}

static void consuming_too_few_is_a_stall(void **state)
{
	(void)state;
	begin("consume t --num-messages 2", 1);
	deliver_earlier_run(0, 0);
	turn_at_ms(1);
	turn_at_ms(30001);
	end(LOAD_FAILED, "after 1 messages");

	begin("consume t --test-duration 60", 1);
	turn_at_ms(30000);
	end(LOAD_FAILED, "after 0 messages");
}

static void a_reason_stays_one_line(void **state)
{
	(void)state;
	begin("t", 1);
	load_fail(rig.load, "a\nb\xff");
	load_fail(rig.load, "later");
	end(LOAD_FAILED, "a?b?");
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(a_window_reopens_only_on_receipt_and_delivery),
		cmocka_unit_test(a_non_persistent_topic_is_never_sent_more_than_it_can_deliver),
		cmocka_unit_test(a_fixed_rate_counts_latency_from_the_intended_time),
		cmocka_unit_test(a_slow_rate_is_no_stall),
		cmocka_unit_test(the_warm_up_is_not_measured),
		cmocka_unit_test(a_key_overrides_the_routing_mode),
		cmocka_unit_test(planted_faults_fail_the_run),
		cmocka_unit_test(what_was_not_sent_that_way_fails_the_run),
		cmocka_unit_test(other_messages_matter_only_when_consuming_alone),
		cmocka_unit_test(consuming_stops_at_its_count_but_still_fills_gaps),
		cmocka_unit_test(key_shared_is_checked_key_by_key),
		cmocka_unit_test(consuming_too_few_is_a_stall),
		cmocka_unit_test(a_reason_stays_one_line),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
