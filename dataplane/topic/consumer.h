/* Consumers, and the requests that they make. All but the first four accept a detached one. */
#pragma once

#include "dataplane/topic/model.h"

/* The caller fills in `attachment`. */
struct consumer *consumer_create(struct topics *topics, const struct open_consumer *request);
void consumer_free(struct consumer *consumer);

/* If another holds the place that it wants, the refusal comes with that `rival`. */
enum server_error consumer_attach(struct consumer *consumer, struct attachment **rival,
				  struct failure *failure);
void consumer_detach(struct consumer *consumer);

void consumer_add_permits(struct consumer *consumer, uint32_t permits);
void consumer_acknowledge(struct consumer *consumer, const struct acknowledge *request,
			  const struct range *ranges, size_t count);
void consumer_redeliver(struct consumer *consumer, const struct redeliver *request,
			const uint64_t *entry_ids, size_t count);
void consumer_unsubscribe(struct consumer *consumer, const struct handle_request *request);

/* Its client has just been told that it is open. It may be detached already. */
void consumer_opened(struct consumer *consumer);

/* partition_is_terminated() has become true. */
void consumers_note_termination(struct partition *partition);
