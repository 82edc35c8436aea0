#include "control/compaction/sieve.h"

#include "control/compaction/opened_entry.h"

#define WORD_BITS 64

/* What the handling of one parcel works with. */
struct sifting {
	struct sieve *sieve;
	struct compacted_record record;
	struct opened_entry opened;
	struct byte_buffer plain, bitmap, rebuilt;
	uint32_t kept_whole;
};

void sieve_init(struct sieve *sieve, struct sieve_rules *rules)
{
	*sieve = (struct sieve){ .rules = rules,
				 .keys.secret = rules->secret,
				 .last_chunks.secret = rules->secret,
				 .last = NO_LAST_MESSAGE };
}

static size_t key_bytes(const struct sieve *sieve)
{
	return sieve->keys.bytes + sieve->last_chunks.bytes;
}

static void remember(struct sieve *sieve, const struct keyed_message *message,
		     struct message_place place)
{
	if (message->key)
		key_table_put(&sieve->keys, message->key, message->key_len, place);
}

static void remember_keys(struct sieve *sieve, const struct opened_entry *opened, uint64_t entry_id)
{
	struct message_place place = { entry_id, 0 };

	if (opened->shape == SHAPE_SINGLE) {
		remember(sieve, &opened->message, place);
	} else if (opened->shape == SHAPE_CHUNK && opened->is_last_chunk) {
		/* That is when a consumer receives the message. */
		remember(sieve, &opened->message, place);
		key_table_put(&sieve->last_chunks, opened->uuid, opened->uuid_len, place);
	} else if (opened->shape == SHAPE_BATCH) {
		for (struct member member = { 0 }; batch_next_member(opened, &member);)
			if (!member.is_compacted_out)
				remember(sieve, &member.message,
					 (struct message_place){ entry_id, member.index });
	}
}

static void scan(struct sifting *sifting)
{
	struct sieve *sieve = sifting->sieve;
	struct sieve_rules *rules = sieve->rules;
	const struct compacted_record *record = &sifting->record;
	size_t before = key_bytes(sieve);

	sieve->is_full |= before && before >= rules->own_key_bytes &&
			  rules->key_bytes_used >= rules->shared_key_bytes;
	if (sieve->is_full)
		return;
	entry_open(&sifting->opened, record->entry, record->entry_len, &sifting->plain);
	remember_keys(sieve, &sifting->opened, record->entry_id);
	rules->key_bytes_used += key_bytes(sieve) - before;
	sieve->scanned_end = record->entry_id + 1;
}

static bool survives(const struct sieve *sieve, const struct keyed_message *message,
		     struct message_place place)
{
	if (!message->key)
		return sieve->rules->keeps_keyless;

	const struct message_place *last =
		key_table_find(&sieve->keys, message->key, message->key_len);
	if (!last)
		return true;
	if (last->entry_id > place.entry_id ||
	    (last->entry_id == place.entry_id && last->index > place.index))
		return false;
	return !message->is_empty || sieve->needs_tombstones;
}

static void note_received(struct sifting *sifting, int32_t batch_index)
{
	sifting->sieve->last =
		(struct last_message){ (int64_t)sifting->record.entry_id, batch_index };
}

static bool keep_whole(struct sifting *sifting)
{
	sifting->sieve->needs_tombstones = true;
	sifting->kept_whole++;
	return true;
}

/* Each sift_...() returns whether the record stays, and may have changed it. */
static bool sift_single(struct sifting *sifting)
{
	if (!survives(sifting->sieve, &sifting->opened.message,
		      (struct message_place){ sifting->record.entry_id, 0 }))
		return false;
	note_received(sifting, -1);
	return true;
}

