/* A heap for one thread, so that a poll core shares no allocator lock and no remote memory. */
#pragma once

#include "dataplane/base/failure.h"

/*
 * Gives the calling thread a new jemalloc arena, whose pages come from `node` while that has any;
 * NUMA_NODE_UNKNOWN means anywhere. Any thread may free what it allocates, and the arena lasts as
 * long as the process. A sanitizer build has no jemalloc, and there this does nothing.
 *
 * Returns 0, or -errno with the cause in `failure`.
 */
int arena_create_for_thread(int node, struct failure *failure);

/*
 * Starts a thread, on the caller's CPUs, that gives every arena's free pages back to the kernel
 * within 10 s. An arena otherwise does so only while it is in use, and on the thread that uses it.
 * Returns as above.
 */
int arenas_start_purging(struct failure *failure);
