/* Tells a partition's shard who a producer or a consumer is, for its statistics. */
#pragma once

#include "dataplane/client/model.h"
#include "dataplane/wire/frame.h"

/* Pairs of metadata that do not fit are left out. */
void client_facts_gather(struct client_facts *facts, const struct connection *connection,
			 uint64_t id, Pb__KeyValue *const *metadata, size_t pair_count);
