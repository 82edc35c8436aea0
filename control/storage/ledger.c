/* A ledger's rows: one for its cursors and bounds, and one for each extent. */
#include <errno.h>

#include "control/storage/inventory.h"
#include "dataplane/store/local/changes.h"

#define LEDGER_ROW_BYTES 56 /* The header. A longer one has fields that may be ignored. */
#define EXTENT_ROW_BYTES 40
#define RELEASE_ROW_BYTES 16

static int ledger_is_damaged(uint64_t id, struct failure *failure)
{
	return failure_set(failure, -EBADMSG, "the catalogue's rows for ledger %lu are damaged",
			   id);
}

static void save_ledger(struct inventory *inventory, const struct ledger *ledger)
{
	uint8_t *value = inventory_put(inventory, row_key(ROW_LEDGER, 1, ledger->id, 0),
				       LEDGER_ROW_BYTES + ledger->cursors.len);

	store_le32(value, LEDGER_ROW_BYTES);
	store_le64(value + 4, ledger->epoch);
	store_le64(value + 12, ledger->first_entry);
	store_le64(value + 20, ledger->end_entry);
	store_le64(value + 28, ledger->messages);
	store_le64(value + 36, ledger->last_time_ms);
	store_le64(value + 44, ledger->covered_segment);
	store_le32(value + 52, ledger->covered_offset);
	if (ledger->cursors.len)
		memcpy(value + LEDGER_ROW_BYTES, ledger->cursors.bytes, ledger->cursors.len);
}

static bool holds_ledger_header(const uint8_t *value, size_t len)
{
	return len >= LEDGER_ROW_BYTES && load_le32(value) >= LEDGER_ROW_BYTES &&
	       load_le32(value) <= len;
}

static void decode_ledger(struct ledger *ledger, const uint8_t *value, size_t len)
{
	uint32_t header_len = load_le32(value);

	ledger->epoch = load_le64(value + 4);
	ledger->first_entry = load_le64(value + 12);
	ledger->end_entry = load_le64(value + 20);
	ledger->messages = load_le64(value + 28);
	ledger->last_time_ms = load_le64(value + 36);
	ledger->covered_segment = load_le64(value + 44);
	ledger->covered_offset = load_le32(value + 52);
	scratch_append(&ledger->cursors, value + header_len, len - header_len);
}

static struct extent decode_extent(uint64_t first_entry, const uint8_t *value)
{
	return (struct extent){ .first_entry = first_entry,
				.segment = load_le64(value),
				.count = load_le32(value + 8),
				.slots_offset = load_le32(value + 12),
				.bytes = load_le64(value + 32) };
}

static void count_extent(struct inventory *inventory, uint64_t segment_id, int change)
{
	struct segment *segment = idmap_get_pointer(&inventory->segments, segment_id);

	if (!segment)
		return;
	segment->extents += change;
	inventory_segment_changed(inventory, segment);
}

static void add_extent(struct inventory *inventory, struct ledger *ledger,
		       const struct checkpoint *checkpoint)
{
	const struct extent *extent = &checkpoint->added;
	uint8_t *value =
		inventory_put(inventory, row_key(ROW_EXTENT, 2, ledger->id, extent->first_entry),
			      EXTENT_ROW_BYTES);

	store_le64(value, extent->segment);
	store_le32(value + 8, extent->count);
	store_le32(value + 12, extent->slots_offset);
	store_le64(value + 16, checkpoint->messages);
	store_le64(value + 24, checkpoint->last_time_ms);
	store_le64(value + 32, extent->bytes);
	count_extent(inventory, extent->segment, 1);
	ledger->end_entry = extent_end(extent);
	ledger->messages = checkpoint->messages;
	ledger->last_time_ms = checkpoint->last_time_ms;
}

static void remove_extent(struct inventory *inventory, uint64_t ledger_id,
			  const struct extent *extent)
{
	inventory_delete(inventory, row_key(ROW_EXTENT, 2, ledger_id, extent->first_entry));
	count_extent(inventory, extent->segment, -1);
}

struct extent_scan {
	struct ledger *ledger;
	struct fifo *extents;
	uint64_t next_entry;
	uint64_t bytes;
	bool is_damaged;
};

static bool load_extent(void *context, uint64_t id, uint64_t first_entry, const uint8_t *value)
{
	struct extent_scan *scan = context;
	struct extent extent = decode_extent(first_entry, value);
	uint64_t index_end = extent.slots_offset + (uint64_t)extent.count * INDEX_SLOT_BYTES;

	if (id != scan->ledger->id)
		return false;
	scan->is_damaged = first_entry != scan->next_entry || index_end > 2 * SEGMENT_BYTES_MAX;
	scan->next_entry = extent_end(&extent);
	scan->ledger->messages = load_le64(value + 16);
	scan->ledger->last_time_ms = load_le64(value + 24);
	if (scan->extents)
		*(struct log_extent *)fifo_push(scan->extents) =
			(struct log_extent){ extent, scan->bytes };
	scan->bytes += extent.bytes;
	return !scan->is_damaged;
}

