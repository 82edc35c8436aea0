/* Cursors and notes at their largest. */
#include <stdlib.h>

#include "control/storage/inventory.h"
#include "tests/unit/storage/rig.h"

#define HOLES UINT64_C(1000000)
#define NOTES 200000U

/* Prime, so that its multiples visit everything in a scattered order. */
#define STRIDE 7919

static void start(struct rig *rig, struct handle *handle)
{
	rig->fakes_disks = true;
	rig_start(rig, 1);
	handle_open(handle, rig, 0, 1);
}

static void crash_and_reopen(struct handle *handle)
{
	handle_sync(handle);
	handle_crash(handle, 0);
	rig_stop(handle->rig);
	start(handle->rig, handle);
}

static void reopen(struct handle *handle)
{
	handle_close(handle);
	handle_open(handle, handle->rig, 0, 1);
}

static bool add_row_len(void *context, struct slice key, struct slice value)
{
	(void)key;
	*(size_t *)context += value.len;
	return true;
}

static size_t bytes_in_rows(struct rig *rig, enum row_kind kind)
{
	struct catalogue *catalogue = storage_catalogue(rig->storage);
	struct row_key key = row_key(kind, 0, 0, 0);
	size_t len = 0;

	assert_int_equal(catalogue->ops->scan(catalogue, row_key_slice(&key), row_key_slice(&key),
					      add_row_len, &len, &rig->failure),
			 0);
	return len;
}

/* Odd entries are acknowledged, and so are the even ones of the first `filled` strides. */
static void expect_holes(struct handle *handle, uint64_t filled)
{
	const struct range_set *acked = &handle_cursor(handle, "c")->acked;

	assert_int_equal(acked->count, HOLES - filled);
	assert_int_equal(range_set_count_absent(acked, 0, 2 * HOLES), HOLES - filled);
	for (uint64_t id = 1; id < 2 * HOLES; id += 2)
		assert_true(range_set_contains(acked, id));
	for (uint64_t i = 1; i <= filled; i++)
		assert_true(range_set_contains(acked, 2 * (i * STRIDE % HOLES)));
}

static void a_million_holes_survive_checkpoints_and_crashes(void **state)
{
	const uint64_t filled = HOLES / 5;
	struct rig *rig = *state;
	struct handle handle;

	rig->config.segment_bytes = 4 * MIB;
	start(rig, &handle);
	for (uint64_t id = 0; id < 2 * HOLES; id++) {
		log_append(handle.log, &(struct log_entry){ .messages = 1 });
		if (id % 50000 == 0)
			handle_sync(&handle);
	}
	handle_sync(&handle);
	struct log_cursor *cursor = log_create_cursor(handle.log, "c", 0);

	log_trim(handle.log, UINT64_MAX);
	for (uint64_t id = 1; id < 2 * HOLES; id += 2)
		log_acknowledge(handle.log, cursor, id, id + 1);
	crash_and_reopen(&handle);
	expect_holes(&handle, 0);

	for (uint64_t i = 1; i <= filled; i++) {
		uint64_t id = 2 * (i * STRIDE % HOLES);

		log_acknowledge(handle.log, handle_cursor(&handle, "c"), id, id + 1);
		if (i == filled / 2)
			reopen(&handle);
	}
	crash_and_reopen(&handle);
	expect_holes(&handle, filled);
	assert_int_equal(handle.log->first_entry, 0);

	log_reset_cursor(handle.log, handle_cursor(&handle, "c"), 5);
	reopen(&handle);
	assert_int_equal(range_set_next_absent(&handle_cursor(&handle, "c")->acked, 0), 5);
	assert_int_equal(handle_cursor(&handle, "c")->acked.count, 1);
	assert_int_equal(bytes_in_rows(rig, ROW_STATE), 0);
	handle_close(&handle);
	rig_stop(rig);
}

static uint64_t tag_of_note(unsigned key, unsigned round)
{
	return round && key % 3 == 0 ? 0 : entry_tag(8 + 8 * ((key + round) % 2), key + round);
}

