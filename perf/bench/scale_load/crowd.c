#include "perf/bench/scale_load/crowd.h"

#include <signal.h>
#include <stdio.h>
#include <stdlib.h>

#include "dataplane/base/heap.h"

/* Stays below the listeners' backlogs. */
#define WINDOW 256

static volatile sig_atomic_t is_dismissed;

static void dismiss(int signal_number)
{
	(void)signal_number;
	is_dismissed = true;
}

static void take_pong(struct peer *peer, const struct frame *frame)
{
	(void)peer;
	if (frame->type != COMMAND_PONG)
		give_up("the broker sent command %u, which was not due", frame->type);
}

static void ping_all(struct peers *peers, struct peer *crowd, uint32_t count)
{
	Pb__Empty ping = PB__EMPTY__INIT;
	uint64_t before = peers->frames;

	for (uint32_t sent = 0; peers->frames - before < count; peers_await_frame(peers))
		for (; sent < count && sent - (peers->frames - before) < WINDOW; sent++)
			peer_write(&crowd[sent], PB_COMMAND(COMMAND_PING, ping, &ping));
	printf("{\"connections\": %u}\n", count);
	fflush(stdout);
}

void crowd_run(struct transport *transport, uint16_t port, uint32_t count, uint32_t seconds)
{
	struct peers peers = { .transport = transport, .take_frame = take_pong };
	struct peer *crowd = heap_zeroed(count, sizeof(*crowd));

	signal(SIGUSR1, dismiss);
	for (uint32_t opened = 0; peers.established < count; peers_await_frame(&peers))
		for (; opened < count && opened - peers.established < WINDOW; opened++)
			peer_open(&crowd[opened], &peers, port + opened % 2);
	ping_all(&peers, crowd, count);
	for (uint64_t end_us = clock_monotonic_us() + seconds * SECOND_US;
	     !is_dismissed && clock_monotonic_us() < end_us;)
		peers_turn(&peers);
	ping_all(&peers, crowd, count);
	for (uint32_t i = 0; i < count; i++)
		peer_close(&crowd[i]);
	free(crowd);
}
