#include "control/stats/internal_json.h"

#include <event2/buffer.h>
#include <event2/http.h>
#include <inttypes.h>
#include <stdlib.h>

#include "control/stats/json_fields.h"

#define POSITION_FORMAT "%" PRIu64 ":%" PRId64

typedef json_t *cursor_fn(struct report report, const struct subscription_record *subscription);

/* The entry before entry 0 is -1. */
static json_t *position_text(struct report report, uint64_t entry_id)
{
	return json_sprintf(POSITION_FORMAT, report.partition->ledger_id, (int64_t)entry_id);
}

static json_t *position_json(struct report report, uint64_t entry_id)
{
	json_t *position = json_object();

	put_integer(position, "ledgerId", report.partition->ledger_id);
	put_integer(position, "entryId", entry_id);
	return position;
}

static const struct acked_range_record *next_range(struct report report, const void *after)
{
	return report_next_within(report, after, RECORD_ACKED_RANGE);
}

/* As in Pulsar, a range leaves out its first position and includes its last. */
static json_t *ranges_text(struct report report, const struct subscription_record *subscription)
{
	uint64_t ledger_id = report.partition->ledger_id;
	struct evbuffer *text = evbuffer_new();

	evbuffer_add(text, "[", 1);
	for (const struct acked_range_record *range = next_range(report, subscription); range;
	     range = next_range(report, range))
		evbuffer_add_printf(text, "%s(" POSITION_FORMAT ".." POSITION_FORMAT "]",
				    evbuffer_get_length(text) > 1 ? "," : "", ledger_id,
				    (int64_t)range->entries.first - 1, ledger_id,
				    (int64_t)range->entries.end - 1);
	evbuffer_add(text, "]", sizeof("]"));

	json_t *string = json_string((const char *)evbuffer_pullup(text, -1));
	evbuffer_free(text);
	return string;
}

static json_t *cursor_stats(struct report report, const struct subscription_record *subscription)
{
	const struct partition_record *partition = report.partition;
	const struct subscription_figures *figures = &subscription->figures;
	json_t *cursor = json_object();

	put_text(cursor, "state", "Open");
	put_flag(cursor, "active", figures->consumers);
	put_value(cursor, "properties", json_object());
	if (!partition->is_persistent)
		return cursor;
	put_value(cursor, "markDeletePosition",
		  position_text(report, subscription->first_unacked - 1));
	put_value(cursor, "readPosition", position_text(report, subscription->read_position));
	put_flag(cursor, "waitingReadOp",
		 figures->consumers && subscription->read_position >= partition->durable_end);
	/* So that, as in Pulsar, the backlog is entriesAddedCounter less this. It may be negative.
	 */
	put_integer(cursor, "messagesConsumedCounter",
		    partition->entries_added - figures->backlog_entries);
	put_value(cursor, "individuallyDeletedMessages", ranges_text(report, subscription));
	put_integer(cursor, "totalNonContiguousDeletedMessagesRange",
		    MIN(figures->acked_ranges, INT32_MAX));
	put_integer(cursor, "numberOfEntriesSinceFirstNotAckedMessage",
		    subscription->read_position - subscription->first_unacked + 1);
	return cursor;
}

/* NULL unless it is stored. */
static json_t *cursor_info(struct report report, const struct subscription_record *subscription)
{
	if (!subscription->is_durable)
		return NULL;

	json_t *cursor = json_object();
	json_t *ranges = put_value(cursor, "individualDeletedMessages", json_array());

	put_integer(cursor, "cursorsLedgerId", UINT64_MAX);
	put_value(cursor, "markDelete", position_json(report, subscription->first_unacked - 1));
	for (const struct acked_range_record *range = next_range(report, subscription); range;
	     range = next_range(report, range))
		json_array_append_new(
			ranges, json_pack("{s:o,s:o}", "from",
					  position_json(report, range->entries.first - 1), "to",
					  position_json(report, range->entries.end - 1)));
	return cursor;
}

/* Pulsar names a cursor for its subscription, URL-encoded. */
static json_t *cursors_json(struct report report, cursor_fn *describe)
{
	json_t *cursors = json_object();

	for (const struct subscription_record *record =
		     report_next(report, report.partition, RECORD_SUBSCRIPTION);
	     record; record = report_next(report, record, RECORD_SUBSCRIPTION)) {
		char *name = evhttp_uriencode(record->name, -1, true);
		json_t *cursor = describe(report, record);

		if (cursor)
			put_value(cursors, name, cursor);
		free(name);
	}
	return cursors;
}

static json_t *ledgers_json(const struct partition_record *partition)
{
	if (!partition->is_persistent)
		return json_array();
	return json_pack("[{s:I,s:I,s:I}]", "ledgerId", (json_int_t)partition->ledger_id, "entries",
			 (json_int_t)(partition->durable_end - partition->first_entry), "size",
			 (json_int_t)partition->figures.storage_bytes);
}

json_t *internal_stats_json(struct report report)
{
	const struct partition_record *partition = report.partition;
	uint64_t entries = partition->durable_end - partition->first_entry;
	json_t *stats = json_object();

	put_integer(stats, "entriesAddedCounter",
		    partition->is_persistent ? partition->entries_added
					     : partition->figures.in.count);
	put_integer(stats, "numberOfEntries", entries);
	put_integer(stats, "totalSize", partition->figures.storage_bytes);
	put_integer(stats, "currentLedgerEntries", entries);
	put_integer(stats, "currentLedgerSize", partition->figures.storage_bytes);
	put_integer(stats, "pendingAddEntriesCount",
		    partition->next_entry - partition->durable_end);
	if (partition->is_persistent) {
		put_value(stats, "lastConfirmedEntry",
			  position_text(report, partition->durable_end - 1));
		put_text(stats, "state", partition->is_terminated ? "Terminated" : "LedgerOpened");
	}
	put_value(stats, "ledgers", ledgers_json(partition));
	put_value(stats, "cursors", cursors_json(report, cursor_stats));
	put_value(stats, "schemaLedgers", json_array());
	return stats;
}

json_t *internal_info_json(struct report report)
{
	json_t *info = json_object();

	put_value(info, "ledgers", ledgers_json(report.partition));
	if (report.partition->is_terminated)
		put_value(info, "terminatedPosition",
			  position_json(report, report.partition->durable_end - 1));
	put_value(info, "cursors", cursors_json(report, cursor_info));
	return info;
}
