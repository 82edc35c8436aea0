/*
 * Copies what is still kept in some sealed segments into a new one. Until one write to the
 * catalogue points their extents there, the copy is a file without a row, which a start deletes.
 *
 * Shards are not told. One that has an old file open goes on reading it, which delays its deletion;
 * one that finds it gone asks where the entry is now.
 */
#pragma once

#include "control/storage/inventory.h"

struct rewrite;

/* With the inventory's lock. `sources` holds pointers to segments, and is taken. */
struct rewrite *rewrite_begin(struct inventory *inventory, struct fifo sources, uint64_t target);

/* Without the lock. Copies a few MiB, and returns whether more is left. */
bool rewrite_step(struct rewrite *rewrite);

/*
 * With the lock. Frees the rewrite, and commits it if its steps are done. Returns 0, or -errno with
 * the cause in `failure`; every entry is then where it was.
 */
int rewrite_end(struct rewrite *rewrite, struct failure *failure);
