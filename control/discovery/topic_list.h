/* A namespace's topics as the binary protocol lists them: full names, one for each partition. */
#pragma once

#include "control/discovery/topic_pattern.h"
#include "control/metadata/store.h"

/* Eight hex digits and a NUL. */
#define TOPICS_HASH_SIZE 9

struct listed_topic {
	uint64_t ledger_id; /* Tells a topic from an earlier one of the same name. */
	char name[];
};

/* In the order of Java's strings. All zeros is empty. */
struct topic_list {
	struct listed_topic **topics;
	size_t count, capacity;
	size_t wire_bytes;
};

struct topic_list_query {
	const char *namespace; /* "tenant/namespace" */
	bool persistent, non_persistent;
	struct topic_pattern *pattern; /* NULL: every topic. */
	size_t max_wire_bytes;
};

/*
 * Fills an empty list. What the arguments point to lives until done(), whose error may be -E2BIG
 * for too long a list, or -ERANGE for too costly a pattern; the list is then empty. It is no
 * snapshot: a change that is made meanwhile may or may not show.
 */
void topic_list_read(struct metadata_store *store, struct topic_list_query query,
		     struct topic_list *list, completion_fn *done, void *context);

void topic_list_clear(struct topic_list *list);

/* Names lent by a list, in its order and in the form that the generated codec takes. */
struct topic_names {
	char **names;
	size_t count;
};

/* The caller frees `names`. */
struct topic_names topic_list_names(const struct topic_list *list);
struct topic_names topic_list_missing_from(const struct topic_list *list,
					   const struct topic_list *other);
struct topic_names topic_list_also_in(const struct topic_list *list,
				      const struct topic_list *other);

/* What clients compute over the topics that they use, to learn whether they are up to date. */
void topic_names_hash(struct topic_names names, char hash[TOPICS_HASH_SIZE]);
