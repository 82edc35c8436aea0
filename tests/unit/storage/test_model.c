/* Random use of the store, compared with a plain model of what it has promised. */
#include <errno.h>
#include <stdlib.h>
#include <unistd.h>

#include "dataplane/base/heap.h"
#include "tests/unit/storage/rig.h"

#define LOGS 5
#define ENTRIES_MAX 2048
#define STEPS 4000

static const char *const cursor_names[] = { "a", "b", "a/longer name" };
#define CURSORS ARRAY_LEN(cursor_names)

#define NOTES 24
#define HISTORY_MAX 4096

/* A note's bytes follow from its tag, which holds their length. No note has the tag 0. */
struct note_change {
	unsigned key;
	uint64_t tag;
	uint64_t end; /* Of the log at the time. */
};

struct cursor_model {
	bool exists;
	bool may_differ; /* It was created, reset or deleted since the last sync. */
	bool acked[ENTRIES_MAX];
	bool synced[ENTRIES_MAX];
	uint64_t dropped_end; /* What was gone before it was placed need not be acknowledged. */
};

struct log_model {
	struct handle handle;
	uint64_t ledger_id;
	uint64_t first, durable_end, end;
	uint64_t trim_below;
	uint64_t may_drop_below; /* The most that trims and cursors have ever allowed. */
	uint64_t tags[ENTRIES_MAX];
	uint64_t messages_before[ENTRIES_MAX + 1];
	struct cursor_model cursors[CURSORS];
	uint64_t synced_notes[NOTES];
	struct note_change history[HISTORY_MAX]; /* Since then. */
	unsigned history_len;
};

struct model {
	struct rig *rig;
	uint64_t last_ledger_id;
	uint64_t relocations, moves;
	struct log_model logs[LOGS];
};

static uint64_t below(struct model *model, uint64_t bound)
{
	return random_below(&model->rig->random, bound);
}

static void note_droppable(struct log_model *log)
{
	uint64_t limit = MIN(log->trim_below, log->end);

	for (size_t i = 0; i < CURSORS; i++)
		for (uint64_t id = log->handle.log->first_entry;
		     log->cursors[i].exists && id < limit; id++)
			if (!log->cursors[i].acked[id])
				limit = id;
	log->may_drop_below = MAX(log->may_drop_below, limit);
}

static void note_synced(struct log_model *log)
{
	log->durable_end = log->end;
	for (unsigned i = 0; i < log->history_len; i++)
		log->synced_notes[log->history[i].key] = log->history[i].tag;
	log->history_len = 0;
	for (struct cursor_model *cursor = log->cursors; cursor < log->cursors + CURSORS;
	     cursor++) {
		memcpy(cursor->synced, cursor->acked, sizeof(cursor->acked));
		cursor->may_differ = false;
	}
}

static void check_entry(struct log_model *log, uint64_t id)
{
	assert_int_equal(handle_read(&log->handle, id), 0);
	assert_int_equal(log->handle.seen_tag, log->tags[id]);
	assert_int_equal(log->handle.seen_messages_before, log->messages_before[id]);
}

/* Keeps the store from trimming an entry while it is being read. */
static void check_entries(struct log_model *log, uint64_t first, uint64_t count)
{
	struct log *real = log->handle.log;

	log_trim(real, 0);
	for (uint64_t id = MAX(first, real->first_entry); id < real->durable_end && count--; id++)
		check_entry(log, id);
	log_trim(real, log->trim_below);
}

