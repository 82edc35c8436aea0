/*
 * Mail about compaction. A shard makes one pass at a time. It sends the entries that are new since
 * the last pass to be scanned; then, if asked, the last pass's survivors to be recalled; then those
 * survivors and the scanned entries, in order, to be sifted; and then it ends the pass, which it
 * may also do at any earlier point.
 *
 * Every request gets one reply, in order, and a shard awaits at most COMPACTOR_WINDOW and the end.
 */
#pragma once

#include <stdbool.h>
#include <stdint.h>

#define COMPACTOR_WINDOW 2

enum compactor_step {
	COMPACTOR_SCAN,
	COMPACTOR_RECALL,
	COMPACTOR_SIFT,
	COMPACTOR_END,
};

/* MAIL_TO_COMPACTOR. The tail is a parcel (compacted_record.h). */
struct compactor_request {
	enum compactor_step step;
};

/* The last message that a reader receives. */
struct last_message {
	int64_t entry_id;    /* -1: there is none. */
	int32_t batch_index; /* -1: it is in no batch. */
};

#define NO_LAST_MESSAGE ((struct last_message){ -1, -1 })

/* MAIL_FROM_COMPACTOR. After a sifting the tail is a parcel of the survivors. */
struct compactor_reply {
	enum compactor_step step;
	/* Scanned: the key table has no room, so no entry from `scanned_end` on is in this pass. */
	bool is_full;
	bool needs_recall; /* Scanned: a chunked message has ended that was not seen to begin. */
	uint64_t scanned_end;
	struct last_message last; /* Sifted: among all of the pass's survivors so far. */
	uint32_t kept_whole;      /* Sifted: this parcel's entries that could not be compacted. */
};

/* A partitioned topic has the highest of its partitions. */
enum compaction_status {
	COMPACTION_NOT_RUN,
	COMPACTION_SUCCEEDED,
	COMPACTION_FAILED,
	COMPACTION_RUNNING,
};

/* What ERRAND_COMPACTION_STATUS gives. ERRAND_START_COMPACTION too: RUNNING if one was already. */
struct compaction_report {
	enum compaction_status status;
	char error[124]; /* If it failed. */
};
