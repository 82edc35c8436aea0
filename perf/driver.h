/*
 * The seam between the load model, which knows no protocol, and a driver, which speaks one.
 * A driver starts to connect when it is created. It numbers partitions from 0.
 */
#pragma once

#include <stdbool.h>
#include <stdint.h>

#include "dataplane/base/macros.h"
#include "perf/options.h"
#include "perf/payload.h"

#define KEY_MAX (KEY_PREFIX_MAX + 8)

struct key {
	uint32_t partition;
	uint32_t len;
	char text[KEY_MAX];
};

struct outgoing {
	uint32_t partition;
	const struct key *key; /* May be NULL. It outlives the driver's use of it. */
	uint64_t sent_ns;      /* On the clock that flush() is given. It never falls. */
	struct stamp stamp;    /* For payload_write(). */
};

struct driver;

struct driver_ops {
	/* Always takes the message: the load model's windows bound what is queued. */
	void (*send)(struct driver *driver, const struct outgoing *message);

	/* Ends every turn: writes due batches, acknowledgements and requests to their streams. */
	void (*flush)(struct driver *driver, uint64_t now_ns);

	/* Takes leave of the broker, and then calls load_closed(). */
	void (*close)(struct driver *driver);

	/* Closes whatever streams remain. */
	void (*destroy)(struct driver *driver);
};

struct driver {
	const struct driver_ops *ops;
	uint64_t deadline_ns; /* When flush() has work even if nothing arrives, or TIME_NEVER. */
	uint64_t steps;       /* Rises while opening and closing, to show progress. */
	const char *activity; /* For "stalled while ...". */
	uint32_t connection_count;
};

/* What a driver tells the load model. */

struct load;

/* Comes first. `first_number` is partition 0's number in the topic, for when one is named alone. */
void load_topic_found(struct load *load, uint32_t partition_count, uint32_t first_number);

/* Consumers are listening, and send() may be called. */
void load_ready(struct load *load);

/* The broker has the oldest `count` unreceipted messages of this producer and partition. */
void load_receipted(struct load *load, uint32_t producer, uint32_t partition, uint32_t count);

/* Where an entry is stored. It rises within a partition. */
typedef unsigned __int128 log_place;

static inline log_place log_place_of(uint64_t ledger_id, uint64_t entry_id)
{
	return (log_place)ledger_id << 64 | entry_id;
}

struct incoming {
	uint32_t consumer, partition;
	const uint8_t *payload;
	uint32_t len;
	/* It is acknowledged together with the message before it, so it cannot be declined. */
	bool continues_batch;

	/* Only Key_Shared needs these. A batch has one key, which may be NULL. */
	const char *key;
	uint32_t key_len;
	log_place place;
};

/* False declines the message: leave it unacknowledged, for a later run. */
bool load_delivered(struct load *load, const struct incoming *message);

void load_closed(struct load *load);

/* Ends the run. Only the first reason is kept. */
PRINTF_LIKE(2) void load_fail(struct load *load, const char *format, ...);

bool load_has_failed(const struct load *load);
