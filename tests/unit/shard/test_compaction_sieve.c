/* What one pass keeps of given entries, with no shard. entry_text.h has the notation. */
#include <inttypes.h>
#include <zlib.h>

#include "control/compaction/opened_entry.h"
#include "control/compaction/sieve.h"
#include "tests/unit/shard/entry_text.h"
#include "tests/unit/testing.h"

struct bench {
	struct sieve_rules rules;
	struct byte_buffer fresh, kept; /* Parcels. */
	uint64_t next_id;
	struct compactor_reply scanned, sifted;
	struct byte_buffer entry, text;
};

static struct bench new_bench(void)
{
	return (struct bench){
		.rules = { .max_entry_bytes = MIB, .own_key_bytes = MIB, .shared_key_bytes = MIB }
	};
}

static void clear_bench(struct bench *bench)
{
	assert_int_equal(bench->rules.key_bytes_used, 0);
	byte_buffer_clear(&bench->fresh);
	byte_buffer_clear(&bench->kept);
	byte_buffer_clear(&bench->entry);
	byte_buffer_clear(&bench->text);
}

static struct parcel_reader reader_of(const struct byte_buffer *parcel)
{
	return (struct parcel_reader){ parcel->bytes, parcel->len };
}

static void add_entry(struct bench *bench)
{
	parcel_add(&bench->fresh, &(struct compacted_record){ .entry_id = bench->next_id++,
							      .entry = bench->entry.bytes,
							      .entry_len = bench->entry.len });
}

static void add_text(struct bench *bench, const char *text, enum codec codec)
{
	FOR_EACH_WORD (word, text) {
		entry_from_text(word, codec, &bench->entry);
		add_entry(bench);
	}
}

/* What the scan had no room for stays in `fresh`. */
static void make_pass(struct bench *bench)
{
	struct byte_buffer left = { 0 }, input = bench->kept;
	struct parcel_reader fresh = reader_of(&bench->fresh);
	struct sieve sieve;

	sieve_init(&sieve, &bench->rules);
	bench->kept = (struct byte_buffer){ 0 };
	bench->scanned = sieve_step(&sieve, COMPACTOR_SCAN, fresh, NULL);
	if (bench->scanned.needs_recall)
		sieve_step(&sieve, COMPACTOR_RECALL, reader_of(&input), NULL);
	for (struct compacted_record record; parcel_next(&fresh, &record);)
		parcel_add(record.entry_id < bench->scanned.scanned_end ? &input : &left, &record);
	bench->sifted = sieve_step(&sieve, COMPACTOR_SIFT, reader_of(&input), &bench->kept);
	sieve_step(&sieve, COMPACTOR_END, (struct parcel_reader){ 0 }, NULL);
	byte_buffer_clear(&input);
	byte_buffer_clear(&bench->fresh);
	bench->fresh = left;
}

/* The survivors with their ids, and then the last message's id. */
static const char *outcome(struct bench *bench)
{
	struct parcel_reader kept = reader_of(&bench->kept);

	bench->text.len = 0;
	for (struct compacted_record record; parcel_next(&kept, &record);) {
		text_add(&bench->text, "%" PRIu64 ":", record.entry_id);
		entry_to_text(record.entry, record.entry_len, &bench->text);
		text_add(&bench->text, " ");
	}
	text_add(&bench->text, "last %" PRId64 ".%d", bench->sifted.last.entry_id,
		 bench->sifted.last.batch_index);
	return text_of(&bench->text);
}

