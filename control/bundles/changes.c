/* Unloads, moves and splits. Each is stored before it takes effect, and then cannot fail. */
#include <errno.h>
#include <stdio.h>
#include <stdlib.h>

#include "control/bundles/spaces.h"
#include "control/metadata/record.h"
#include "dataplane/base/clock.h"
#include "dataplane/base/heap.h"
#include "dataplane/base/logging.h"

#define NO_NAMESPACE_TEXT "the namespace does not exist"

struct change {
	struct bundle_change request;
	struct space *space;
	struct cds_list_head in_space;
	completion_fn *done;
	void *context;

	struct bundle bundle; /* As it was when the change began. */
	struct layout layout; /* The new one, while it is being stored. */
	struct order_round round;
	uint32_t positions[];
};

static void serve(struct space *space);

static struct change *first_change(const struct space *space)
{
	return list_is_empty(&space->changes)
		       ? NULL
		       : cds_list_first_entry(&space->changes, struct change, in_space);
}

/* It has left its namespace's queue. */
static void answer(struct ownership *ownership, struct change *change, int err, const char *cause)
{
	ownership->change_count--;
	change->done(change->context, err, cause);
	free(change->layout.bundles);
	free(change);
}

static void finish(struct change *change, int err, const char *cause)
{
	struct space *space = change->space;

	list_leave(&change->in_space);
	serve(space);
	answer(space->ownership, change, err, cause);
}

static void finish_unloading(struct order_round *round)
{
	struct change *change = CONTAINER_OF(round, struct change, round);
	struct space *space = change->space;

	if (change->request.verb == BUNDLE_MOVE) {
		layout_find(&space->layout, &change->bundle)->holder = change->request.shard;
		ownership_publish(space->ownership);
		space_release_loads(space);
	}
	finish(change, 0, NULL);
}

static void unload(struct change *change)
{
	change->round = (struct order_round){
		.type = MAIL_UNLOAD_BUNDLE,
		.namespace = change->space->name,
		.bundle = change->request.verb == BUNDLE_UNLOAD_ALL ? NULL : &change->bundle,
		.done = finish_unloading,
	};
	shard_orders_give(change->space->ownership->plane->orders, &change->round);
}

static void take_effect(struct change *change)
{
	const struct bundle_change *request = &change->request;
	struct space *space = change->space;
	char name[BUNDLE_NAME_MAX];

	free(space->layout.bundles);
	space->layout = change->layout;
	change->layout.bundles = NULL;
	ownership_publish(space->ownership);

	bundle_describe(&change->bundle, name);
	if (request->verb == BUNDLE_MOVE) {
		space->ownership->moves++;
		LOG_INFO("moving %s/%s from shard %u to %u", space->name, name,
			 change->bundle.shard, request->shard);
	} else {
		LOG_INFO("split %s/%s in %u", space->name, name, request->position_count + 1);
	}
	if (request->verb == BUNDLE_MOVE || request->unloads_pieces)
		unload(change);
	else
		finish(change, 0, NULL);
}

static void remove_space(struct change *removal)
{
	struct ownership *ownership = removal->space->ownership;
	struct cds_list_head left;
	struct change *change;

	list_leave(&removal->in_space);
	list_take_all(&left, &removal->space->changes);
	space_free(removal->space);
	ownership_publish(ownership);
	answer(ownership, removal, 0, NULL);
	while ((change = LIST_POP(&left, struct change, in_space)))
		answer(ownership, change, -ENOENT, NO_NAMESPACE_TEXT);
}

static void finish_storing(void *context, int err, const char *cause)
{
	struct change *change = context;

	if (err)
		finish(change, -EIO, cause);
	else if (change->request.verb == BUNDLE_REMOVE_ALL)
		remove_space(change);
	else
		take_effect(change);
}

static void write_key(const struct space *space, char key[RECORD_KEY_SIZE])
{
	snprintf(key, RECORD_KEY_SIZE, BUNDLES_PREFIX "%s", space->name);
}

static void overwrite(void *context, const struct metadata_result *found)
{
	struct change *change = context;
	const struct control_plane_config *config = &change->space->ownership->plane->config;
	bool removes = change->request.verb == BUNDLE_REMOVE_ALL;

	if (found->err || (removes && !found->count)) {
		finish_storing(change, found->err, found->cause);
		return;
	}

	char key[RECORD_KEY_SIZE];
	char *value = removes ? NULL : layout_encode(&change->layout, config->loop->shard_count);
	struct metadata_entry entry = { key, value,
					found->count ? found->entries->version : METADATA_ABSENT };

	write_key(change->space, key);
	config->store->ops->commit(config->store, &entry, 1, finish_storing, change);
	free(value);
}

