#include "perf/bench/scale_load/peer.h"

#include <netinet/in.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>

#include "dataplane/base/heap.h"
#include "dataplane/base/version.h"

#define PROTOCOL_VERSION 20
#define FRAME_BYTES_MAX (64 * KIB)
#define SILENCE_S 60

void give_up(const char *format, ...)
{
	va_list arguments;

	va_start(arguments, format);
	fputs("bench-scale: ", stderr);
	vfprintf(stderr, format, arguments);
	fputc('\n', stderr);
	va_end(arguments);
	_Exit(EXIT_FAILURE);
}

void peer_write(struct peer *peer, const Pb__Command *command)
{
	size_t len;
	uint8_t *frame = frame_pack(command, &len);

	stream_write(peer->stream, frame, len);
	free(frame);
}

static void take_frame(struct peer *peer, const uint8_t *bytes, size_t len)
{
	Pb__Empty pong = PB__EMPTY__INIT;
	struct frame frame;

	if (!frame_parse(&frame, bytes, len))
		give_up("the broker sent a malformed frame");
	if (frame.type == COMMAND_PING) {
		peer_write(peer, PB_COMMAND(COMMAND_PONG, pong, &pong));
		return;
	}
	peer->peers->frames++;
	if (frame.type == COMMAND_CONNECTED)
		peer->peers->established++;
	else
		peer->peers->take_frame(peer, &frame);
}

static size_t on_received(struct stream *stream, const uint8_t *bytes, size_t len)
{
	struct peer *peer = stream->owner;
	size_t end = peer->partial_len + len, at = 0;

	peer->partial = heap_resize(peer->partial, end, 1);
	memcpy(peer->partial + peer->partial_len, bytes, len);
	while (end - at >= FRAME_SIZE_BYTES) {
		uint64_t whole = frame_len(peer->partial + at);

		if (whole > FRAME_BYTES_MAX)
			give_up("the broker began a frame of %lu bytes", whole);
		if (whole > end - at)
			break;
		take_frame(peer, peer->partial + at, whole);
		at += whole;
	}
	peer->partial_len = end - at;
	memmove(peer->partial, peer->partial + at, peer->partial_len);
	return len;
}

static void on_closed(struct stream *stream, int error)
{
	const struct peer *peer = stream->owner;

	give_up("lost a connection, with %lu established: %s", peer->peers->established,
		error ? strerror(-error) : "the broker closed it");
}

static void on_no_news(struct stream *stream)
{
	(void)stream;
}

void peer_open(struct peer *peer, struct peers *peers, uint16_t port)
{
	static const struct stream_handler handler = { .connected = on_no_news,
						       .received = on_received,
						       .drained = on_no_news,
						       .closed = on_closed };
	struct sockaddr_in address = { .sin_family = AF_INET,
				       .sin_port = htons(port),
				       .sin_addr.s_addr = htonl(INADDR_LOOPBACK) };
	Pb__Connect connect = PB__CONNECT__INIT;

	*peer = (struct peer){ .peers = peers };

	int err = transport_connect(peers->transport, (const struct sockaddr *)&address, &handler,
				    peer, &peer->stream);
	if (err)
		give_up("cannot connect, with %lu established: %s", peers->established,
			strerror(-err));
	connect.client_version = "bench-scale-" BLITZAR_VERSION;
	PB_SET(&connect, protocol_version, PROTOCOL_VERSION);
	peer_write(peer, PB_COMMAND(COMMAND_CONNECT, connect, &connect));
}

void peer_close(struct peer *peer)
{
	stream_abort(peer->stream);
	free(peer->partial);
}

void peers_turn(struct peers *peers)
{
	uint64_t now_us = clock_monotonic_us();
	bool worked = transport_flush(peers->transport, now_us);

	worked |= transport_poll(peers->transport, now_us);
	if (worked) {
		peers->worked_us = now_us;
		return;
	}

	struct sleep_plan plan = { .now_us = now_us,
				   .idle_us = now_us - peers->worked_us,
				   .wake_us = now_us + SECOND_US };

	transport_plan_sleep(peers->transport, &plan);
	sleep_plan_wait(&plan);
}

void peers_await_frame(struct peers *peers)
{
	uint64_t frames = peers->frames, deadline_us = clock_monotonic_us() + SILENCE_S * SECOND_US;

	while (peers->frames == frames) {
		if (clock_monotonic_us() > deadline_us)
			give_up("the broker has answered nothing for %d s", SILENCE_S);
		peers_turn(peers);
	}
}
