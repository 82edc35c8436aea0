/* What compaction adds to a partition and to its shard. */
#pragma once

#include "dataplane/topic/alarm.h"

struct shard_compaction {
	bool unused;
};

struct partition_compaction {
	bool unused;
};

/* Where one reader is. It starts as all zeros. */
struct compaction_place {
	uint64_t generation, wanted, low, high;
};