/* What was synced is there, nothing is invented, and the model adopts what lies between. */
static void check_cursor(struct log_model *log, size_t index)
{
	struct cursor_model *cursor = &log->cursors[index];
	struct log_cursor *real = handle_cursor(&log->handle, cursor_names[index]);

	if (!cursor->may_differ)
		assert_int_equal(real != NULL, cursor->exists);
	cursor->exists = real;
	for (uint64_t id = 0; real && id < ENTRIES_MAX; id++) {
		bool is_acked = range_set_contains(&real->acked, id);

		if (!cursor->may_differ)
			assert_in_range(is_acked, cursor->synced[id], cursor->acked[id]);
		if (id < log->handle.log->first_entry && id >= cursor->dropped_end &&
		    !cursor->may_differ)
			assert_true(is_acked);
		cursor->acked[id] = is_acked;
	}
	cursor->dropped_end = log->handle.log->first_entry;
}

/* They must be as they were at one moment since the last sync, and the log no shorter than then. */
static void check_notes(struct log_model *log)
{
	uint64_t found[NOTES];
	unsigned count = 0;

	for (unsigned key = 0; key < NOTES; key++) {
		found[key] = handle_note(&log->handle, key);
		count += found[key] != 0;
	}
	assert_int_equal(log->handle.log->notes_by_key.count, count);
	for (unsigned i = 0; memcmp(found, log->synced_notes, sizeof(found)) != 0; i++) {
		assert_true(i < log->history_len);
		assert_true(log->history[i].end <= log->end);
		log->synced_notes[log->history[i].key] = log->history[i].tag;
	}
	log->history_len = 0;
}

static void check_bytes(struct log_model *log)
{
	struct log *real = log->handle.log;
	uint64_t exact = 0, later = 0;

	assert_int_equal(log_bytes_from(real, log->end), 0);
	for (uint64_t id = log->end; id-- > real->first_entry;) {
		exact += (uint32_t)log->tags[id];
		assert_true(log_bytes_from(real, id) >= later);
		later = log_bytes_from(real, id);
	}
	assert_int_equal(log_bytes_from(real, 0), later);
	if (!real->first_entry)
		assert_int_equal(later, exact);
}

static void open_on_shard_and_check(struct model *model, struct log_model *log, unsigned shard)
{
	handle_open(&log->handle, model->rig, shard, log->ledger_id);
	struct log *real = log->handle.log;

	assert_in_range(real->durable_end, log->durable_end, log->end);
	assert_int_equal(real->next_entry, real->durable_end);
	assert_in_range(real->first_entry, log->first, log->may_drop_below);
	log->first = real->first_entry;
	log->end = real->durable_end;
	log->trim_below = 0;
	for (size_t i = 0; i < CURSORS; i++)
		check_cursor(log, i);
	check_notes(log);
	check_bytes(log);
	note_synced(log);
	check_entries(log, 0, ENTRIES_MAX);
}

static void open_and_check(struct model *model, struct log_model *log)
{
	open_on_shard_and_check(model, log, below(model, model->rig->config.shard_count));
}

static void close_log(struct log_model *log)
{
	handle_close(&log->handle);
	note_synced(log);
}

/*
 * As a bundle moves. The old shard closes the log with its last changes unsynced, while the other
 * logs go on. Nobody else may open it until that is done.
 */
static void move_log(struct model *model, struct log_model *log)
{
	struct rig *rig = model->rig;
	unsigned from = 0;
	struct handle rival;

	while (rig->stores[from] != log->handle.log->store)
		from++;
	unsigned to = (from + 1) % rig->config.shard_count;

	if (below(model, 4) == 0) {
		handle_begin_open(&rival, rig, to, log->ledger_id);
		RIG_RUN_UNTIL(rig, rival.error);
		assert_int_equal(rival.error, -EBUSY);
		handle_close(&rival);
	}
	note_droppable(log);
	close_log(log);
	open_on_shard_and_check(model, log, to);
	model->moves += to != from;
}

