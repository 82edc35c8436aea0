/* The control plane's orders about whole bundles. A shard answers each with MAIL_ORDER_DONE. */
#pragma once

#include "dataplane/route/bundle_map.h"

/*
 * MAIL_UNLOAD_BUNDLE, whose tail is "tenant/namespace". It is answered once every partition in the
 * range that was loaded on arrival has closed; as with MAIL_UNLOAD_TOPIC, one that waits to be
 * resolved is not loaded. A namespace has one such order at a time.
 */
struct bundle_order {
	uint64_t token;
	struct bundle bundle;
};

/* MAIL_WEIGH_BUNDLES: send a MAIL_BUNDLE_WEIGHT for each bundle that has a partition loaded. */
struct weighing_order {
	uint64_t token;
	const struct bundle_directory *bundles;
};

enum bundle_direction {
	BUNDLE_IN,
	BUNDLE_OUT,
	BUNDLE_DIRECTIONS,
};

struct bundle_flow {
	uint64_t entries, messages, bytes;
};

struct bundle_traffic {
	struct bundle_flow flows[BUNDLE_DIRECTIONS];
};

/* MAIL_BUNDLE_WEIGHT, whose tail is "tenant/namespace". Traffic is since the last weighing. */
struct bundle_weight {
	uint32_t lower, upper;
	uint32_t topics, producers, consumers;
	struct bundle_traffic traffic;
	/* Bytes, with a charge for each entry: of all the partitions, and of the busiest. */
	uint64_t work, busiest_work;
	/* The mean of their hashes, weighted by work. 0 unless it has work on either side. */
	uint32_t centre;
};
