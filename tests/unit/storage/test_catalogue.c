/* One contract, run on both catalogues. */
#include <errno.h>
#include <glob.h>
#include <pthread.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/resource.h>
#include <sys/stat.h>

#include "dataplane/store/local/format.h"
#include "tests/unit/storage/rig.h"

struct listing {
	char text[256];
	unsigned limit;
};

static struct slice slice_of(const char *text)
{
	return (struct slice){ text, text ? strlen(text) : 0 };
}

static bool list_row(void *context, struct slice key, struct slice value)
{
	struct listing *listing = context;
	size_t used = strlen(listing->text);

	snprintf(listing->text + used, sizeof(listing->text) - used, "%.*s=%.*s ", (int)key.len,
		 (const char *)key.bytes, (int)value.len, (const char *)value.bytes);
	return --listing->limit;
}

static void expect_scan(struct catalogue *catalogue, const char *prefix, const char *from,
			unsigned limit, const char *expected)
{
	struct listing listing = { .limit = limit };
	struct failure failure;

	assert_int_equal(catalogue->ops->scan(catalogue, slice_of(prefix), slice_of(from), list_row,
					      &listing, &failure),
			 0);
	assert_string_equal(listing.text, expected);
}

static void expect_row(struct catalogue *catalogue, const char *key, const char *expected)
{
	struct failure failure = { "untouched" };
	void *value = NULL;
	size_t len = 0;

	assert_int_equal(catalogue->ops->get(catalogue, slice_of(key), &value, &len, &failure),
			 expected ? 0 : -ENOENT);
	assert_string_equal(failure.text, "untouched");
	assert_int_equal(slice_compare((struct slice){ value, len }, slice_of(expected)), 0);
	free(value);
}

static void check_contract(struct catalogue *catalogue)
{
	/* A missing value deletes. Later changes win. */
	static const char *const rows[][2] = {
		{ "Mb", "old" }, { "M\xff", "high" }, { "Ma", "" }, { "Mab", "2" },
		{ "L", "log" },  { "Mgone", "x" },    { "N", "n" }, { "Mgone", NULL },
		{ "Mb", "3" },   { "never", NULL },
	};
	struct catalogue_change changes[ARRAY_LEN(rows)];
	struct failure failure;

	expect_scan(catalogue, NULL, NULL, 9, "");
	for (size_t i = 0; i < ARRAY_LEN(rows); i++)
		changes[i] =
			(struct catalogue_change){ rows[i][1] ? CATALOGUE_PUT : CATALOGUE_DELETE,
						   slice_of(rows[i][0]), slice_of(rows[i][1]) };
	assert_int_equal(catalogue->ops->write(catalogue, changes, 0, &failure), 0);
	assert_int_equal(catalogue->ops->write(catalogue, changes, ARRAY_LEN(rows), &failure), 0);
	expect_row(catalogue, "Mb", "3");
	expect_row(catalogue, "Ma", "");
	expect_row(catalogue, "Mgone", NULL);
	expect_row(catalogue, "M", NULL);
	expect_scan(catalogue, "M", NULL, 9, "Ma= Mab=2 Mb=3 M\xff=high ");
	expect_scan(catalogue, "M", "A", 2, "Ma= Mab=2 ");
	expect_scan(catalogue, "M", "Mab", 2, "Mab=2 Mb=3 ");
	expect_scan(catalogue, "M", "Mac", 1, "Mb=3 ");
	expect_scan(catalogue, "M", "N", 9, "");
	expect_scan(catalogue, "M\xff", NULL, 9, "M\xff=high ");
	expect_scan(catalogue, "\xff", NULL, 9, "");
	expect_scan(catalogue, NULL, NULL, 1, "L=log ");
}

static void the_memory_catalogue_keeps_the_contract(void **state)
{
	struct catalogue *catalogue = catalogue_create_in_memory();

	(void)state;
	check_contract(catalogue);
	catalogue->ops->close(catalogue);
}

static void rocksdb_keeps_the_contract_and_its_rows(void **state)
{
	struct rig *rig = *state;
	struct catalogue *catalogue, *second;

	assert_int_equal(catalogue_open_rocksdb(rig->root, &catalogue, &rig->failure), 0);
	check_contract(catalogue);
	assert_int_equal(catalogue_open_rocksdb(rig->root, &second, &rig->failure), -EIO);
	assert_non_null(strstr(rig->failure.text, "cannot open the catalogue"));
	catalogue->ops->close(catalogue);

	assert_int_equal(catalogue_open_rocksdb(rig->root, &catalogue, &rig->failure), 0);
	expect_scan(catalogue, "Ma", NULL, 9, "Ma= Mab=2 ");
	catalogue->ops->close(catalogue);
}

static int put(struct catalogue *catalogue, const char *key)
{
	struct catalogue_change change = { CATALOGUE_PUT, slice_of(key), slice_of("value") };
	struct failure failure;

	return catalogue->ops->write(catalogue, &change, 1, &failure);
}