static void many_notes_survive_checkpoints_and_crashes(void **state)
{
	struct rig *rig = *state;
	struct handle handle;

	start(rig, &handle);
	for (unsigned round = 0; round < 3; round++) {
		for (unsigned key = 0; key < NOTES; key++)
			handle_set_note(&handle, key, tag_of_note(key, round));
		if (round == 1)
			reopen(&handle);
		else
			crash_and_reopen(&handle);
		for (unsigned key = 0; key < NOTES; key++)
			assert_int_equal(handle_note(&handle, key), tag_of_note(key, round));
	}
	assert_int_equal(handle.log->notes_by_key.count, NOTES * 2 / 3);
	handle_close(&handle);
	assert_int_equal(storage_drop_logs(rig->storage, 1, 1, &rig->failure), 0);
	assert_int_equal(bytes_in_rows(rig, ROW_STATE), 0);
	rig_stop(rig);
}

static const struct catalogue_ops *real_ops;
static _Atomic size_t bytes_written;

static int count_write(struct catalogue *catalogue, const struct catalogue_change *changes,
		       size_t count, struct failure *failure)
{
	for (size_t i = 0; i < count; i++)
		bytes_written += changes[i].value.len;
	return real_ops->write(catalogue, changes, count, failure);
}

static void a_checkpoint_costs_its_changes_and_not_the_whole_state(void **state)
{
	const unsigned rounds = 20;
	struct rig *rig = *state;
	struct handle handle;

	start(rig, &handle);
	for (unsigned key = 0; key < 10000; key++)
		handle_set_note(&handle, key, entry_tag(16, key));
	reopen(&handle);
	struct catalogue *catalogue = storage_catalogue(rig->storage);
	struct catalogue_ops counting = *(real_ops = catalogue->ops);

	counting.write = count_write;
	catalogue->ops = &counting;
	for (unsigned round = 0; round < rounds; round++) {
		handle_set_note(&handle, round, entry_tag(8, round));
		reopen(&handle);
		assert_int_equal(handle_note(&handle, round), entry_tag(8, round));
	}
	assert_in_range(bytes_written, 1, rounds * 5 * KIB);
	handle_close(&handle);
	rig_stop(rig);
}

static void changes_that_undo_each_other_still_end_a_sync(void **state)
{
	struct rig *rig = *state;
	struct handle handle;

	start(rig, &handle);
	handle_set_note(&handle, 1, entry_tag(8, 1));
	handle_set_note(&handle, 1, 0);
	crash_and_reopen(&handle);
	assert_int_equal(handle.log->notes_by_key.count, 0);
	handle_close(&handle);
	rig_stop(rig);
}

static void a_cursor_change_takes_earlier_notes_with_it(void **state)
{
	struct rig *rig = *state;
	struct handle handle;

	start(rig, &handle);
	handle_set_note(&handle, 1, entry_tag(8, 1));
	log_create_cursor(handle.log, "c", 0);
	/* Nobody asks for a sync, and no time passes. */
	while (!handle.advances)
		rig_step(rig);
	handle_crash(&handle, 0);
	rig_stop(rig);
	start(rig, &handle);
	assert_non_null(handle_cursor(&handle, "c"));
	assert_int_equal(handle_note(&handle, 1), entry_tag(8, 1));
	handle_close(&handle);
	rig_stop(rig);
}

static void a_note_may_be_changed_with_its_own_bytes(void **state)
{
	struct rig *rig = *state;
	struct handle handle;

	start(rig, &handle);
	log_put_note(handle.log, "key", "value", 5);
	handle_sync(&handle);
	const struct log_note *note = log_find_note(handle.log, "key");

	log_put_note(handle.log, note->by_key.name, note->value + 2, 3);
	note = log_find_note(handle.log, "key");
	assert_memory_equal(note->value, "lue", 3);
	log_delete_note(handle.log, note->by_key.name);
	reopen(&handle);
	assert_null(log_find_note(handle.log, "key"));
	handle_close(&handle);
	rig_stop(rig);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		RIG_TEST(a_million_holes_survive_checkpoints_and_crashes),
		RIG_TEST(many_notes_survive_checkpoints_and_crashes),
		RIG_TEST(a_checkpoint_costs_its_changes_and_not_the_whole_state),
		RIG_TEST(changes_that_undo_each_other_still_end_a_sync),
		RIG_TEST(a_cursor_change_takes_earlier_notes_with_it),
		RIG_TEST(a_note_may_be_changed_with_its_own_bytes),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
