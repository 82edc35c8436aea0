#include "tests/unit/shard/upkeeping.h"

static struct upkeep_report last_report;

static bool take_report(struct rig *rig, unsigned from, const struct mail *mail)
{
	if (mail->type != MAIL_UPKEEP_REPORT)
		return false;
	assert_string_equal(mail->tail, TOPIC);
	assert_int_equal(from, rig_owner(rig, TOPIC));
	last_report = *(const struct upkeep_report *)mail->head;
	return true;
}

static void keep_connections(struct shard_config *config)
{
	config->clients.keep_alive_us = 10000 * HOUR_MS * MILLISECOND_US;
}

int upkeep_set_up(void **state)
{
	return upkeep_set_up_with(state, keep_connections);
}

int upkeep_set_up_with(void **state, void (*configure)(struct shard_config *config))
{
	rig_set_up_with(state, configure);

	struct rig *rig = *state;
	rig->on_other_mail = take_report;
	rig->disk.trims = true;
	last_report = (struct upkeep_report){ 0 };
	rig_settle(rig);
	upkeep_wait(rig, HOUR_MS);
	return 0;
}

struct upkeep_report upkeep_last_report(void)
{
	return last_report;
}

uint64_t upkeep_now_ms(const struct rig *rig)
{
	return 1 + rig->now_us / MILLISECOND_US;
}

void upkeep_wait(struct rig *rig, uint64_t span_ms)
{
	uint64_t step_ms = MAX(span_ms / 64, SECOND_MS);

	for (uint64_t left_ms = span_ms; left_ms; left_ms -= MIN(left_ms, step_ms)) {
		rig->now_us += MIN(left_ms, step_ms) * MILLISECOND_US;
		rig_settle(rig);
	}
}

enum activity upkeep_visit_now(struct rig *rig, struct upkeep_visit visit)
{
	enum activity activity;

	rig_errand(rig, TOPIC, ERRAND_UPKEEP, &visit, sizeof(visit));
	assert_true(rig->errand.is_done);
	assert_int_equal(rig->errand.error, SERVER_OK);
	memcpy(&activity, rig->errand.tail, sizeof(activity));
	return activity;
}

enum activity upkeep_visit_when_due(struct rig *rig)
{
	assert_in_range(last_report.due_ms, upkeep_now_ms(rig), DUE_AFTER_RESTART - 1);
	upkeep_wait(rig, last_report.due_ms - upkeep_now_ms(rig));

	enum activity activity = upkeep_visit_now(rig, (struct upkeep_visit){ 0 });
	assert_int_equal(rig_counter(rig, "partitions_loaded"), 0);
	return activity;
}

void upkeep_publish(struct rig *rig, struct peer *producer, unsigned count, size_t payload_len)
{
	for (unsigned i = 0; i < count; i++)
		peer_send(producer, 1, (struct test_message){ .payload_len = payload_len });
	rig_settle(rig);
	for (unsigned i = 0; i < count; i++)
		assert_int_equal(peer_next(rig, producer)->type, COMMAND_SEND_RECEIPT);
}

void upkeep_publish_once(struct rig *rig, unsigned count, size_t payload_len)
{
	struct peer *producer = rig_producer(rig, 0, TOPIC);

	upkeep_publish(rig, producer, count, payload_len);
	rig_hang_up(rig, producer);
}

void upkeep_acknowledge(struct rig *rig, const char *subscription, uint64_t end)
{
	struct peer *consumer = rig_consumer(rig, 1, TOPIC, subscription, SUBSCRIPTION_EXCLUSIVE);

	if (end) {
		peer_ack(consumer, 1, id_of_entry(end - 1), true);
		peer_expect(rig, consumer, COMMAND_ACK_RESPONSE);
	}
	rig_hang_up(rig, consumer);
}

const struct log_cursor *upkeep_find_cursor(const struct rig *rig, const char *subscription)
{
	struct log_cursor *cursor;

	cds_list_for_each_entry (cursor, &rig_log(rig)->cursors, in_log)
		if (strcmp(cursor->name, subscription) == 0)
			return cursor;
	return NULL;
}

uint64_t upkeep_first_unacked(const struct rig *rig, const char *subscription)
{
	const struct log_cursor *cursor = upkeep_find_cursor(rig, subscription);

	assert_non_null(cursor);
	return range_set_next_absent(&cursor->acked, 0);
}