static void append(struct model *model, struct log_model *log)
{
	static const uint32_t longest[] = { 1, 200, 200, 2000, 2000, 12000 };

	for (uint64_t count = below(model, 12); count-- && log->end < ENTRIES_MAX; log->end++) {
		uint32_t len =
			below(model, below(model, 300) ? longest[below(model, ARRAY_LEN(longest))]
						       : 400 * KIB);
		uint64_t tag = entry_tag(len, below(model, UINT32_MAX));

		log->tags[log->end] = tag;
		log->messages_before[log->end + 1] =
			log->messages_before[log->end] + messages_of_tag(tag);
		handle_append(&log->handle, tag);
	}
}

static void change_cursor(struct model *model, struct log_model *log)
{
	size_t index = below(model, CURSORS);
	struct cursor_model *cursor = &log->cursors[index];
	struct log_cursor *real_cursor = handle_cursor(&log->handle, cursor_names[index]);
	struct log *real = log->handle.log;
	uint64_t end = real->first_entry + below(model, real->durable_end - real->first_entry + 1);
	uint64_t first = 0;

	if (!cursor->exists || below(model, 30) == 0) {
		if (below(model, 4) == 0)
			end = below(model, end + 1);
		*cursor = (struct cursor_model){ .exists = true,
						 .may_differ = true,
						 .dropped_end = real->first_entry };
		if (real_cursor)
			log_reset_cursor(real, real_cursor, end);
		else
			log_create_cursor(real, cursor_names[index], end);
	} else if (below(model, 30) == 0) {
		*cursor = (struct cursor_model){ .may_differ = true };
		log_delete_cursor(real, real_cursor);
		return;
	} else {
		if (below(model, 8))
			first = end - below(model, MIN(end, 3) + 1);
		log_acknowledge(real, real_cursor, first, end);
	}
	memset(cursor->acked + first, true, end - first);
}

static void change_notes(struct model *model, struct log_model *log)
{
	for (uint64_t count = below(model, 40); count-- && log->history_len < HISTORY_MAX;) {
		uint32_t len = below(model, 4) ? 8 * below(model, 3)
					       : 8 + below(model, LOG_NOTE_VALUE_MAX - 7);
		uint64_t tag = entry_tag(len, len ? below(model, UINT32_MAX) : 1);
		struct note_change change = { below(model, NOTES), below(model, 4) ? tag : 0,
					      log->end };

		log->history[log->history_len++] = change;
		handle_set_note(&log->handle, change.key, change.tag);
		assert_int_equal(handle_note(&log->handle, change.key), change.tag);
	}
}

/* Gives the storage thread time to move entries, and then wants several of them at once. */
static void read_after_a_pause(struct model *model, struct log_model *log)
{
	struct log *real = log->handle.log;
	struct log_entry entry;

	usleep(2000);
	for (unsigned i = 0; i < 8 && real->first_entry < real->durable_end; i++) {
		uint64_t id =
			real->first_entry + below(model, real->durable_end - real->first_entry);

		assert_int_not_equal(log_peek(real, id, &entry), -EIO);
	}
	if (below(model, 2))
		check_entries(log, 0, ENTRIES_MAX);
}

static void replace_log(struct model *model, struct log_model *log)
{
	memset(log, 0, sizeof(*log));
	log->ledger_id = ++model->last_ledger_id;
	open_and_check(model, log);
}

static void drop_log(struct model *model, struct log_model *log)
{
	close_log(log);
	assert_int_equal(
		storage_drop_logs(model->rig->storage, log->ledger_id, 1, &model->rig->failure), 0);
	replace_log(model, log);
}

static void cut_power(struct model *model)
{
	for (unsigned i = 0; i < model->rig->config.shard_count; i++)
		model->rig->disks[i]->write_error = -EIO;
	for (struct log_model *log = model->logs; log < model->logs + LOGS; log++) {
		log->durable_end = log->handle.log->durable_end;
		log_close(log->handle.log);
	}
	for (struct log_model *log = model->logs; log < model->logs + LOGS; log++)
		RIG_RUN_UNTIL(model->rig, !log->handle.log);
}