static void survivors_are_the_same_under_every_codec(void **state)
{
	static const struct {
		const char *passes[3], *want;
		bool keeps_keyless;
	} cases[] = {
		{ { "a=1 b=1 a=2" }, "1:b=1 2:a=2 last 2.-1", false },
		{ { "a=1 b=1", "a=2", "c=1" }, "1:b=1 2:a=2 3:c=1 last 3.-1", false },
		{ { "a=1 b=1 c=1 b= c" }, "0:a=1 last 0.-1", false },
		{ { "a=1", "a=" }, "last -1.-1", false },
		{ { "a=1 a= a=2" }, "2:a=2 last 2.-1", false },
		{ { "=x a=1 [=y,b=1] =z" }, "1:a=1 2:[-,b=1] last 2.1", false },
		{ { "=x a=1 [=y,a=2] =", "a=3" }, "0:=x 2:[=y,-] 3:= 4:a=3 last 4.-1", true },

		{ { "[a=1]" }, "0:[a=1] last 0.0", false },
		{ { "[a=1,b=1,a=2,c=1,c=,d]" }, "0:[-,b=1,a=2,-,-,-] last 0.2", false },
		{ { "[a=1,b=1] [b=2,a=2]" }, "1:[b=2,a=2] last 1.1", false },
		{ { "[a=1,b=1,c=1]", "c=", "a" }, "0:[-,b=1,-] last 0.1", false },
		{ { "[-,a=1,-]" }, "0:[-,a=1,-] last 0.1", true },

		/* What cannot be opened may hold a value that only a tombstone hides. */
		{ { "x= a=1 {a=2,b=1} b=", "c=1" },
		  "1:a=1 2:{a=2,b=1} 3:b= 4:c=1 last 4.-1",
		  false },
		{ { "{a=1,b=1}" }, "0:{a=1,b=1} last 0.1", false },
		{ { "a=1 ?" }, "0:a=1 1:? last 0.-1", false },

		{ { "a=1 a=x#u/0/2 b=1 a=y#u/1/2" },
		  "1:a=x#u/0/2 2:b=1 3:a=y#u/1/2 last 3.-1",
		  false },
		{ { "a=x#u/0/2 a=y#u/1/2 a=1" }, "2:a=1 last 2.-1", false },
		{ { "a=x#u/0/2 a=y#u/1/2", "a=" }, "last -1.-1", false },
		{ { "a=x#u/0/2 a=p#v/0/2 a=q#v/1/2 a=y#u/1/2" },
		  "0:a=x#u/0/2 3:a=y#u/1/2 last 3.-1",
		  false },
		{ { "a=1 a=x#u/0/2" }, "0:a=1 1:a=x#u/0/2 last 0.-1", false },
		{ { "a=x#u/0/2 a=1", "a=2", "a=y#u/1/2" },
		  "0:a=x#u/0/2 3:a=y#u/1/2 last 3.-1",
		  false },
		{ { "a=x#u/0/2", "a=y#u/1/2 a=1" }, "2:a=1 last 2.-1", false },
		{ { "=x#u/0/2", "=y#u/1/2" }, "last -1.-1", false },

		/* A producer that restarts under its name uses its uuids again. */
		{ { "a=x#u/0/2 a=y#u/1/2 a= b=p#u/0/2 b=q#u/1/2" },
		  "3:b=p#u/0/2 4:b=q#u/1/2 last 4.-1",
		  false },
		{ { "a=x#u/0/2 a=y#u/1/2 a=p#u/0/2 a=q#u/1/2" },
		  "2:a=p#u/0/2 3:a=q#u/1/2 last 3.-1",
		  false },
		{ { "a=x#u/0/2 a=y#u/1/2 a=p#u/0/2" },
		  "0:a=x#u/0/2 1:a=y#u/1/2 2:a=p#u/0/2 last 1.-1",
		  false },

		/* A last chunk that is sent again is no message. */
		{ { "a=x#u/0/2 a=y#u/1/2", "a=y#u/1/2" },
		  "0:a=x#u/0/2 1:a=y#u/1/2 2:a=y#u/1/2 last 2.-1",
		  false },
		{ { "a=x#u/0/2 a=y#u/1/2 a=1", "a=y#u/1/2" },
		  "2:a=1 3:a=y#u/1/2 last 3.-1",
		  false },
		{ { "a=x#u/0/2 a=y#u/1/2 a= a=y#u/1/2" }, "3:a=y#u/1/2 last 3.-1", false },
		{ { "a=x#u/0/2 a=y#u/1/2 a=y#u/1/2", "a=1" }, "3:a=1 last 3.-1", false },

		{ { "=x#u/0/2", "=y#u/1/2" }, "0:=x#u/0/2 1:=y#u/1/2 last 1.-1", true },
		/* A producer that starts again under its old name repeats its uuids. */
		{ { "a=x#u/0/2 a=y#u/1/2", "a=p#u/0/2 a=q#u/1/2" },
		  "2:a=p#u/0/2 3:a=q#u/1/2 last 3.-1",
		  false },
		{ { "a=x#u/0/2 a=y#u/1/2 a=1 a=p#u/0/2" }, "2:a=1 3:a=p#u/0/2 last 2.-1", false },
	};

	(void)state;
	for (size_t i = 0; i < ARRAY_LEN(cases) * CODEC_COUNT; i++) {
		const __auto_type each = &cases[i / CODEC_COUNT];
		struct bench bench = new_bench();

		bench.rules.keeps_keyless = each->keeps_keyless;
		for (size_t pass = 0; pass < ARRAY_LEN(each->passes) && each->passes[pass];
		     pass++) {
			add_text(&bench, each->passes[pass], i % CODEC_COUNT);
			make_pass(&bench);
		}
		assert_string_equal(outcome(&bench), each->want);
		clear_bench(&bench);
	}
}

