#include "control/upkeep/sweep.h"

#include <errno.h>
#include <stdio.h>
#include <stdlib.h>

#include "control/topics/topic_walk.h"
#include "control/upkeep/visit.h"
#include "dataplane/base/clock.h"
#include "dataplane/base/fifo.h"
#include "dataplane/base/heap.h"
#include "dataplane/base/logging.h"

/* policy: the numbers of the broker's default policy that upkeep depends on. */
#define DEFAULTS_KEY "/upkeep/defaults"

/* It then waits until they are written. */
#define VISITS_PER_HELPING 1024

struct found_topic {
	struct topic_name name;
	uint32_t partitions;
};

struct sweep {
	struct upkeep *upkeep;
	struct chore *chore;
	struct topic_walk walk;
	struct fifo topics; /* At most a page of the walk. */
	uint32_t next_partition;
	bool walks, is_helping, is_cut_short;
};

void sweep_schedule(struct upkeep *upkeep, const char *scope)
{
	char subject[SUBJECT_SIZE];

	snprintf(subject, sizeof(subject), SWEEP "%s", scope);
	agenda_set(upkeep->agenda, subject, clock_wall_ms());
}

static void end_sweep(struct sweep *sweep)
{
	if (sweep->is_cut_short)
		chore_retry(sweep->chore);
	else
		chore_finish(sweep->chore, DUE_NEVER);
	fifo_clear(&sweep->topics);
	free(sweep);
}

static void schedule_helping(void *context, int err, const char *cause)
{
	struct sweep *sweep = context;
	struct agenda *agenda = sweep->upkeep->agenda;
	uint64_t now_ms = clock_wall_ms();

	(void)cause;
	sweep->is_cut_short |= err || agenda_is_stopping(agenda);
	if (sweep->is_cut_short || !sweep->topics.count) {
		sweep->is_helping = false;
		if (sweep->walks)
			topic_walk_release(&sweep->walk);
		else
			end_sweep(sweep);
		return;
	}
	for (unsigned i = 0; i < VISITS_PER_HELPING && sweep->topics.count; i++) {
		const struct found_topic *topic = fifo_at(&sweep->topics, 0);

		visit_schedule(sweep->upkeep, &topic->name, topic->partitions,
			       sweep->next_partition++, now_ms);
		if (sweep->next_partition >= topic->partitions) {
			sweep->next_partition = 0;
			fifo_pop(&sweep->topics);
		}
	}
	agenda_await(agenda, schedule_helping, sweep);
}

static int add_topic(struct topic_walk *walk, const struct topic_name *name,
		     const struct topic_record *record, struct failure *failure)
{
	struct sweep *sweep = CONTAINER_OF(walk, struct sweep, walk);

	if (sweep->is_cut_short)
		return failure_set(failure, -ECANCELED, "cut short");
	*(struct found_topic *)fifo_push(&sweep->topics) =
		(struct found_topic){ *name, record->partitions };
	if (!sweep->is_helping) {
		sweep->is_helping = true;
		topic_walk_hold(walk);
		schedule_helping(sweep, 0, NULL);
	}
	return 0;
}

static void end_walk(struct topic_walk *walk, int err, const char *cause)
{
	struct sweep *sweep = CONTAINER_OF(walk, struct sweep, walk);

	if (err && !sweep->is_cut_short)
		LOG_ERROR("cannot apply a policy to the topics that are not loaded: %s", cause);
	sweep->is_cut_short |= err != 0;
	end_sweep(sweep);
}

static void take_partitions(void *context, const struct topic_result *result)
{
	struct sweep *sweep = context;

	if (result->status == TOPIC_OK) {
		((struct found_topic *)fifo_at(&sweep->topics, 0))->partitions = result->partitions;
		schedule_helping(sweep, 0, NULL);
	} else {
		sweep->is_cut_short = result->status != TOPIC_NOT_FOUND;
		end_sweep(sweep);
	}
}

