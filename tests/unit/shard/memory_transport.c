#include "tests/unit/shard/memory_transport.h"

#include <stdio.h>
#include <stdlib.h>

#include "dataplane/base/heap.h"

static struct memory_transport *as_memory(struct transport *transport)
{
	return CONTAINER_OF(transport, struct memory_transport, transport);
}

static int listen_on(struct transport *transport, uint16_t port, stream_accept_fn *accept,
		     void *context, struct failure *failure)
{
	(void)failure;
	as_memory(transport)->last_port = port;
	as_memory(transport)->accept = accept;
	as_memory(transport)->accept_context = context;
	return 0;
}

static bool poll_peer(struct peer *peer)
{
	struct stream *stream = &peer->stream;

	stream->is_stuck &= stream_backlog(stream) >= peer->backlog_at_flush;
	if (peer->hung_up) {
		peer->closed = true;
		stream->handler->closed(stream, 0);
	} else if (stream->awaits_drain && stream_backlog(stream) <= stream->drain_level) {
		stream->awaits_drain = false;
		stream->handler->drained(stream);
	} else if (peer->unread.len && !peer->paused) {
		struct iovec run = byte_queue_peek(&peer->unread, 0);
		size_t offered = MIN(run.iov_len, peer->max_piece);
		size_t taken = stream->handler->received(stream, run.iov_base, offered);

		peer->paused = taken < offered;
		byte_queue_drop(&peer->unread, taken);
	} else {
		return false;
	}
	return true;
}

static bool poll_peers(struct transport *transport, uint64_t now_us)
{
	bool worked = false;
	struct peer *peer;

	(void)now_us;
	cds_list_for_each_entry (peer, &as_memory(transport)->peers, in_transport)
		worked |= !peer->closed && poll_peer(peer);
	return worked;
}

/* What is written stays in the stream's backlog until the test reads it. */
static bool flush(struct transport *transport, uint64_t now_us)
{
	struct peer *peer;

	(void)now_us;
	while (LIST_POP(&transport->unflushed, struct stream, unflushed))
		continue;
	cds_list_for_each_entry (peer, &as_memory(transport)->peers, in_transport)
		peer->backlog_at_flush = stream_backlog(&peer->stream);
	return false;
}

static bool is_quiet(const struct transport *transport)
{
	(void)transport;
	return true;
}

static void report(const struct transport *transport, struct counter_sink *sink)
{
	(void)transport;
	(void)sink;
}

static void resume(struct stream *stream)
{
	CONTAINER_OF(stream, struct peer, stream)->paused = false;
}

static void close_stream(struct stream *stream)
{
	CONTAINER_OF(stream, struct peer, stream)->closed = true;
}

static void abort_stream(struct stream *stream)
{
	close_stream(stream);
	CONTAINER_OF(stream, struct peer, stream)->was_reset = true;
	byte_queue_clear(&stream->output);
}

static void describe_peer(const struct stream *stream, char text[STREAM_ADDRESS_MAX])
{
	(void)stream;
	snprintf(text, STREAM_ADDRESS_MAX, "the test");
}

void memory_transport_init(struct memory_transport *transport)
{
	static const struct transport_ops ops = {
		.listen = listen_on,
		.poll = poll_peers,
		.flush = flush,
		.is_quiet = is_quiet,
		.report = report,
		.resume = resume,
		.close = close_stream,
		.abort = abort_stream,
		.describe_peer = describe_peer,
	};

	transport->transport.ops = &ops;
	CDS_INIT_LIST_HEAD(&transport->transport.unflushed);
	CDS_INIT_LIST_HEAD(&transport->peers);
	pool_init(&transport->transport.output_blocks, BYTE_QUEUE_BLOCK, 16);
	pool_init(&transport->unread_blocks, BYTE_QUEUE_BLOCK, 16);
}

void memory_transport_destroy(struct memory_transport *transport)
{
	struct peer *peer;

	while ((peer = LIST_POP(&transport->peers, struct peer, in_transport))) {
		byte_queue_clear(&peer->unread);
		byte_queue_clear(&peer->stream.output);
		free(peer);
	}
	pool_destroy(&transport->transport.output_blocks);
	pool_destroy(&transport->unread_blocks);
}

struct peer *memory_transport_dial(struct memory_transport *transport)
{
	struct peer *peer = HEAP_NEW(struct peer);

	peer->stream.transport = &transport->transport;
	peer->max_piece = SIZE_MAX;
	CDS_INIT_LIST_HEAD(&peer->stream.unflushed);
	byte_queue_init(&peer->stream.output, &transport->transport.output_blocks);
	byte_queue_init(&peer->unread, &transport->unread_blocks);
	cds_list_add_tail(&peer->in_transport, &transport->peers);
	peer->closed = !transport->accept(transport->accept_context, &peer->stream);
	return peer->closed ? NULL : peer;
}
