/*
 * Publishes at random while runs start, stall, fill their key table and are cut short by unloads
 * and crashes. Whatever happens, a new reader's table is the true one; and after a run, it gets
 * exactly each key's last message.
 */
#include <inttypes.h>

#include "tests/unit/shard/compaction_rig.h"

#define KEYS 26
#define ROUNDS 1500
#define MEMBERS_MAX 6
#define CHUNKS 3

/* A value is a number that no other message has, and each of its chunks repeats it. 0 deletes. */
struct model_message {
	unsigned key, value;
};

struct model_entry {
	struct model_message members[MEMBERS_MAX];
	unsigned count;
	bool is_batch;
	int chunk_id; /* -1: none. */
};

struct model {
	struct rig *rig;
	uint64_t random;
	struct model_entry entries[ROUNDS];
	unsigned entry_count, last_value;
	unsigned table[KEYS];
	struct model_entry unfinished; /* The next chunk, if its `count` is not 0. */
	struct peer *follower;         /* A slow reader. */
	int64_t followed;              /* The last entry that it got. */
	bool follower_saw[ROUNDS];
	struct byte_buffer text;
};

static unsigned below(struct model *model, unsigned bound)
{
	return (unsigned)random_below(&model->random, bound);
}

static bool is_current(const struct model *model, struct model_message message)
{
	return message.value &&
	       (model->table[message.key] == message.value ||
		(model->unfinished.count && model->unfinished.members[0].value == message.value));
}

static bool survives(const struct model *model, const struct model_entry *entry)
{
	for (unsigned i = 0; i < entry->count; i++)
		if (is_current(model, entry->members[i]))
			return true;
	return false;
}

static void describe(struct model *model, const struct model_entry *entry, bool compacted)
{
	text_add(&model->text, "%s", entry->is_batch ? "[" : "");
	for (unsigned i = 0; i < entry->count; i++) {
		struct model_message message = entry->members[i];

		text_add(&model->text, "%s", i ? "," : "");
		if (compacted && !is_current(model, message))
			text_add(&model->text, "-");
		else
			text_add(&model->text, "%c=%.0u", 'a' + message.key, message.value);
	}
	text_add(&model->text, "%s", entry->is_batch ? "]" : "");
	if (entry->chunk_id >= 0)
		text_add(&model->text, "#%u/%d/%d", entry->members[0].value, entry->chunk_id,
			 CHUNKS);
}

static struct model_entry next_entry(struct model *model)
{
	struct model_entry entry = { .count = 1, .is_batch = below(model, 2), .chunk_id = -1 };

	if (model->unfinished.count && !below(model, 4)) {
		entry = model->unfinished;
		if (++model->unfinished.chunk_id == CHUNKS)
			model->unfinished.count = 0;
		return entry;
	}
	if (entry.is_batch)
		entry.count += below(model, MEMBERS_MAX);
	/* Low keys change often, so that the others' messages live through many generations. */
	for (unsigned i = 0; i < entry.count; i++)
		entry.members[i] =
			(struct model_message){ below(model, 1 + below(model, KEYS)),
						below(model, 5) ? ++model->last_value : 0 };
	if (!entry.is_batch && entry.members[0].value && !model->unfinished.count &&
	    !below(model, 4)) {
		model->unfinished = entry;
		model->unfinished.chunk_id = 1;
		entry.chunk_id = 0;
	}
	return entry;
}

static void publish(struct model *model)
{
	struct model_entry *entry = &model->entries[model->entry_count++];

	*entry = next_entry(model);
	model->text.len = 0;
	describe(model, entry, false);
	rig_publish_text(model->rig, text_of(&model->text), below(model, CODEC_COUNT));
	if (entry->chunk_id < 0 || entry->chunk_id == CHUNKS - 1)
		for (unsigned i = 0; i < entry->count; i++)
			model->table[entry->members[i].key] = entry->members[i].value;
}

/* Does what a table view does with one entry's text. */
static void apply(char *entry, unsigned table[KEYS], int *chunks_seen)
{
	char *members = strsep(&entry, "#");

	if (entry) {
		assert_int_equal(strtol(strchr(entry, '/') + 1, NULL, 10), *chunks_seen);
		*chunks_seen = (*chunks_seen + 1) % CHUNKS;
		if (*chunks_seen)
			return;
	}
	for (char *member; (member = strsep(&members, "[,]"));)
		if (*member && *member != '-')
			table[*member - 'a'] = (unsigned)strtoul(member + 2, NULL, 10);
}

