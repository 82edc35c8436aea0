#include "control/control_plane.h"

#include <stdlib.h>

#include "dataplane/base/assert.h"
#include "dataplane/base/heap.h"

struct shard_query {
	struct control_plane *plane;
	unsigned shard;
	enum mail_type answer_type;
	uint64_t token;
};

static void answer_query(void *context, const struct topic_result *result)
{
	static const enum server_error errors[] = {
		[TOPIC_OK] = SERVER_OK,
		[TOPIC_NOT_FOUND] = SERVER_TOPIC_NOT_FOUND,
		[TOPIC_CONFLICT] = SERVER_NOT_ALLOWED,
		[TOPIC_NOT_ALLOWED] = SERVER_NOT_ALLOWED,
		[TOPIC_IN_USE] = SERVER_NOT_ALLOWED,
		[TOPIC_OVERLOADED] = SERVER_SERVICE_NOT_READY,
		[TOPIC_STORE_FAILED] = SERVER_METADATA_ERROR,
	};
	struct shard_query *query = context;
	struct topic_answer answer = { .token = query->token,
				       .error = errors[result->status],
				       .partitions = result->partitions,
				       .ledger_id = result->ledger_id,
				       .epoch = ledger_ids_epoch(query->plane->ledger_ids) };
	const struct settings *settings = query->plane->config.settings;

	answer.policy = (struct topic_policy){
		.creates_subscriptions = settings->auto_create_subscriptions,
		.delays_delivery = true,
		.max_unacked_per_consumer = settings->max_unacked_per_consumer,
		.max_unacked_per_subscription = settings->max_unacked_per_subscription,
	};
	mail_send(query->plane->config.loop->mailbox, query->shard,
		  result->reason ? MAIL_WITH_TEXT(query->answer_type, &answer, result->reason)
				 : MAIL(query->answer_type, &answer));
	free(query);
}

static void take_query(void *context, unsigned from, const struct mail *mail)
{
	const struct topic_query *asked = mail->head;
	bool counts = mail->type == MAIL_COUNT_PARTITIONS;
	struct topic_request request = { .verb = counts ? TOPIC_COUNT : TOPIC_RESOLVE,
					 .may_create = asked->may_create };
	struct shard_query *query = HEAP_NEW(struct shard_query);
	struct topic_name name;
	struct failure failure;
	int err = topic_name_parse(&name, mail->tail, &failure);

	ASSERT(!err); /* The shard has checked it. */
	*query = (struct shard_query){ context, from,
				       counts ? MAIL_PARTITIONS_COUNTED : MAIL_TOPIC_RESOLVED,
				       asked->token };
	registry_submit(query->plane->registry, &name, &request, answer_query, query);
}

int control_plane_open(const struct control_plane_config *config, struct control_plane **plane,
		       struct failure *failure)
{
	struct control_plane *opened = HEAP_NEW(struct control_plane);
	struct control_loop *loop = config->loop;
	struct namespaces_config namespaces = { loop, config->store, &opened->bundles,
						settings_bundles_per_namespace(config->settings,
									       loop->shard_count) };

	opened->config = *config;

	int err = ledger_ids_open(loop, config->store, &opened->ledger_ids, failure);
	err = err ?: namespaces_open(&namespaces, &opened->namespaces, failure);
	err = err
		      ?: reaper_start(loop, config->store, config->drop_logs,
				      config->drop_logs_context, &opened->reaper, failure);
	if (err) {
		control_plane_close(opened);
		return err;
	}
	opened->orders = shard_orders_create(loop, &opened->bundles);
	opened->registry = registry_create(
		&(struct registry_config){ config->settings, config->store, &opened->bundles,
					   opened->ledger_ids, opened->orders, opened->reaper });
	control_loop_on_mail(loop, MAIL_COUNT_PARTITIONS, take_query, opened);
	control_loop_on_mail(loop, MAIL_RESOLVE_TOPIC, take_query, opened);
	/* For the deletions that an earlier run left unfinished. */
	reaper_wake(opened->reaper);
	*plane = opened;
	return 0;
}

void control_plane_close(struct control_plane *plane)
{
	if (plane->reaper) {
		while (!registry_is_idle(plane->registry))
			control_loop_step(plane->config.loop);
		reaper_stop(plane->reaper);
		registry_destroy(plane->registry);
		shard_orders_destroy(plane->orders);
	}
	if (plane->namespaces)
		namespaces_close(plane->namespaces);
	if (plane->ledger_ids)
		ledger_ids_close(plane->ledger_ids);
	free(plane);
}