static void restart(struct model *model)
{
	struct rig *rig = model->rig;

	if (rig->fakes_disks && below(model, 4))
		cut_power(model);
	else
		for (size_t i = 0; i < LOGS; i++)
			close_log(&model->logs[i]);
	assert_int_equal(rig_counter(rig, "log_read_errors"), 0);
	model->relocations += rig_counter(rig, "log_extents_relocated");
	rig_stop(rig);
	rig->config.segment_bytes = 64 * KIB << below(model, 4);
	rig->config.tail_cache_bytes = below(model, 3) * 200 * KIB;
	rig->config.read_cache_bytes = below(model, 3) * 600 * KIB;
	/* So short that the storage thread, on the real clock, rewrites segments all the time. */
	rig->config.rollover_us = below(model, 3) * MILLISECOND_US * (below(model, 4) ? 1 : 100);
	rig_start(rig, 1 + below(model, RIG_SHARDS_MAX));
	for (size_t i = 0; i < LOGS; i++)
		open_and_check(model, &model->logs[i]);
}

static void take_step(struct model *model)
{
	struct log_model *log = &model->logs[below(model, LOGS)];
	uint64_t choice = below(model, 1000);

	if (choice < 300) {
		append(model, log);
	} else if (choice < 350) {
		change_notes(model, log);
		check_bytes(log);
	} else if (choice < 600) {
		change_cursor(model, log);
	} else if (choice < 620) {
		read_after_a_pause(model, log);
	} else if (choice < 800) {
		model->rig->now_us += below(model, 20 * MILLISECOND_US);
		rig_step(model->rig);
	} else if (choice < 825) {
		/* Back and forth within one segment too, so that each shard holds older epochs. */
		for (uint64_t moves = 1 + below(model, 2); moves--;) {
			append(model, log);
			change_cursor(model, log);
			move_log(model, log);
		}
	} else if (choice < 900) {
		check_entries(log, below(model, log->end + 1), below(model, 20));
	} else if (choice < 940) {
		handle_sync(&log->handle);
		note_synced(log);
	} else if (choice < 975) {
		log->trim_below = below(model, 3) ? below(model, log->end + 1) : UINT64_MAX;
		log_trim(log->handle.log, log->trim_below);
	} else if (choice < 991) {
		close_log(log);
		open_and_check(model, log);
	} else if (choice < 994) {
		drop_log(model, log);
	} else {
		restart(model);
	}
	note_droppable(log);
	assert_in_range(log->handle.log->first_entry, log->first, log->may_drop_below);
}

static void run_model(struct rig *rig, unsigned steps)
{
	struct model *model = HEAP_NEW(struct model);

	model->rig = rig;
	rig_start(rig, 2);
	for (size_t i = 0; i < LOGS; i++)
		replace_log(model, &model->logs[i]);
	while (steps--)
		take_step(model);
	restart(model);

	/* With every ledger gone, any file that is left was leaked. */
	for (size_t i = 0; i < LOGS; i++)
		close_log(&model->logs[i]);
	assert_int_equal(storage_drop_logs(rig->storage, 0, UINT64_MAX, &rig->failure), 0);
	rig_stop(rig);
	assert_int_equal(rig_segment_files(rig, 0, NULL), 0);
	print_message("%lu moves; %lu extents were relocated\n", model->moves, model->relocations);
	free(model);
}

static void the_model_holds_on_io_uring(void **state)
{
	run_model(*state, STEPS / 4);
}

static void the_model_holds_through_power_cuts(void **state)
{
	struct rig *rig = *state;

	rig->fakes_disks = true;
	run_model(rig, STEPS);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		RIG_TEST(the_model_holds_on_io_uring),
		cmocka_unit_test_setup_teardown(the_model_holds_on_io_uring, rig_setup_on_tmpfs,
						rig_teardown),
		cmocka_unit_test_setup_teardown(the_model_holds_through_power_cuts,
						rig_setup_on_tmpfs, rig_teardown),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
