/*
 * Goes through stored topics in the order of their names, a page per step of the loop. A topic
 * that exists throughout is visited once; one that comes or goes meanwhile may or may not be.
 */
#pragma once

#include "control/topics/topic_record.h"
#include "dataplane/wire/topic_name.h"

#define TOPIC_WALK_PAGE 256

/* The caller fills in the first part and zeroes the rest, and keeps the walk until done(). */
struct topic_walk {
	bool persistent, non_persistent; /* At least one. The persistent ones come first. */
	const char *namespace; /* "tenant/namespace", or NULL for all. Kept, not copied. */
	/* Both are lent. Returns 0 to go on, or -errno with the cause in `failure`. */
	int (*visit)(struct topic_walk *walk, const struct topic_name *name,
		     const struct topic_record *record, struct failure *failure);
	/* A damaged record is passed over, and reported here. */
	void (*done)(struct topic_walk *walk, int err, const char *cause);

	struct metadata_store *store;
	char last_key[RECORD_KEY_SIZE];
	unsigned holds;
	int err, damage;
	struct failure failure;
};

void topic_walk_start(struct topic_walk *walk, struct metadata_store *store);

/* A visit that starts something asynchronous holds back the next page, and done(), until it ends.
 */
void topic_walk_hold(struct topic_walk *walk);
void topic_walk_release(struct topic_walk *walk);
