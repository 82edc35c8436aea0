#include <errno.h>
#include <rocksdb/c.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "control/storage/catalogue.h"
#include "control/storage/data_directory.h"
#include "control/storage/witness.h"
#include "dataplane/base/heap.h"

/* RocksDB reserves this much disk for each write-ahead file, and replays as much at start-up. */
#define WRITE_BUFFER_BYTES (8 * MIB)
#define MAX_OPEN_FILES 128
#define BLOCK_CACHE_BYTES (32 * MIB)
/* Creating a topic looks for several rows that are not there. */
#define FILTER_BITS_PER_KEY 10
#define WRITE_BUFFER_FILTER_SHARE 0.02
/* Flushed buffers are merged with all of the first level, so that is about as large as they are. */
#define FIRST_LEVEL_BYTES (2 * WRITE_BUFFER_BYTES)
#define KEPT_INFO_LOGS 2
/* Debian's RocksDB aborts on the line after one that its info log could not write. */
#define INFO_LOG_HEADERS_ONLY 5

struct rocksdb_catalogue {
	struct catalogue catalogue;
	rocksdb_t *db;
	struct witness witness;
	rocksdb_readoptions_t *reading;
	rocksdb_writeoptions_t *writing;
};

static struct rocksdb_catalogue *self_of(struct catalogue *catalogue)
{
	return CONTAINER_OF(catalogue, struct rocksdb_catalogue, catalogue);
}

/* Consumes RocksDB's message, if there is one. */
static int outcome(char *error, const char *action, struct failure *failure)
{
	if (!error)
		return 0;
	int err = strstr(error, "No space left") ? -ENOSPC : -EIO;

	failure_describe(failure, "cannot %s the catalogue: %s", action, error);
	rocksdb_free(error);
	return err;
}

/* Otherwise it counts every key comparison. The level is kept for each thread. */
static void stop_profiling(void)
{
	rocksdb_set_perf_level(rocksdb_disable);
}

static int get(struct catalogue *catalogue, struct slice key, void **value, size_t *len,
	       struct failure *failure)
{
	struct rocksdb_catalogue *self = self_of(catalogue);
	char *error = NULL;

	stop_profiling();

	rocksdb_pinnableslice_t *found =
		rocksdb_get_pinned(self->db, self->reading, key.bytes, key.len, &error);

	if (!found)
		return error ? outcome(error, "read", failure) : -ENOENT;
	const char *bytes = rocksdb_pinnableslice_value(found, len);

	*value = memcpy(heap_alloc(*len + 1), bytes, *len);
	rocksdb_pinnableslice_destroy(found);
	return 0;
}

/*
 * Without a bound, a scan would step over every deleted key up to the next live one, however far
 * beyond the prefix. Returns the bound's bytes, which the caller frees after the options.
 */
static char *bound_by_prefix(rocksdb_readoptions_t *reading, struct slice prefix)
{
	const uint8_t *bytes = prefix.bytes;
	size_t len = prefix.len;

	while (len && bytes[len - 1] == UINT8_MAX)
		len--;
	if (!len)
		return NULL;

	char *bound = memcpy(heap_alloc(len), bytes, len);

	bound[len - 1] = (char)(bytes[len - 1] + 1);
	rocksdb_readoptions_set_iterate_upper_bound(reading, bound, len);
	return bound;
}

static int scan(struct catalogue *catalogue, struct slice prefix, struct slice from,
		catalogue_visit_fn *visit, void *context, struct failure *failure)
{
	struct rocksdb_catalogue *self = self_of(catalogue);
	rocksdb_readoptions_t *reading = rocksdb_readoptions_create();
	char *bound = bound_by_prefix(reading, prefix);
	rocksdb_iterator_t *iterator = rocksdb_create_iterator(self->db, reading);
	struct slice start = slice_compare(from, prefix) > 0 ? from : prefix;
	char *error = NULL;

	stop_profiling();
	for (rocksdb_iter_seek(iterator, start.len ? start.bytes : "", start.len);
	     rocksdb_iter_valid(iterator); rocksdb_iter_next(iterator)) {
		struct slice key, value;

		key.bytes = rocksdb_iter_key(iterator, &key.len);
		value.bytes = rocksdb_iter_value(iterator, &value.len);
		if (!slice_starts_with(key, prefix) || !visit(context, key, value))
			break;
	}
	rocksdb_iter_get_error(iterator, &error);
	rocksdb_iter_destroy(iterator);
	rocksdb_readoptions_destroy(reading);
	free(bound);
	return outcome(error, "read", failure);
}

/* Every write syncs before its number is published, so another thread's number is as safe. */
static int advance_witness(struct rocksdb_catalogue *self, struct failure *failure)
{
	return witness_advance(&self->witness, rocksdb_get_latest_sequence_number(self->db),
			       failure);
}

/* By key, and then as they came. */
static int compare_changes(const void *left, const void *right)
{
	const struct catalogue_change *a = *(const struct catalogue_change *const *)left;
	const struct catalogue_change *b = *(const struct catalogue_change *const *)right;

	return slice_compare(a->key, b->key) ?: (a > b) - (a < b);
}

/* In key order, so that each search of RocksDB's skip list finds the last one's path in the cache.
 */
static rocksdb_writebatch_t *create_batch(const struct catalogue_change *changes, size_t count)
{
	const struct catalogue_change **sorted = heap_alloc(count * sizeof(*sorted));
	rocksdb_writebatch_t *batch = rocksdb_writebatch_create();

	for (size_t i = 0; i < count; i++)
		sorted[i] = &changes[i];
	qsort(sorted, count, sizeof(*sorted), compare_changes);
	for (size_t i = 0; i < count; i++) {
		const struct catalogue_change *change = sorted[i];

		if (change->kind == CATALOGUE_PUT)
			rocksdb_writebatch_put(batch, change->key.bytes, change->key.len,
					       change->value.bytes, change->value.len);
		else
			rocksdb_writebatch_delete(batch, change->key.bytes, change->key.len);
	}
	free(sorted);
	return batch;
}

