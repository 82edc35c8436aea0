/* A stored entry as Pulsar's admin clients read it: X-Pulsar-* headers, and the payload. */
#pragma once

#include <event2/buffer.h>
#include <event2/keyvalq_struct.h>
#include <stddef.h>
#include <stdint.h>

/*
 * Takes any bytes for the entry. Returns NULL, or why they cannot be shown. It decompresses, so no
 * loop calls it. A chunk or an encrypted payload stays as it is.
 */
const char *message_view_write(const uint8_t *bytes, size_t len, struct evkeyvalq *headers,
			       struct evbuffer *payload);
