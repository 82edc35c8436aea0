#include "control/upkeep/visit.h"

#include <stdio.h>

static void end_visit(void *context, const struct errand_result *result)
{
	struct chore *chore = context;

	if (result->error == SERVER_OK) /* It is loaded, and reports as it closes. */
		chore_finish(chore, DUE_AFTER_RESTART);
	else if (result->error == SERVER_TOPIC_NOT_FOUND || result->error == SERVER_NOT_ALLOWED)
		chore_finish(chore, DUE_NEVER);
	else
		chore_retry(chore);
}

void visit_start(struct upkeep *upkeep, struct chore *chore, const struct topic_name *partition)
{
	errands_send(upkeep->plane->errands, &(struct errand_request){ .kind = ERRAND_UPKEEP,
								       .topic = partition,
								       .done = end_visit,
								       .context = chore });
}

static void write_subject(const struct topic_name *topic, uint32_t partitions, uint32_t index,
			  char subject[SUBJECT_SIZE])
{
	struct topic_name name = partition_name(topic, partitions, index);

	snprintf(subject, SUBJECT_SIZE, VISIT "%s", name.full);
}

void visit_schedule(struct upkeep *upkeep, const struct topic_name *topic, uint32_t partitions,
		    uint32_t index, uint64_t due_ms)
{
	char subject[SUBJECT_SIZE];

	write_subject(topic, partitions, index, subject);
	agenda_set(upkeep->agenda, subject, due_ms);
}

void visits_forget(struct upkeep *upkeep, const struct topic_name *topic, uint32_t partitions)
{
	char subject[SUBJECT_SIZE];

	for (uint32_t i = 0; i < MAX(partitions, 1); i++) {
		write_subject(topic, partitions, i, subject);
		agenda_forget(upkeep->agenda, subject);
	}
}
