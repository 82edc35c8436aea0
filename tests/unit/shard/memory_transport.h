/* A transport whose peers are the test itself. */
#pragma once

#include "dataplane/stream/stream.h"

struct memory_transport {
	struct transport transport;
	stream_accept_fn *accept;
	void *accept_context;
	uint16_t last_port; /* That it was told to listen on. */
	struct pool unread_blocks;
	struct cds_list_head peers;
};

/* The client's end of a connection. */
struct peer {
	struct stream stream;
	struct byte_queue unread; /* Sent, and not yet taken by the broker. */
	size_t max_piece;         /* The most that the broker is offered at once. */
	bool paused;
	bool hung_up;
	bool closed; /* The broker has let go of it. */
	bool was_reset;
	size_t backlog_at_flush;
	struct cds_list_head in_transport;
};

void memory_transport_init(struct memory_transport *transport);

/* Frees its peers too. */
void memory_transport_destroy(struct memory_transport *transport);

/* NULL if the broker refuses. */
struct peer *memory_transport_dial(struct memory_transport *transport);
