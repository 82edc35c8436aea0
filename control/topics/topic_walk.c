#include "control/topics/topic_walk.h"

#include <stdio.h>

static int visit_entry(struct topic_walk *walk, const struct metadata_entry *entry)
{
	struct topic_record record;
	struct topic_name name;
	struct failure failure;
	int err = topic_name_parse(&name, entry->key + strlen(TOPICS_PREFIX), &failure)
			  ? metadata_refuse(entry, &failure)
			  : topic_record_decode(entry, &record, &failure);

	if (err) {
		walk->damage = failure_set(&walk->failure, err, "%s", failure.text);
		return 0;
	}
	err = walk->visit(walk, &name, &record, &walk->failure);
	topic_record_clear(&record);
	return err;
}

static void take_page(void *context, const struct metadata_result *page)
{
	struct topic_walk *walk = context;

	if (page->err)
		walk->err = failure_set(&walk->failure, page->err, "%s", page->cause);
	for (size_t i = 0; !walk->err && i < page->count; i++)
		walk->err = visit_entry(walk, &page->entries[i]);

	if (page->count == TOPIC_WALK_PAGE) {
		snprintf(walk->last_key, sizeof(walk->last_key), "%s",
			 page->entries[page->count - 1].key);
	} else {
		*(walk->persistent ? &walk->persistent : &walk->non_persistent) = false;
		*walk->last_key = '\0';
	}
	topic_walk_release(walk);
}

static void read_page(struct topic_walk *walk)
{
	char prefix[RECORD_KEY_SIZE];

	snprintf(prefix, sizeof(prefix), TOPICS_PREFIX "%s://%s%s",
		 walk->persistent ? "persistent" : "non-persistent", walk->namespace ?: "",
		 walk->namespace ? "/" : "");
	topic_walk_hold(walk);
	walk->store->ops->list(walk->store, prefix, walk->last_key, TOPIC_WALK_PAGE, take_page,
			       walk);
}

void topic_walk_start(struct topic_walk *walk, struct metadata_store *store)
{
	walk->store = store;
	read_page(walk);
}

void topic_walk_hold(struct topic_walk *walk)
{
	walk->holds++;
}

void topic_walk_release(struct topic_walk *walk)
{
	if (--walk->holds)
		return;
	if (!walk->err && (walk->persistent || walk->non_persistent))
		read_page(walk);
	else
		walk->done(walk, walk->err ?: walk->damage, walk->failure.text);
}