void sweep_start(struct upkeep *upkeep, struct chore *chore, const char *scope)
{
	struct sweep *sweep = HEAP_NEW(struct sweep);
	struct topic_name name;
	struct failure failure;

	sweep->upkeep = upkeep;
	sweep->chore = chore;
	sweep->topics = FIFO_OF(struct found_topic);
	sweep->walks = !strstr(scope, "://");
	if (sweep->walks) {
		sweep->walk = (struct topic_walk){ .persistent = true,
						   .namespace = *scope ? scope : NULL,
						   .visit = add_topic,
						   .done = end_walk };
		topic_walk_start(&sweep->walk, upkeep->plane->config.store);
	} else if (topic_name_parse(&name, scope, &failure) || !name.persistent) {
		end_sweep(sweep);
	} else {
		*(struct found_topic *)fifo_push(&sweep->topics) = (struct found_topic){ name, 0 };
		registry_submit(upkeep->plane->registry, &name,
				&(struct topic_request){ .verb = TOPIC_INSPECT }, take_partitions,
				sweep);
	}
}

struct defaults_check {
	struct upkeep *upkeep;
	char *current;
	uint64_t stored_version;
	completion_fn *done;
	void *context;
};

static char *encode_defaults(const struct settings *settings)
{
	struct topic_policy policy = policies_of_broker(settings).shard;
	const struct backlog_quota *size = &policy.backlog_bytes, *age = &policy.backlog_age_ms;
	const uint64_t numbers[] = {
		policy.retention_ms,
		policy.retention_bytes,
		policy.ttl_ms,
		size->applies,
		size->action,
		size->limit,
		age->applies,
		age->action,
		age->limit,
		policy.subscription_expiry_ms,
		policy.inactive_mode,
		policy.inactive_ms,
		settings->deletes_inactive_partitioned_topics,
		settings->checks_quotas,
		policy.compaction_threshold_bytes,
	};
	json_t *array = json_array();

	for (size_t i = 0; i < ARRAY_LEN(numbers); i++)
		json_array_append_new(array, json_integer((json_int_t)numbers[i]));
	return metadata_encode(json_pack("{so}", "policy", array));
}

static void end_check(void *context, int err, const char *cause)
{
	struct defaults_check *check = context;

	check->done(check->context, err, cause);
	free(check->current);
	free(check);
}

static void replace_defaults(void *context, int err, const char *cause)
{
	struct defaults_check *check = context;
	struct metadata_store *store = check->upkeep->plane->config.store;
	struct metadata_entry change = { DEFAULTS_KEY, check->current, check->stored_version };

	if (err)
		end_check(check, err, cause);
	else
		store->ops->commit(store, &change, 1, end_check, check);
}

static void compare_defaults(void *context, const struct metadata_result *found)
{
	struct defaults_check *check = context;

	if (found->err || (found->count && strcmp(found->entries->value, check->current) == 0)) {
		end_check(check, found->err, found->cause);
		return;
	}
	check->stored_version = found->count ? found->entries->version : METADATA_ABSENT;
	check->upkeep->policy_changes++;
	/* The sweep is stored first, so that a crash cannot lose it. */
	sweep_schedule(check->upkeep, "");
	agenda_await(check->upkeep->agenda, replace_defaults, check);
}

void sweep_check_defaults(struct upkeep *upkeep, completion_fn *done, void *context)
{
	const struct control_plane_config *config = &upkeep->plane->config;
	struct defaults_check *check = HEAP_NEW(struct defaults_check);

	*check = (struct defaults_check){ .upkeep = upkeep,
					  .current = encode_defaults(config->settings),
					  .done = done,
					  .context = context };
	config->store->ops->get(config->store, DEFAULTS_KEY, compare_defaults, check);
}

int sweep_if_defaults_changed(struct upkeep *upkeep, struct failure *failure)
{
	struct outcome checked = { 0 };

	sweep_check_defaults(upkeep, outcome_record, &checked);
	return control_loop_await(upkeep->plane->config.loop, &checked, failure);
}