static void check_table(struct model *model)
{
	unsigned table[KEYS] = { 0 };
	int chunks_seen = 0;

	FOR_EACH_WORD (word, rig_read_compacted(model->rig, -1))
		apply(strchr(word, ':') + 1, table, &chunks_seen);
	assert_memory_equal(table, model->table, sizeof(table));
}

static void check_survivors(struct model *model)
{
	struct last_message last = NO_LAST_MESSAGE;
	unsigned start = below(model, 2) ? below(model, model->entry_count) : 0;

	rig_allow_parcels(model->rig, ALL_PARCELS);
	rig_compaction(model->rig, ERRAND_COMPACTION_STATUS); /* Resumes what was cut short. */
	rig_compact(model->rig);
	model->text.len = 0;
	for (unsigned id = 0; id < model->entry_count; id++) {
		const struct model_entry *entry = &model->entries[id];

		for (unsigned i = 0; i < entry->count; i++)
			if (is_current(model, entry->members[i]) &&
			    (entry->chunk_id < 0 || entry->chunk_id == CHUNKS - 1))
				last = (struct last_message){ id,
							      entry->is_batch ? (int32_t)i : -1 };
		if (id >= start && survives(model, entry)) {
			text_add(&model->text, "%s%u:", model->text.len ? " " : "", id);
			describe(model, entry, true);
		}
	}
	assert_string_equal(rig_read_compacted(model->rig, start), text_of(&model->text));

	struct peer *reader = rig_compacted_reader(model->rig, -1);
	struct last_message told = peer_last_message(model->rig, reader);
	assert_int_equal(told.entry_id, last.entry_id);
	assert_int_equal(told.batch_index, last.batch_index);
	reader->hung_up = true;
}

static void follow(struct model *model, uint32_t permits)
{
	bool is_new = !model->follower;

	if (is_new)
		model->follower = rig_compacted_reader(model->rig, model->followed);
	FOR_EACH_WORD (word, peer_read_text(model->rig, model->follower, permits)) {
		int64_t id = strtol(word, NULL, 10);

		assert_true(id > model->followed || (is_new && id == model->followed));
		model->followed = id;
		model->follower_saw[id] = true;
	}
}

static void interrupt(struct model *model)
{
	struct rig *rig = model->rig;

	if (model->follower)
		model->follower->hung_up = true;
	model->follower = NULL;
	rig->disk.holds_syncs = below(model, 2);
	rig_allow_parcels(rig, below(model, 4));
	rig->disk.holds_syncs = false;
	for (unsigned steps = below(model, 4); steps; steps--)
		rig_step(rig, rig_owner(rig, TOPIC));
	if (below(model, 4))
		rig_unload_topic(rig);
	else
		rig_crash_storage(rig);
}

static void readers_always_learn_the_true_table(void **state)
{
	struct model *model = HEAP_NEW(struct model);
	struct rig *rig = model->rig = *state;
	struct rig_compactor *compactor = rig->context;

	model->random = test_seed();
	model->followed = -1;
	compactor->rules.own_key_bytes = 0;
	compactor->rules.shared_key_bytes = 8 * KEY_TABLE_OVERHEAD_BYTES;
	rig->disk.miss_state = random_next(&model->random);
	rig_compact(rig);
	publish(model);
	for (unsigned round = 1; round < ROUNDS; round++) {
		unsigned choice = below(model, 100);

		if (choice < 50)
			publish(model);
		else if (choice < 60)
			rig_compaction(rig, ERRAND_START_COMPACTION);
		else if (choice < 61)
			rig_expire_entries(rig);
		else if (choice < 75)
			rig_allow_parcels(rig, below(model, 4));
		else if (choice < 85)
			follow(model, 1 + below(model, 8));
		else if (choice < 93)
			check_table(model);
		else if (choice < 97)
			interrupt(model);
		else
			check_survivors(model);
	}
	check_survivors(model);
	follow(model, ROUNDS * MEMBERS_MAX);
	for (unsigned id = 0; id < model->entry_count; id++)
		assert_true(model->follower_saw[id] || !survives(model, &model->entries[id]));
	assert_true(rig_counter(rig, "compaction_passes") > 50);
	assert_int_equal(rig_expire_entries(rig), model->entry_count);
	byte_buffer_clear(&model->text);
	free(model);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		COMPACTION_TEST(readers_always_learn_the_true_table),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
