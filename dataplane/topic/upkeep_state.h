/* What upkeep adds to a partition and to its shard. */
#pragma once

#include "dataplane/topic/alarm.h"

struct shard_upkeep {
	bool unused;
};

struct partition_upkeep {
	bool unused;
};

struct subscription_upkeep {
	bool unused;
};
