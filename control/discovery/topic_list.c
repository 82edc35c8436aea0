#include "control/discovery/topic_list.h"

#include <errno.h>
#include <stdio.h>
#include <stdlib.h>

#include "control/topics/topic_walk.h"
#include "dataplane/base/crc.h"
#include "dataplane/base/heap.h"

/* A tag, and a length of up to two bytes. */
#define NAME_OVERHEAD_BYTES 3
#define FIRST_CAPACITY 16

struct reading {
	struct topic_walk walk;
	struct topic_list_query query;
	struct topic_list *list;
	completion_fn *done;
	void *context;
};

/* UTF-16 puts U+E000 to U+FFFF, which start with these bytes, after all longer characters. */
static int utf16_rank(char byte)
{
	uint8_t value = (uint8_t)byte;

	return value == 0xee || value == 0xef ? value + 0x10 : value;
}

static int compare_names(const char *a, const char *b)
{
	while (*a && *a == *b)
		a++, b++;
	return utf16_rank(*a) - utf16_rank(*b);
}

static int compare_topics(const void *a, const void *b)
{
	return compare_names((*(struct listed_topic *const *)a)->name,
			     (*(struct listed_topic *const *)b)->name);
}

static void append(struct topic_list *list, const char *name, uint64_t ledger_id)
{
	size_t len = strlen(name);
	struct listed_topic *topic = heap_alloc(sizeof(*topic) + len + 1);

	topic->ledger_id = ledger_id;
	memcpy(topic->name, name, len + 1);
	if (list->count == list->capacity) {
		list->capacity = MAX(2 * list->capacity, FIRST_CAPACITY);
		list->topics = heap_resize(list->topics, list->capacity, sizeof(void *));
	}
	list->topics[list->count++] = topic;
	list->wire_bytes += len + NAME_OVERHEAD_BYTES;
}

static bool is_too_long(const struct reading *reading)
{
	return reading->list->wire_bytes > reading->query.max_wire_bytes;
}

static int visit_topic(struct topic_walk *walk, const struct topic_name *base,
		       const struct topic_record *record, struct failure *failure)
{
	struct reading *reading = CONTAINER_OF(walk, struct reading, walk);
	struct topic_pattern *pattern = reading->query.pattern;
	enum pattern_verdict verdict =
		pattern ? topic_pattern_match(pattern, base->full) : PATTERN_MATCHES;

	if (verdict == PATTERN_TOO_COSTLY)
		return failure_set(failure, -ERANGE,
				   "the pattern backtracks too much for the broker to evaluate");
	if (verdict == PATTERN_DIFFERS)
		return 0;

	if (!record->partitions)
		append(reading->list, base->full, topic_record_ledger_id(record, 0));
	for (uint32_t i = 0; i < record->partitions && !is_too_long(reading); i++) {
		struct topic_name partition;

		topic_name_of_partition(&partition, base, (int32_t)i);
		append(reading->list, partition.full, topic_record_ledger_id(record, i));
	}
	if (is_too_long(reading))
		return failure_set(failure, -E2BIG,
				   "the list of topics is over %zu bytes, which is all that "
				   "maxMessageSize lets a client receive",
				   reading->query.max_wire_bytes);
	return 0;
}

static void finish_reading(struct topic_walk *walk, int err, const char *cause)
{
	struct reading *reading = CONTAINER_OF(walk, struct reading, walk);
	struct topic_list *list = reading->list;

	if (err)
		topic_list_clear(list);
	else if (list->count)
		qsort(list->topics, list->count, sizeof(void *), compare_topics);
	reading->done(reading->context, err, cause);
	free(reading);
}

void topic_list_read(struct metadata_store *store, struct topic_list_query query,
		     struct topic_list *list, completion_fn *done, void *context)
{
	struct reading *reading = HEAP_NEW(struct reading);

	*reading =
		(struct reading){ .query = query, .list = list, .done = done, .context = context };
	reading->walk = (struct topic_walk){ .persistent = query.persistent,
					     .non_persistent = query.non_persistent,
					     .namespace = query.namespace,
					     .visit = visit_topic,
					     .done = finish_reading };
	topic_walk_start(&reading->walk, store);
}

void topic_list_clear(struct topic_list *list)
{
	for (size_t i = 0; i < list->count; i++)
		free(list->topics[i]);
	free(list->topics);
	*list = (struct topic_list){ 0 };
}

static struct topic_names select_names(const struct topic_list *list,
				       const struct topic_list *other, bool if_in_other)
{
	struct topic_names selected = { heap_zeroed(list->count + 1, sizeof(char *)), 0 };
	size_t at = 0;

	for (size_t i = 0; i < list->count; i++) {
		struct listed_topic *topic = list->topics[i];

		while (at < other->count && compare_names(other->topics[at]->name, topic->name) < 0)
			at++;

		bool in_other = at < other->count &&
				other->topics[at]->ledger_id == topic->ledger_id &&
				strcmp(other->topics[at]->name, topic->name) == 0;
		if (in_other == if_in_other)
			selected.names[selected.count++] = topic->name;
	}
	return selected;
}

struct topic_names topic_list_names(const struct topic_list *list)
{
	return select_names(list, &(struct topic_list){ 0 }, false);
}

struct topic_names topic_list_missing_from(const struct topic_list *list,
					   const struct topic_list *other)
{
	return select_names(list, other, false);
}

struct topic_names topic_list_also_in(const struct topic_list *list, const struct topic_list *other)
{
	return select_names(list, other, true);
}

void topic_names_hash(struct topic_names names, char hash[TOPICS_HASH_SIZE])
{
	uint32_t crc = 0;

	for (size_t i = 0; i < names.count; i++) {
		if (i)
			crc = crc32c(crc, ",", 1);
		crc = crc32c(crc, names.names[i], strlen(names.names[i]));
	}
	/* The low byte comes first. */
	snprintf(hash, TOPICS_HASH_SIZE, "%08x", __builtin_bswap32(crc));
}