static void a_full_key_table_ends_the_pass_early_and_loses_nothing(void **state)
{
	struct bench bench = new_bench();

	(void)state;
	bench.rules.own_key_bytes = bench.rules.shared_key_bytes = 2 * KEY_TABLE_OVERHEAD_BYTES;
	add_text(&bench, "a=1 a=2 b=1 c=1 [d=1,e=1,a=3] b= c=2", CODEC_NONE);
	make_pass(&bench);
	assert_true(bench.scanned.is_full);
	assert_string_equal(outcome(&bench), "1:a=2 2:b=1 last 2.-1");
	make_pass(&bench);
	make_pass(&bench);
	assert_int_equal(bench.fresh.len, 0);
	assert_string_equal(outcome(&bench), "4:[d=1,e=1,a=3] 6:c=2 last 6.-1");
	clear_bench(&bench);
}

static void keys_are_compared_whole(void **state)
{
	static const uint8_t secret[SIPHASH_KEY_BYTES], one[] = "a\0b", other[] = "a\0c";
	struct key_table table = { .secret = secret };

	(void)state;
	key_table_put(&table, one, 3, (struct message_place){ 1, 0 });
	/* As if the two had the same hash. */
	idmap_put(&table.keys, siphash(secret, other, 3),
		  idmap_remove(&table.keys, siphash(secret, one, 3)));
	assert_null(key_table_find(&table, other, 3));
	key_table_put(&table, other, 3, (struct message_place){ 2, 0 });
	key_table_put(&table, other, 0, (struct message_place){ 3, 0 });
	assert_int_equal(table.keys.count, 3);
	assert_int_equal(key_table_find(&table, other, 3)->entry_id, 2);
	assert_int_equal(key_table_find(&table, one, 0)->entry_id, 3);
	key_table_clear(&table);
}

static void the_survivors_of_a_batch_are_listed(void **state)
{
	struct bench bench = new_bench();
	struct compacted_record record;

	(void)state;
	text_add(&bench.text, "[b=1");
	for (int i = 0; i < 65; i++)
		text_add(&bench.text, ",a=%d", i);
	text_add(&bench.text, "]");
	add_text(&bench, text_of(&bench.text), CODEC_LZ4);
	make_pass(&bench);
	assert_true(
		parcel_next(&(struct parcel_reader){ bench.kept.bytes, bench.kept.len }, &record));
	assert_int_equal(record.survivor_words, 2);
	assert_int_equal(load_le64(record.survivors), 1);
	assert_int_equal(load_le64(record.survivors + 8), 2);
	clear_bench(&bench);
}

/* Among like members, one that is unlike them costs more bytes than it saves. */
static void a_batch_that_would_outgrow_a_frame_stays_whole(void **state)
{
	struct bench bench = new_bench();

	(void)state;
	bench.rules.keeps_keyless = true;
	bench.rules.max_entry_bytes = 1;
	add_text(&bench, "[a=1,b=1,c=1,d=1,e=1,f=1] c=", CODEC_LZ4);
	make_pass(&bench);
	assert_int_equal(bench.sifted.kept_whole, 1);
	assert_string_equal(outcome(&bench), "0:[a=1,b=1,c=1,d=1,e=1,f=1] 1:c= last 1.-1");

	add_text(&bench, "g=1", CODEC_LZ4);
	make_pass(&bench);
	assert_string_equal(outcome(&bench), "0:[a=1,b=1,c=1,d=1,e=1,f=1] 1:c= 2:g=1 last 2.-1");
	clear_bench(&bench);
}

