/*
 * Copies a port's frames into a pcap file in memory. Each core claims room with one
 * compare-and-swap and fills it by itself, so none waits for another or for the reader. One other
 * thread, the owner, makes every call but capture_tap_offer().
 */
#pragma once

#include <stdatomic.h>
#include <stdbool.h>
#include <stdint.h>

#include "dataplane/base/macros.h"

#define CAPTURE_FILE_HEADER_BYTES 24

struct rte_mbuf;

struct capture_limits {
	uint32_t packets;
	uint32_t bytes; /* Of the whole file, and at least its header. */
	uint32_t snap_length;
	uint16_t tcp_port; /* Only segments from or to it. 0: every frame. */
};

enum capture_room {
	CAPTURE_HAS_ROOM,
	CAPTURE_OUT_OF_PACKETS,
	CAPTURE_OUT_OF_BYTES,
};

struct capture_progress {
	enum capture_room room;
	uint32_t packets, bytes;
	uint64_t truncated;
	uint64_t missed; /* They came after the room had run out. */
};

struct capture;

/* NULL if there is no memory for it. */
struct capture *capture_create(const struct capture_limits *limits);

/* No tap has it. */
void capture_destroy(struct capture *capture);

struct capture_progress capture_progress(const struct capture *capture);

/* Of capture_progress().bytes. It is whole once the tap is quiet. */
const uint8_t *capture_file(const struct capture *capture);

/* Where a port's cores find the capture. All zeros is off. */
struct capture_tap {
	_Atomic(struct capture *) capture;
	atomic_uint writers;
};

/* NULL turns it off. */
void capture_tap_set(struct capture_tap *tap, struct capture *capture);

/* Once this is true of a tap that is off, no core touches what it had. */
bool capture_tap_is_quiet(struct capture_tap *tap);

void capture_tap_copy(struct capture_tap *tap, struct rte_mbuf *const *frames, unsigned count);

/* Any core. While the tap is off, it only reads a cache line that nobody writes. */
static inline void capture_tap_offer(struct capture_tap *tap, struct rte_mbuf *const *frames,
				     unsigned count)
{
	if (UNLIKELY(atomic_load_explicit(&tap->capture, memory_order_relaxed)) && count)
		capture_tap_copy(tap, frames, count);
}
