#include "control/compaction/sieve.h"

#include "control/compaction/opened_entry.h"
#include "dataplane/base/bytes.h"

#define WORD_BITS 64

/* What the handling of one parcel works with. */
struct sifting {
	struct sieve *sieve;
	struct compacted_record record;
	struct opened_entry opened;
	struct byte_buffer plain, bitmap, rebuilt, chunked_name;
	uint32_t kept_whole;
};

void sieve_init(struct sieve *sieve, struct sieve_rules *rules)
{
	*sieve = (struct sieve){ .rules = rules,
				 .keys.secret = rules->secret,
				 .first_chunks.secret = rules->secret,
				 .last_chunks.secret = rules->secret,
				 .last = NO_LAST_MESSAGE };
}

static size_t key_bytes(const struct sieve *sieve)
{
	return sieve->keys.bytes + sieve->first_chunks.bytes + sieve->last_chunks.bytes;
}

static void remember(struct sieve *sieve, const struct keyed_message *message,
		     struct message_place place)
{
	if (message->key)
		key_table_put(&sieve->keys, message->key, message->key_len, place);
}

/* A producer that starts again under its old name repeats its uuids, perhaps for other keys. */
static void name_chunked_message(struct sifting *sifting)
{
	const struct opened_entry *chunk = &sifting->opened;
	struct byte_buffer *name = &sifting->chunked_name;

	name->len = 0;
	store_le32(byte_buffer_extend(name, sizeof(uint32_t)), chunk->uuid_len);
	byte_buffer_append(name, chunk->uuid, chunk->uuid_len);
	byte_buffer_append(name, chunk->message.key, chunk->message.key_len);
}

static void open_record(struct sifting *sifting)
{
	entry_open(&sifting->opened, sifting->record.entry, sifting->record.entry_len,
		   &sifting->plain);
	if (sifting->opened.shape == SHAPE_CHUNK)
		name_chunked_message(sifting);
}

static const struct message_place *find_chunk(const struct sifting *sifting,
					      const struct key_table *chunks)
{
	return key_table_find(chunks, sifting->chunked_name.bytes,
			      (uint32_t)sifting->chunked_name.len);
}

static void put_chunk(const struct sifting *sifting, struct key_table *chunks)
{
	key_table_put(chunks, sifting->chunked_name.bytes, (uint32_t)sifting->chunked_name.len,
		      (struct message_place){ sifting->record.entry_id, 0 });
}

/*
 * A consumer receives a message at its last chunk, but only one that has begun. A last chunk that
 * a producer sent again must replace nothing, least of all the message that it belongs to.
 */
static void remember_last_chunk(struct sifting *sifting)
{
	struct sieve *sieve = sifting->sieve;
	const struct message_place *first = find_chunk(sifting, &sieve->first_chunks);
	const struct message_place *last = find_chunk(sifting, &sieve->last_chunks);

	if (first && (!last || last->entry_id < first->entry_id))
		remember(sieve, &sifting->opened.message,
			 (struct message_place){ sifting->record.entry_id, 0 });
	else if (!last)
		sieve->needs_recall = true;
	else
		return;
	put_chunk(sifting, &sieve->last_chunks);
}

static void remember_keys(struct sifting *sifting)
{
	struct sieve *sieve = sifting->sieve;
	const struct opened_entry *opened = &sifting->opened;
	uint64_t entry_id = sifting->record.entry_id;
	struct message_place place = { entry_id, 0 };

	if (opened->shape == SHAPE_SINGLE) {
		remember(sieve, &opened->message, place);
	} else if (opened->shape == SHAPE_CHUNK && opened->is_first_chunk) {
		put_chunk(sifting, &sieve->first_chunks);
	} else if (opened->shape == SHAPE_CHUNK && opened->is_last_chunk) {
		remember_last_chunk(sifting);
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
	open_record(sifting);
	remember_keys(sifting);
	rules->key_bytes_used += key_bytes(sieve) - before;
	sieve->scanned_end = record->entry_id + 1;
}

/* Finds, among the old survivors, the beginnings of messages whose ends were scanned. */
static void recall(struct sifting *sifting)
{
	struct sieve *sieve = sifting->sieve;
	const struct opened_entry *chunk = &sifting->opened;
	size_t before = key_bytes(sieve);

	if (sifting->record.is_of_whole_message)
		return;
	open_record(sifting);
	if (chunk->shape != SHAPE_CHUNK || !chunk->is_first_chunk || !chunk->message.key)
		return;

	const struct message_place *end = find_chunk(sifting, &sieve->last_chunks);
	const struct message_place *latest =
		key_table_find(&sieve->keys, chunk->message.key, chunk->message.key_len);
	if (end && (!latest || latest->entry_id < end->entry_id))
		remember(sieve, &chunk->message, *end);
	sieve->rules->key_bytes_used += key_bytes(sieve) - before;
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
		const struct sieve *sieve = sifting->sieve;
		const struct message_place *first = find_chunk(sifting, &sieve->first_chunks);
		const struct message_place *last = find_chunk(sifting, &sieve->last_chunks);
		bool has_end = last && last->entry_id >= record->entry_id;

		if (!has_end && !chunk->is_last_chunk)
			return true;
		/* If the name began again before that end, this chunk is of an earlier message. */
		if (has_end && !(first && record->entry_id < first->entry_id &&
				 first->entry_id < last->entry_id))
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
	open_record(sifting);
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
	key_table_clear(&sieve->first_chunks);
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
		else if (step == COMPACTOR_RECALL)
			recall(&sifting);
		else if (sift(&sifting))
			parcel_add(survivors, &sifting.record);
	}
	byte_buffer_clear(&sifting.plain);
	byte_buffer_clear(&sifting.bitmap);
	byte_buffer_clear(&sifting.rebuilt);
	byte_buffer_clear(&sifting.chunked_name);
	return (struct compactor_reply){
		step,        sieve->is_full,    sieve->needs_recall, sieve->scanned_end,
		sieve->last, sifting.kept_whole
	};
}
