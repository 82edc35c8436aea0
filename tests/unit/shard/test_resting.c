/* The bound on the partitions that a shard keeps loaded without clients. */
#include <stdio.h>
#include <stdlib.h>

#include "tests/unit/shard/producing.h"

#define MOST_RESTING 2

struct name {
	char text[64];
};

static void bound_resting(struct shard_config *config)
{
	config->topics.max_idle_partitions = MOST_RESTING;
}

/* The rig would give every topic the same ledger. */
static bool resolve_by_number(struct rig *rig, unsigned from, const struct mail *mail)
{
	if (mail->type != MAIL_RESOLVE_TOPIC)
		return false;

	const char *number = (const char *)mail->tail + strlen(TOPIC);
	struct topic_answer answer = { .token = *(const uint64_t *)mail->head,
				       .error = SERVER_OK,
				       .ledger_id = RIG_LEDGER + strtoul(number, NULL, 10),
				       .epoch = 1,
				       .policy = rig->policy };

	mail_send(rig->control, from, MAIL(MAIL_TOPIC_RESOLVED, &answer));
	return true;
}

static int set_up(void **state)
{
	int err = rig_set_up_with(state, bound_resting);

	((struct rig *)*state)->on_other_mail = resolve_by_number;
	return err;
}

static struct name name_on_first_shard(struct rig *rig, unsigned index)
{
	struct name name;

	for (unsigned number = 0;; number++) {
		snprintf(name.text, sizeof(name.text), TOPIC "%u", number);
		if (rig_owner(rig, name.text) == 0 && !index--)
			return name;
	}
}

/* Returns whether the partition had to be loaded for it. */
static bool come_and_go(struct rig *rig, unsigned index)
{
	uint64_t loads = rig_counter(rig, "partition_loads");

	rig_hang_up(rig, rig_producer(rig, 1, name_on_first_shard(rig, index).text));
	rig_settle(rig);
	return rig_counter(rig, "partition_loads") > loads;
}

static void the_longest_resting_partition_leaves_first(void **state)
{
	struct rig *rig = *state;

	assert_true(come_and_go(rig, 0));
	assert_true(come_and_go(rig, 1));
	assert_false(come_and_go(rig, 0));
	assert_int_equal(rig_counter(rig, "early_unloads"), 0);
	assert_true(come_and_go(rig, 2));
	assert_int_equal(rig_counter(rig, "early_unloads"), 1);
	assert_false(come_and_go(rig, 0));
	assert_false(come_and_go(rig, 2));
	assert_true(come_and_go(rig, 1));
}

static void a_partition_with_a_client_neither_counts_nor_leaves(void **state)
{
	struct rig *rig = *state;
	struct peer *producer = rig_producer(rig, 2, name_on_first_shard(rig, 0).text);

	for (unsigned i = 1; i <= MOST_RESTING + 3; i++)
		assert_true(come_and_go(rig, i));
	assert_int_equal(rig_counter(rig, "early_unloads"), 3);
	peer_send(producer, 1, (struct test_message){ .payload_len = 10 });
	peer_expect(rig, producer, COMMAND_SEND_RECEIPT);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test_setup_teardown(the_longest_resting_partition_leaves_first, set_up,
						rig_tear_down),
		cmocka_unit_test_setup_teardown(a_partition_with_a_client_neither_counts_nor_leaves,
						set_up, rig_tear_down),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
