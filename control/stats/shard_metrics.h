/* The shards' counters as `blitzar_*` metrics, whichever there are. */
#pragma once

#include <event2/buffer.h>

#include "dataplane/base/byte_buffer.h"
#include "dataplane/route/control_mail.h"

/* All zeros is empty. */
struct shard_metrics {
	struct byte_buffer rows;
};

/* A shard may give one name more than once. The values are added. */
void shard_metrics_add(struct shard_metrics *metrics, unsigned shard, struct counter_value counter);

/* Over all shards. */
uint64_t shard_metrics_sum(const struct shard_metrics *metrics, const char *name);

void shard_metrics_write(const struct shard_metrics *metrics, struct evbuffer *text,
			 const char *labels, unsigned shard_count);
void shard_metrics_clear(struct shard_metrics *metrics);