/* The ledger's own row lags behind its extents, since adding one does not rewrite it. */
static int load_extents(struct inventory *inventory, struct ledger *ledger, struct fifo *extents,
			struct failure *failure)
{
	struct extent_scan scan = { ledger, extents, ledger->first_entry, 0, false };
	int err = inventory_scan(inventory, row_key(ROW_EXTENT, 2, ledger->id, ledger->first_entry),
				 EXTENT_ROW_BYTES, load_extent, &scan, failure);

	if (!err && (scan.is_damaged || scan.next_entry < ledger->end_entry))
		return ledger_is_damaged(ledger->id, failure);
	ledger->end_entry = scan.next_entry;
	return err;
}

static int get_row(struct inventory *inventory, enum row_kind kind, uint64_t id, void **value,
		   size_t *len, struct failure *failure)
{
	struct row_key key = row_key(kind, 1, id, 0);

	return inventory->catalogue->ops->get(inventory->catalogue, row_key_slice(&key), value, len,
					      failure);
}

static int load_rows(struct inventory *inventory, struct ledger *ledger, struct fifo *extents,
		     struct failure *failure)
{
	void *value = NULL;
	size_t len;
	int err = get_row(inventory, ROW_LEDGER, ledger->id, &value, &len, failure);

	if (err == -ENOENT) {
		err = get_row(inventory, ROW_TOMBSTONE, ledger->id, &value, &len, failure);
		if (!err)
			err = failure_set(failure, -ENOENT, "ledger %lu was dropped", ledger->id);
		else if (err == -ENOENT)
			err = 0;
	} else if (!err && !holds_ledger_header(value, len)) {
		err = ledger_is_damaged(ledger->id, failure);
	} else if (!err) {
		decode_ledger(ledger, value, len);
		err = load_extents(inventory, ledger, extents, failure);
	}
	free(value);
	return err;
}

int ledger_load(struct inventory *inventory, uint64_t id, struct ledger **ledger,
		struct fifo *extents, struct failure *failure)
{
	struct ledger *loaded = HEAP_NEW(struct ledger);

	loaded->id = id;
	int err = load_rows(inventory, loaded, extents, failure);

	if (err)
		ledger_free(loaded);
	else
		*ledger = loaded;
	return err;
}

void ledger_free(struct ledger *ledger)
{
	scratch_clear(&ledger->cursors);
	free(ledger);
}

static bool merge_cursor_changes(struct ledger *ledger, const struct scratch *changes)
{
	struct log state;

	state_init(&state);
	bool fits = state_apply(&state, &ledger->cursors) && state_apply(&state, changes);

	if (fits) {
		scratch_clear(&ledger->cursors);
		state_encode(&ledger->cursors, &state);
	}
	state_clear(&state);
	return fits;
}

int ledger_checkpoint(struct inventory *inventory, struct ledger *ledger,
		      const struct checkpoint *checkpoint, struct failure *failure)
{
	bool changes_row = checkpoint->changes.len || checkpoint->trimmed.count;

	if (checkpoint->changes.len && !merge_cursor_changes(ledger, &checkpoint->changes))
		return failure_set(failure, -EBADMSG,
				   "the cursor records of ledger %lu do not fit its checkpoint",
				   ledger->id);
	if (checkpoint->added.count) {
		add_extent(inventory, ledger, checkpoint);
		changes_row |= checkpoint->epoch != ledger->epoch;
	}
	for (uint32_t i = 0; i < checkpoint->trimmed.count; i++) {
		const struct extent *extent = fifo_at(&checkpoint->trimmed, i);

		remove_extent(inventory, ledger->id, extent);
		ledger->first_entry = extent_end(extent);
	}
	if (changes_row) {
		ledger->epoch = checkpoint->epoch;
		ledger->covered_segment = checkpoint->covered_segment;
		ledger->covered_offset = checkpoint->covered_offset;
		save_ledger(inventory, ledger);
	}
	if (checkpoint->released_end) {
		uint8_t *value = inventory_put(inventory, row_key(ROW_RELEASE, 1, ledger->id, 0),
					       RELEASE_ROW_BYTES);

		store_le64(value, checkpoint->covered_segment);
		store_le64(value + 8, checkpoint->released_end);
	}
	return 0;
}

