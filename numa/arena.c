#include "numa/arena.h"

#ifdef HAVE_JEMALLOC

#include <jemalloc/jemalloc.h>
#include <linux/mempolicy.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "dataplane/base/heap.h"

#define MAX_NODES 1024

/* jemalloc's own hooks, but for `alloc`. */
struct node_hooks {
	extent_hooks_t hooks;
	extent_alloc_t *allocate_anywhere;
	unsigned long node_mask[MAX_NODES / LONG_BIT];
};

/*
 * The policy belongs to the addresses, so it holds whichever thread touches a page first. Where a
 * container forbids mbind(), first touch by the pinned thread gives nearly the same.
 */
static void *allocate_on_node(extent_hooks_t *hooks, void *at, size_t size, size_t alignment,
			      bool *zero, bool *commit, unsigned arena)
{
	struct node_hooks *self = CONTAINER_OF(hooks, struct node_hooks, hooks);

	/* Committing later would map the range afresh, without the policy. */
	*commit = true;

	void *memory = self->allocate_anywhere(hooks, at, size, alignment, zero, commit, arena);
	if (!memory)
		return NULL;
	syscall(SYS_mbind, memory, size, MPOL_PREFERRED, self->node_mask, MAX_NODES + 1, 0);
	/* Thousands of connections and partitions would otherwise each cost TLB misses. */
	madvise(memory, size, MADV_HUGEPAGE);
	return memory;
}

static int read_control(const char *name, void *value, size_t size)
{
	return -mallctl(name, value, &size, NULL, 0);
}

static int create_on_node(int node, unsigned *arena)
{
	extent_hooks_t *defaults;
	size_t size = sizeof(*arena);

	int err = read_control("arena.0.extent_hooks", &defaults, sizeof(defaults));
	if (err)
		return err;

	struct node_hooks *self = HEAP_NEW(struct node_hooks);
	extent_hooks_t *hooks = &self->hooks;

	*hooks = *defaults;
	hooks->alloc = allocate_on_node;
	hooks->decommit = NULL;
	self->allocate_anywhere = defaults->alloc;
	self->node_mask[node / LONG_BIT] = 1UL << (node % LONG_BIT);
	err = -mallctl("arenas.create", arena, &size, &hooks, sizeof(hooks));
	if (err)
		free(self);
	return err; /* NOLINT(clang-analyzer-unix.Malloc): the arena keeps its hooks. */
}

int arena_create_for_thread(int node, struct failure *failure)
{
	unsigned arena;
	int err = node >= 0 && node < MAX_NODES
			  ? create_on_node(node, &arena)
			  : read_control("arenas.create", &arena, sizeof(arena));

	if (!err)
		err = -mallctl("thread.arena", NULL, NULL, &arena, sizeof(arena));
	if (err)
		return failure_set(failure, err, "cannot create a jemalloc arena: %s",
				   strerror(-err));
	/* The thread's cache holds the old arena's blocks. This fails only if there is no cache. */
	mallctl("thread.tcache.flush", NULL, NULL, NULL, 0);
	return 0;
}

int arenas_start_purging(struct failure *failure)
{
	/* One is enough, and a shard that creates its arena then starts none from its own CPU. */
	size_t threads = 1;
	bool is_on = true;
	int err = -mallctl("max_background_threads", NULL, NULL, &threads, sizeof(threads));

	if (!err)
		err = -mallctl("background_thread", NULL, NULL, &is_on, sizeof(is_on));
	if (err)
		return failure_set(failure, err, "cannot start jemalloc's background thread: %s",
				   strerror(-err));
	return 0;
}

#else

int arenas_start_purging(struct failure *failure)
{
	(void)failure;
	return 0;
}

int arena_create_for_thread(int node, struct failure *failure)
{
	(void)node;
	(void)failure;
	return 0;
}

#endif
