#include "dataplane/base/id_queue.h"

#include <stdbool.h>
#include <stdlib.h>

#include "dataplane/base/heap.h"
#include "dataplane/base/macros.h"

#define FIRST_CAPACITY 16

static bool precedes(struct ranked_id left, struct ranked_id right)
{
	return left.rank != right.rank ? left.rank < right.rank : left.id < right.id;
}

void id_queue_push(struct id_queue *queue, uint64_t rank, uint64_t id)
{
	struct ranked_id item = { rank, id };
	size_t at = queue->count++;

	if (at == queue->capacity) {
		queue->capacity = MAX(queue->capacity * 2, FIRST_CAPACITY);
		queue->items = heap_resize(queue->items, queue->capacity, sizeof(item));
	}
	for (; at && precedes(item, queue->items[(at - 1) / 2]); at = (at - 1) / 2)
		queue->items[at] = queue->items[(at - 1) / 2];
	queue->items[at] = item;
}

static void sink(struct id_queue *queue, size_t at, struct ranked_id item)
{
	struct ranked_id *items = queue->items;

	for (size_t child; (child = at * 2 + 1) < queue->count; at = child) {
		child += child + 1 < queue->count && precedes(items[child + 1], items[child]);
		if (!precedes(items[child], item))
			break;
		items[at] = items[child];
	}
	items[at] = item;
}

void id_queue_pop(struct id_queue *queue)
{
	queue->count--;
	sink(queue, 0, queue->items[queue->count]);
}

uint64_t id_queue_drop_from(struct id_queue *queue, uint64_t rank)
{
	uint64_t lowest = UINT64_MAX;
	uint32_t kept = 0;

	for (uint32_t i = 0; i < queue->count; i++) {
		if (queue->items[i].rank < rank)
			queue->items[kept++] = queue->items[i];
		else
			lowest = MIN(lowest, queue->items[i].id);
	}
	queue->count = kept;
	for (uint32_t at = kept / 2; at--;)
		sink(queue, at, queue->items[at]);
	return lowest;
}

void id_queue_clear(struct id_queue *queue)
{
	free(queue->items);
	*queue = (struct id_queue){ 0 };
}
