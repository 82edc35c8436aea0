/* One run, from connecting to its verdict. It does no I/O and is handed its time. */
#pragma once

#include "perf/checker.h"
#include "perf/driver.h"
#include "perf/key_checker.h"
#include "perf/meter.h"
#include "perf/senders.h"

/* A stamp has 16 bits for the partition. */
#define LOAD_MAX_PARTITIONS 65536
/* Producers or consumers, times partitions. */
#define LOAD_MAX_HANDLES 1000000

enum load_phase {
	LOAD_OPENING,
	LOAD_WAITING, /* To start; when only consuming, for the first message. */
	LOAD_WARMING,
	LOAD_MEASURING,
	LOAD_DRAINING,
	LOAD_CLOSING,
	LOAD_PASSED,
	LOAD_FAILED,
};

struct tally {
	uint64_t at_ns;
	uint64_t sent, receipted, delivered, delivered_bytes;
	uint64_t busy_ns; /* Kept by the poll loop. */
};

struct load {
	const struct options *options;
	struct driver *driver; /* Set it before the first turn. */
	enum load_phase phase;
	struct failure failure;

	struct tally tally; /* So far. */
	struct tally window_start, window_end;
	uint64_t ignored; /* Other runs' and programs' messages, when producing too. */
	struct meter receipt_latency, delivery_latency;

	struct senders senders;
	struct checker checker;
	struct key_checker key_checker;
	uint64_t phase_end_ns;
	uint64_t progress, progress_ns;
};

/* `run` is random. `wall_offset_ns` is the time since 1970 less the monotonic time. */
struct load *load_create(const struct options *options, uint32_t run, uint64_t wall_offset_ns);
void load_destroy(struct load *load);

/* Call it after every poll, with a fresh time. Returns whether it sent anything. */
bool load_turn(struct load *load, uint64_t now_ns);

/* When load_turn() has work even if nothing arrives. */
uint64_t load_deadline_ns(const struct load *load);

static inline bool load_is_over(const struct load *load)
{
	return load->phase >= LOAD_PASSED;
}
