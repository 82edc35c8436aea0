/* What producers add to a partition and to its shard. */
#pragma once

#include "dataplane/base/fifo.h"
#include "dataplane/base/name_map.h"
#include "dataplane/route/producer_mail.h"
#include "dataplane/topic/alarm.h"
#include "dataplane/topic/attachment_state.h"

#define PRODUCER_COUNTERS(X)  \
	X(entries_published)  \
	X(messages_published) \
	X(bytes_published)

struct producer_counters {
	PRODUCER_COUNTERS(COUNTER_FIELD)
};

struct shard_producers {
	struct producer_counters counters;
};

struct partition_producers {
	struct fifo pending_receipts; /* Bounded by the senders' publish buffers. */
	struct name_map by_name;
	struct idmap fenced; /* A name's hash to the send_outcome, until it reconnects. */
};

struct producer {
	struct attachment attachment;
	bool refusal_fences, is_fenced;
	uint64_t epoch;
	char *name;
	struct name_node by_name;
};