static void *put_many(void *catalogue)
{
	for (unsigned i = 0; i < 2; i++)
		if (put(catalogue, "Mrival"))
			return catalogue;
	return NULL;
}

/* Saves the witness from before the last write. Returns the size of the write-ahead file. */
static size_t write_rows(struct rig *rig, struct path *write_ahead)
{
	pthread_t rival;
	struct stat status;
	glob_t found;
	void *failed;

	rig_start(rig, 1);
	struct catalogue *catalogue = storage_catalogue(rig->storage);

	assert_int_equal(pthread_create(&rival, NULL, put_many, catalogue), 0);
	assert_null(put_many(catalogue));
	pthread_join(rival, &failed);
	assert_null(failed);
	run_in_directory(rig, "cp catalogue/witness earlier");
	assert_int_equal(put(catalogue, "Mlast"), 0);
	rig_stop(rig);
	snprintf(write_ahead->text, sizeof(write_ahead->text), "%s/catalogue/*.log",
		 rig->directory);
	assert_int_equal(glob(write_ahead->text, 0, NULL, &found), 0);
	assert_int_equal(found.gl_pathc, 1);
	snprintf(write_ahead->text, sizeof(write_ahead->text), "%s", found.gl_pathv[0]);
	globfree(&found);
	assert_int_equal(stat(write_ahead->text, &status), 0);
	return status.st_size;
}

static void expect_last_row(struct rig *rig, const char *value)
{
	rig_start(rig, 1);
	expect_row(storage_catalogue(rig->storage), "Mrival", "value");
	expect_row(storage_catalogue(rig->storage), "Mlast", value);
	rig_stop(rig);
}

static void damage_to_any_synced_write_is_refused_and_left_alone(void **state)
{
	struct rig *rig = *state;
	struct path path;
	size_t size = write_rows(rig, &path);

	run_in_directory(rig, "cp -r catalogue saved");
	for (size_t at = 0; at < size; at++) {
		flip_bit(path.text, at);
		rig_expect_refusal(rig, "catalogue");
		flip_bit(path.text, at);
	}
	run_in_directory(rig, "diff -r catalogue saved");
	expect_last_row(rig, "value");
}

static void a_torn_last_write_is_dropped(void **state)
{
	static const uint8_t zeros[10];
	struct rig *rig = *state;
	struct path path;
	size_t size = write_rows(rig, &path);

	overwrite_file(path.text, size - sizeof(zeros), zeros, sizeof(zeros));
	run_in_directory(rig, "cp earlier catalogue/witness");
	expect_last_row(rig, NULL);
	expect_last_row(rig, NULL);
}

static void the_witness_needs_one_whole_slot(void **state)
{
	struct rig *rig = *state;
	struct path path;

	write_rows(rig, &path);
	snprintf(path.text, sizeof(path.text), "%s/catalogue/witness", rig->directory);
	for (size_t slot = 0; slot < 2; slot++) {
		flip_bit(path.text, slot * DISK_BLOCK + 15);
		expect_last_row(rig, "value");
		run_in_directory(rig, "cp earlier catalogue/witness");
	}
	flip_bit(path.text, 15);
	flip_bit(path.text, DISK_BLOCK + 15);
	rig_expect_refusal(rig, "witness is damaged");
	run_in_directory(rig, "rm catalogue/witness");
	rig_expect_refusal(rig, "witness: No such file");
	run_in_directory(rig, "cp earlier catalogue/witness && rm catalogue/CURRENT");
	rig_expect_refusal(rig, "it ends at change 0");
}

static void a_failed_write_lasts_and_shows_in_the_health(void **state)
{
	struct rig *rig = *state;
	struct rlimit usual;

	rig_start(rig, 1);
	assert_int_equal(storage_check_health(rig->storage, &rig->failure), 0);
	getrlimit(RLIMIT_FSIZE, &usual);
	signal(SIGXFSZ, SIG_IGN);
	setrlimit(RLIMIT_FSIZE, &(struct rlimit){ 1, usual.rlim_max });
	int err = put(storage_catalogue(rig->storage), "Mrefused");

	setrlimit(RLIMIT_FSIZE, &usual);
	assert_int_equal(err, -EIO);
	assert_int_equal(put(storage_catalogue(rig->storage), "Mlater"), -EIO);
	assert_int_equal(storage_check_health(rig->storage, &rig->failure), -EIO);
	assert_non_null(strstr(rig->failure.text, "cannot write the catalogue"));
	rig_stop(rig);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(the_memory_catalogue_keeps_the_contract),
		RIG_TEST(rocksdb_keeps_the_contract_and_its_rows),
		RIG_TEST(damage_to_any_synced_write_is_refused_and_left_alone),
		RIG_TEST(a_torn_last_write_is_dropped),
		RIG_TEST(the_witness_needs_one_whole_slot),
		RIG_TEST(a_failed_write_lasts_and_shows_in_the_health),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