static void a_zlib_stream_need_not_end(void **state)
{
	uint8_t plain[] = "as Java's client writes it", packed[100], expanded[sizeof(plain) + 1];
	z_stream stream = { .next_in = plain,
			    .avail_in = sizeof(plain),
			    .next_out = packed,
			    .avail_out = sizeof(packed) };

	(void)state;
	assert_int_equal(deflateInit(&stream, Z_DEFAULT_COMPRESSION), Z_OK);
	assert_int_equal(deflate(&stream, Z_SYNC_FLUSH), Z_OK);
	deflateEnd(&stream);
	assert_true(codec_expand(CODEC_ZLIB, packed, stream.total_out, expanded, sizeof(plain)));
	assert_memory_equal(expanded, plain, sizeof(plain));
	assert_false(
		codec_expand(CODEC_ZLIB, packed, stream.total_out, expanded, sizeof(plain) + 1));
}

static void a_batch_beyond_the_bounds_is_not_opened(void **state)
{
	static const struct {
		unsigned field;
		uint64_t value;
	} claims[] = { { 9, BATCH_PLAIN_BYTES_MAX + 1 },
		       { 11, BATCH_MEMBERS_MAX + 1 },
		       { 8, CODEC_COUNT } };

	(void)state;
	for (size_t i = 0; i < ARRAY_LEN(claims); i++) {
		uint8_t entry[32], *metadata = entry + sizeof(uint32_t);
		uint8_t *end =
			varint_field_write(varint_field_write(metadata, 8, CODEC_ZSTD), 11, 2);
		struct byte_buffer scratch = { 0 };
		struct opened_entry opened;

		end = varint_field_write(end, claims[i].field, claims[i].value);
		store_be32(entry, end - metadata);
		entry_open(&opened, entry, (size_t)(end - entry), &scratch);
		assert_int_equal(opened.shape, SHAPE_CLOSED_BATCH);
		assert_null(scratch.bytes);
	}
}

static void whatever_cannot_be_opened_is_kept_as_it_is(void **state)
{
	uint64_t random = test_seed();
	struct byte_buffer scratch = { 0 };
	unsigned unopened = 0;

	(void)state;
	for (unsigned round = 0; round < 5000; round++) {
		struct bench bench = new_bench();
		struct byte_buffer *entry = &bench.entry;
		struct compacted_record record;
		struct opened_entry opened;

		entry_from_text("[a=1111111111,b=1,a=1111111112,c,=x]", round % CODEC_COUNT, entry);
		entry->bytes[random_below(&random, entry->len)] = (uint8_t)random_next(&random);
		if (round % 7 == 0)
			entry->len -= random_below(&random, entry->len - ENTRY_CHECKSUM_BYTES);
		entry_seal(entry->bytes, entry->len);
		add_entry(&bench);
		make_pass(&bench);

		struct parcel_reader kept = reader_of(&bench.kept);
		entry_open(&opened, entry->bytes, entry->len, &scratch);
		if (opened.shape >= SHAPE_CLOSED_BATCH) {
			unopened++;
			assert_true(parcel_next(&kept, &record));
			assert_int_equal(record.entry_len, entry->len);
			assert_memory_equal(record.entry, entry->bytes, entry->len);
		} else if (parcel_next(&kept, &record)) {
			enum entry_shape shape = opened.shape;

			entry_open(&opened, record.entry, record.entry_len, &scratch);
			assert_int_equal(opened.shape, shape);
		}
		clear_bench(&bench);
	}
	assert_in_range(unopened, 1000, 4500);
	byte_buffer_clear(&scratch);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(survivors_are_the_same_under_every_codec),
		cmocka_unit_test(a_full_key_table_ends_the_pass_early_and_loses_nothing),
		cmocka_unit_test(keys_are_compared_whole),
		cmocka_unit_test(the_survivors_of_a_batch_are_listed),
		cmocka_unit_test(a_batch_that_would_outgrow_a_frame_stays_whole),
		cmocka_unit_test(a_zlib_stream_need_not_end),
		cmocka_unit_test(a_batch_beyond_the_bounds_is_not_opened),
		cmocka_unit_test(whatever_cannot_be_opened_is_kept_as_it_is),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