/* Every chunk shares the fate of its message's last one, and stays until that has come. */
static bool sift_chunk(struct sifting *sifting)
{
	const struct opened_entry *chunk = &sifting->opened;
	struct compacted_record *record = &sifting->record;
	/* If the message ended before this pass, whatever was scanned is later than all of it. */
	struct message_place place = { record->entry_id, 0 };

	if (!record->is_of_whole_message) {
		const struct message_place *last =
			key_table_find(&sifting->sieve->last_chunks, chunk->uuid, chunk->uuid_len);

		if (!last || last->entry_id < record->entry_id)
			return true;
		place = *last;
		record->is_of_whole_message = true;
	}
	if (!survives(sifting->sieve, &chunk->message, place))
		return false;
	if (chunk->is_last_chunk)
		note_received(sifting, -1);
	return true;
}

static bool sift_batch(struct sifting *sifting)
{
	const struct opened_entry *batch = &sifting->opened;
	struct compacted_record *record = &sifting->record;
	size_t words = ROUND_UP(batch->members, WORD_BITS) / WORD_BITS;
	int32_t last_present = -1, last_survivor = -1;
	bool loses_any = false;

	sifting->bitmap.len = 0;

	uint8_t *survivors = byte_buffer_extend(&sifting->bitmap, words * sizeof(uint64_t));
	memset(survivors, 0, sifting->bitmap.len);
	for (struct member member = { 0 }; batch_next_member(batch, &member);) {
		if (member.is_compacted_out)
			continue;
		last_present = (int32_t)member.index;
		if (survives(sifting->sieve, &member.message,
			     (struct message_place){ record->entry_id, member.index })) {
			survivors[member.index / 8] |= 1 << member.index % 8;
			last_survivor = last_present;
		} else {
			loses_any = true;
		}
	}
	if (last_survivor < 0)
		return false;
	if (loses_any) {
		if (!batch_rebuild(batch, survivors, &sifting->rebuilt) ||
		    sifting->rebuilt.len >
			    MAX(record->entry_len, sifting->sieve->rules->max_entry_bytes)) {
			note_received(sifting, last_present);
			return keep_whole(sifting);
		}
		record->survivors = survivors;
		record->survivor_words = (uint32_t)words;
		record->entry = sifting->rebuilt.bytes;
		record->entry_len = (uint32_t)sifting->rebuilt.len;
	}
	note_received(sifting, last_survivor);
	return true;
}

static bool sift(struct sifting *sifting)
{
	entry_open(&sifting->opened, sifting->record.entry, sifting->record.entry_len,
		   &sifting->plain);
	switch (sifting->opened.shape) {
	case SHAPE_SINGLE:
		return sift_single(sifting);
	case SHAPE_CHUNK:
		return sift_chunk(sifting);
	case SHAPE_BATCH:
		return sift_batch(sifting);
	case SHAPE_CLOSED_BATCH:
		note_received(sifting, (int32_t)sifting->opened.members - 1);
		return keep_whole(sifting);
	default:
		return keep_whole(sifting);
	}
}

void sieve_reset(struct sieve *sieve)
{
	sieve->rules->key_bytes_used -= key_bytes(sieve);
	key_table_clear(&sieve->keys);
	key_table_clear(&sieve->last_chunks);
	sieve_init(sieve, sieve->rules);
}

struct compactor_reply sieve_step(struct sieve *sieve, enum compactor_step step,
				  struct parcel_reader parcel, struct byte_buffer *survivors)
{
	struct sifting sifting = { .sieve = sieve };

	if (step == COMPACTOR_END)
		sieve_reset(sieve);
	while (parcel_next(&parcel, &sifting.record)) {
		if (step == COMPACTOR_SCAN)
			scan(&sifting);
		else if (sift(&sifting))
			parcel_add(survivors, &sifting.record);
	}
	byte_buffer_clear(&sifting.plain);
	byte_buffer_clear(&sifting.bitmap);
	byte_buffer_clear(&sifting.rebuilt);
	return (struct compactor_reply){ step, sieve->is_full, sieve->scanned_end, sieve->last,
					 sifting.kept_whole };
}