int ledger_revoke_release(struct inventory *inventory, uint64_t id, struct failure *failure)
{
	void *value = NULL;
	size_t len;
	int err = get_row(inventory, ROW_RELEASE, id, &value, &len, failure);

	if (!err)
		inventory_delete(inventory, row_key(ROW_RELEASE, 1, id, 0));
	free(value);
	return err == -ENOENT ? 0 : err;
}

static void drop_extents_below(struct inventory *inventory, struct ledger *ledger,
			       struct fifo *extents, uint64_t below)
{
	uint64_t first_entry = ledger->first_entry;

	for (; extents->count && extent_end(fifo_at(extents, 0)) <= below; fifo_pop(extents)) {
		remove_extent(inventory, ledger->id, fifo_at(extents, 0));
		ledger->first_entry = extent_end(fifo_at(extents, 0));
	}
	if (ledger->first_entry != first_entry)
		save_ledger(inventory, ledger);
}

static bool drop_released(void *context, uint64_t id, uint64_t second, const uint8_t *value)
{
	struct inventory *inventory = context;
	const struct segment *segment = idmap_get_pointer(&inventory->segments, load_le64(value));
	struct fifo extents = FIFO_OF(struct log_extent);
	struct failure failure;
	struct ledger *ledger;

	(void)second;
	if (segment && !segment->sealed_len)
		return true;
	int err = ledger_load(inventory, id, &ledger, &extents, &failure);

	if (!err) {
		drop_extents_below(inventory, ledger, &extents, load_le64(value + 8));
		ledger_free(ledger);
	} else if (err != -ENOENT) {
		warnings_add(&inventory->warnings, "ledger %lu keeps its space: %s", id,
			     failure.text);
	}
	inventory_delete(inventory, row_key(ROW_RELEASE, 1, id, 0));
	fifo_clear(&extents);
	return true;
}

int ledgers_drop_released(struct inventory *inventory, struct failure *failure)
{
	int err = inventory_scan(inventory, row_key(ROW_RELEASE, 1, 0, 0), RELEASE_ROW_BYTES,
				 drop_released, inventory, failure);

	return inventory_commit(inventory, failure) ?: err;
}

struct drop {
	struct inventory *inventory;
	uint64_t first;
	uint64_t count;
};

static bool is_dropped(const struct drop *drop, uint64_t id)
{
	return id >= drop->first && id - drop->first < drop->count;
}

static void bury(struct inventory *inventory, uint64_t id)
{
	inventory_delete(inventory, row_key(ROW_LEDGER, 1, id, 0));
	inventory_put(inventory, row_key(ROW_TOMBSTONE, 1, id, 0), 0);
}

static bool drop_ledger_row(void *context, uint64_t id, uint64_t second, const uint8_t *value)
{
	struct drop *drop = context;

	(void)second;
	(void)value;
	if (is_dropped(drop, id))
		bury(drop->inventory, id);
	return is_dropped(drop, id);
}

static bool drop_extent_row(void *context, uint64_t id, uint64_t first_entry, const uint8_t *value)
{
	struct drop *drop = context;
	struct extent extent = decode_extent(first_entry, value);

	if (is_dropped(drop, id))
		remove_extent(drop->inventory, id, &extent);
	return is_dropped(drop, id);
}

static int drop_rows(struct drop *drop, struct failure *failure)
{
	struct inventory *inventory = drop->inventory;
	struct ledger *open;

	/* An abandoned ledger may have records and yet no row. */
	for (uint32_t at = 0; (open = idmap_next_pointer(&inventory->open_ledgers, &at));)
		if (is_dropped(drop, open->id))
			bury(inventory, open->id);
	int err = inventory_scan(inventory, row_key(ROW_LEDGER, 1, drop->first, 0), 0,
				 drop_ledger_row, drop, failure);

	return err
		       ?: inventory_scan(inventory, row_key(ROW_EXTENT, 2, drop->first, 0),
					 EXTENT_ROW_BYTES, drop_extent_row, drop, failure);
}

int ledgers_drop(struct inventory *inventory, uint64_t first, uint64_t count,
		 struct failure *failure)
{
	struct drop drop = { inventory, first, count };
	struct drop compacted = { inventory, COMPACTED_LEDGER(first), count };
	struct ledger *open;

	for (uint32_t at = 0; (open = idmap_next_pointer(&inventory->open_ledgers, &at));)
		if ((is_dropped(&drop, open->id) || is_dropped(&compacted, open->id)) &&
		    !open->is_abandoned)
			return failure_set(failure, -EBUSY, "ledger %lu is still open", open->id);
	int err = drop_rows(&drop, failure);

	if (!err && !is_dropped(&drop, compacted.first))
		err = drop_rows(&compacted, failure);
	if (err)
		inventory_fail(inventory, err, failure);
	return inventory_commit(inventory, failure);
}