/* The version is read each time, since a commit that was reported as failed may have been made. */
static void store_layout(struct change *change)
{
	struct metadata_store *store = change->space->ownership->plane->config.store;
	char key[RECORD_KEY_SIZE];

	write_key(change->space, key);
	store->ops->get(store, key, overwrite, change);
}

static void begin_move(struct change *change)
{
	change->layout = layout_copy(&change->space->layout);

	struct bundle *moved = layout_find(&change->layout, &change->bundle);

	moved->shard = change->request.shard;
	moved->moved_ms = clock_monotonic_us() / MILLISECOND_US;
	store_layout(change);
}

static void begin_split(struct change *change, struct bundle *bundle)
{
	if (change->request.counts_as_move)
		bundle->moved_ms = clock_monotonic_us() / MILLISECOND_US;
	change->layout = layout_split(&change->space->layout, bundle, change->positions,
				      change->request.position_count);
	store_layout(change);
}

/* Returns 0 if it goes on in a later step of the loop, or else why it is refused. */
static int begin(struct change *change, struct failure *failure)
{
	const struct bundle_change *request = &change->request;
	const struct space *space = change->space;

	if (request->verb == BUNDLE_REMOVE_ALL) {
		store_layout(change);
		return 0;
	}
	if (space->ownership->draining)
		return failure_set(failure, -ESHUTDOWN, "the broker is shutting down");
	if (request->verb == BUNDLE_UNLOAD_ALL) {
		unload(change);
		return 0;
	}

	struct bundle *bundle = layout_find(&space->layout, &request->range);
	if (!bundle)
		return failure_set(failure, -ERANGE, "the namespace has no bundle of that range");
	if (space->layout.count + request->position_count > BUNDLES_LIMIT)
		return failure_set(failure, -EDQUOT, "a namespace may have at most %d bundles",
				   BUNDLES_LIMIT);
	if (request->verb == BUNDLE_SPLIT &&
	    (change->positions[0] <= bundle->lower ||
	     change->positions[request->position_count - 1] >= bundle->upper))
		return failure_set(failure, -ERANGE,
				   "each position must lie strictly inside the bundle's range");
	change->bundle = *bundle;
	if (request->verb == BUNDLE_SPLIT)
		begin_split(change, bundle);
	else if (request->verb == BUNDLE_MOVE && request->shard != bundle->shard)
		begin_move(change);
	else
		unload(change);
	return 0;
}

static void serve(struct space *space)
{
	struct change *change;
	struct failure failure;
	int err;

	/* One that a callback adds finds the queue still in use, and so waits for this loop. */
	while ((change = first_change(space)) && (err = begin(change, &failure))) {
		change->done(change->context, err, failure.text);
		space->ownership->change_count--;
		free(LIST_POP(&space->changes, struct change, in_space));
	}
}

void ownership_change(struct ownership *ownership, const char *namespace,
		      const struct bundle_change *request, completion_fn *done, void *context)
{
	struct space *space = space_find(ownership, namespace, strlen(namespace));

	if (!space) {
		done(context, -ENOENT, NO_NAMESPACE_TEXT);
		return;
	}

	size_t positions_size = request->position_count * sizeof(*request->positions);
	struct change *change = heap_zeroed(1, sizeof(*change) + positions_size);

	*change = (struct change){ *request, space, .done = done, .context = context };
	if (positions_size)
		memcpy(change->positions, request->positions, positions_size);
	cds_list_add_tail(&change->in_space, &space->changes);
	ownership->change_count++;
	if (change == first_change(space))
		serve(space);
}

void ownership_remove_namespace(struct ownership *ownership, const char *name, completion_fn *done,
				void *context)
{
	ownership_change(ownership, name, &(struct bundle_change){ .verb = BUNDLE_REMOVE_ALL },
			 done, context);
}

void ownership_drain(struct ownership *ownership)
{
	ownership->draining = true;
}

bool ownership_is_idle(const struct ownership *ownership)
{
	return !ownership->change_count;
}
