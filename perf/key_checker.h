/*
 * Key_Shared's promise while no consumer joins or leaves: on each partition, a key stays with one
 * consumer, which gets its entries in the order that they were stored in.
 */
#pragma once

#include "dataplane/base/failure.h"
#include "dataplane/base/idmap.h"
#include "perf/driver.h"

/* Beyond this the check fails. */
#define KEY_CHECKER_MAX_KEYS (1 << 22)

/* All zeros is empty. */
struct key_checker {
	struct idmap keys; /* By a 64-bit hash of the key and the partition. */
};

void key_checker_destroy(struct key_checker *checker);

/* For a message with a key. Returns 0, or -EPROTO with what is wrong in `failure`. */
int key_checker_add(struct key_checker *checker, const struct incoming *message,
		    struct failure *failure);
