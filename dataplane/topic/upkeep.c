#include "dataplane/topic/upkeep.h"

#include "dataplane/topic/parts.h"

void upkeep_errand(struct errand *errand)
{
	errand_fail(errand, SERVER_NOT_ALLOWED, "upkeep is not supported");
}

enum server_error upkeep_admit_producer(struct partition *partition, struct failure *failure)
{
	(void)partition, (void)failure;
	return SERVER_OK;
}

/* What every subscription has acknowledged may go. With no subscription, everything stays. */
void upkeep_review(struct partition *partition)
{
	if (partition->log && !partition->log_failed)
		log_trim(partition->log, list_is_empty(&partition->log->cursors) ? 0 : UINT64_MAX);
}

static void on_subscription_changed(struct subscription *subscription,
				    enum subscription_event event)
{
	(void)event;
	upkeep_review(subscription->partition);
}

const struct partition_part upkeep_part = {
	.loaded = upkeep_review,
	.subscription_changed = on_subscription_changed,
};
