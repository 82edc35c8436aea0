/* Contiguous bytes that grow at the end, for one thread. Its user bounds it. All zeros is empty. */
#pragma once

#include <stdint.h>
#include <stdlib.h>
#include <string.h>

#include "dataplane/base/heap.h"
#include "dataplane/base/macros.h"

struct byte_buffer {
	uint8_t *bytes;
	size_t len;
	size_t capacity;
};

/* Adds `len` uninitialised bytes and returns them. The earlier ones may move. */
static inline uint8_t *byte_buffer_extend(struct byte_buffer *buffer, size_t len)
{
	if (!buffer->bytes || len > buffer->capacity - buffer->len) {
		buffer->capacity = MAX(buffer->len + len, MAX(2 * buffer->len, KIB));
		buffer->bytes = heap_resize(buffer->bytes, buffer->capacity, 1);
	}
	buffer->len += len;
	return buffer->bytes + buffer->len - len;
}

static inline void byte_buffer_append(struct byte_buffer *buffer, const void *bytes, size_t len)
{
	if (len)
		memcpy(byte_buffer_extend(buffer, len), bytes, len);
}

/* Frees the storage and leaves the buffer empty. */
static inline void byte_buffer_clear(struct byte_buffer *buffer)
{
	free(buffer->bytes);
	*buffer = (struct byte_buffer){ 0 };
}
