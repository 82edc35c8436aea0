/* Ids in a binary heap: the lowest rank first, and then the lowest id. All zeros is empty. */
#pragma once

#include <stdint.h>

struct ranked_id {
	uint64_t rank;
	uint64_t id;
};

/* Its user bounds the count. */
struct id_queue {
	struct ranked_id *items; /* The first is next. */
	uint32_t count, capacity;
};

void id_queue_push(struct id_queue *queue, uint64_t rank, uint64_t id);

/* It is not empty. */
void id_queue_pop(struct id_queue *queue);

/* Drops all from that rank on. Returns the lowest id among them, or UINT64_MAX. */
uint64_t id_queue_drop_from(struct id_queue *queue, uint64_t rank);

/* Frees the storage and leaves the queue empty. */
void id_queue_clear(struct id_queue *queue);
