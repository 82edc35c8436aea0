/* A connection to the broker that shakes hands, answers PINGs and cuts out frames. */
#pragma once

#include "dataplane/stream/stream.h"
#include "dataplane/wire/frame.h"

struct peer;

/* What the connections of one run share. */
struct peers {
	struct transport *transport;
	/* Any frame but CONNECTED and PING. */
	void (*take_frame)(struct peer *peer, const struct frame *frame);
	uint64_t established;
	uint64_t frames; /* Other than PINGs. */
	uint64_t worked_us;
};

struct peer {
	struct peers *peers;
	struct stream *stream;
	uint8_t *partial; /* The start of a frame. */
	size_t partial_len;
};

/* Prints the reason and ends the process, as every fault does here. */
PRINTF_LIKE(1) _Noreturn void give_up(const char *format, ...);

/* To 127.0.0.1. It may be written to once `established` has counted it. */
void peer_open(struct peer *peer, struct peers *peers, uint16_t port);
void peer_close(struct peer *peer);
void peer_write(struct peer *peer, const Pb__Command *command);

/* Sends what was written, and waits at most a second for news. */
void peers_turn(struct peers *peers);

/* Turns until `frames` has risen. A broker that stays silent ends the run. */
void peers_await_frame(struct peers *peers);