static int write_changes(struct catalogue *catalogue, const struct catalogue_change *changes,
			 size_t count, struct failure *failure)
{
	struct rocksdb_catalogue *self = self_of(catalogue);
	char *error = NULL;
	int err = fault_check(&catalogue->fault, failure);

	if (err || !count)
		return err;
	rocksdb_writebatch_t *batch = create_batch(changes, count);

	stop_profiling();
	rocksdb_write(self->db, self->writing, batch, &error);
	rocksdb_writebatch_destroy(batch);
	err = outcome(error, "write", failure) ?: advance_witness(self, failure);
	if (err)
		fault_raise(&catalogue->fault, err, failure);
	return err;
}

static void close_catalogue(struct catalogue *catalogue)
{
	struct rocksdb_catalogue *self = self_of(catalogue);

	if (self->db)
		rocksdb_close(self->db);
	witness_close(&self->witness);
	rocksdb_readoptions_destroy(self->reading);
	rocksdb_writeoptions_destroy(self->writing);
	free(self);
}

static void set_table_options(rocksdb_options_t *options)
{
	rocksdb_block_based_table_options_t *table = rocksdb_block_based_options_create();
	rocksdb_cache_t *cache = rocksdb_cache_create_lru(BLOCK_CACHE_BYTES);

	/* The options take over the policy, and share the cache. */
	rocksdb_block_based_options_set_filter_policy(
		table, rocksdb_filterpolicy_create_bloom_full(FILTER_BITS_PER_KEY));
	rocksdb_block_based_options_set_block_cache(table, cache);
	rocksdb_options_set_block_based_table_factory(options, table);
	rocksdb_cache_destroy(cache);
	rocksdb_block_based_options_destroy(table);
}

static rocksdb_options_t *create_options(void)
{
	rocksdb_options_t *options = rocksdb_options_create();

	rocksdb_options_set_write_buffer_size(options, WRITE_BUFFER_BYTES);
	rocksdb_options_set_memtable_prefix_bloom_size_ratio(options, WRITE_BUFFER_FILTER_SHARE);
	rocksdb_options_set_memtable_whole_key_filtering(options, true);
	rocksdb_options_set_max_bytes_for_level_base(options, FIRST_LEVEL_BYTES);
	rocksdb_options_set_target_file_size_base(options, FIRST_LEVEL_BYTES / 4);
	rocksdb_options_set_target_file_size_multiplier(options, 2);
	set_table_options(options);
	rocksdb_options_set_max_open_files(options, MAX_OPEN_FILES);
	rocksdb_options_set_keep_log_file_num(options, KEPT_INFO_LOGS);
	rocksdb_options_set_info_log_level(options, INFO_LOG_HEADERS_ONLY);
	rocksdb_options_set_stats_dump_period_sec(options, 0);
	rocksdb_options_set_stats_persist_period_sec(options, 0);
	/* Replay stops at the first bad record. The witness says whether that lost anything. */
	rocksdb_options_set_wal_recovery_mode(options, rocksdb_point_in_time_recovery);
	return options;
}

static bool database_exists(const char *directory)
{
	char *path = path_join(directory, "CURRENT");
	bool exists = access(path, F_OK) == 0 || errno != ENOENT;

	free(path);
	return exists;
}

/* Read-only, since opening it for writing discards whatever follows a bad record. */
static int read_last_sequence(const rocksdb_options_t *options, const char *directory,
			      uint64_t *sequence, struct failure *failure)
{
	char *error = NULL;
	rocksdb_t *db = rocksdb_open_for_read_only(options, directory, 0, &error);

	if (error)
		return outcome(error, "open", failure);
	*sequence = rocksdb_get_latest_sequence_number(db);
	rocksdb_close(db);
	return 0;
}

static int open_database(struct rocksdb_catalogue *self, rocksdb_options_t *options,
			 const char *directory, struct failure *failure)
{
	bool exists = database_exists(directory);
	uint64_t sequence = 0;
	char *error = NULL;
	int err = witness_open(&self->witness, directory, !exists, failure);

	if (!err && exists)
		err = read_last_sequence(options, directory, &sequence, failure);
	if (err)
		return err;
	if (sequence < self->witness.sequence)
		return failure_set(failure, -EBADMSG,
				   "%s is damaged: it ends at change %lu, and %lu had been synced",
				   directory, sequence, self->witness.sequence);
	rocksdb_options_set_create_if_missing(options, !exists);
	self->db = rocksdb_open(options, directory, &error);
	/* Opening has synced what it replayed, which is about to be relied on. */
	return outcome(error, "open", failure) ?: advance_witness(self, failure);
}

int catalogue_open_rocksdb(const char *directory, struct catalogue **catalogue,
			   struct failure *failure)
{
	static const struct catalogue_ops ops = { get, scan, write_changes, close_catalogue };
	struct rocksdb_catalogue *self = HEAP_NEW(struct rocksdb_catalogue);
	rocksdb_options_t *options = create_options();

	self->catalogue.ops = &ops;
	self->reading = rocksdb_readoptions_create();
	self->writing = rocksdb_writeoptions_create();
	rocksdb_writeoptions_set_sync(self->writing, 1);
	int err = open_database(self, options, directory, failure);

	rocksdb_options_destroy(options);
	if (err)
		close_catalogue(&self->catalogue);
	else
		*catalogue = &self->catalogue;
	return err;
}
