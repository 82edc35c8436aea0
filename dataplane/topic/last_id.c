#include "dataplane/topic/last_id.h"

#include <errno.h>

#include "dataplane/wire/entry_facts.h"

#define UNREADABLE_TEXT "the last entry cannot be read; see the broker's log"

/* Returns 0, or log_peek()'s error. */
static int find_last_stored(struct partition *partition, struct entry_position *last)
{
	struct log *log = partition->log;
	struct entry_facts facts;
	struct log_entry entry;

	*last = (struct entry_position){ partition->ledger_id, -1, -1 };
	if (log->first_entry >= log->durable_end)
		return 0;

	int err = log_peek(log, log->durable_end - 1, &entry);
	if (err)
		return err;
	entry_facts_of_stored(&facts, entry.bytes, entry.len);
	last->entry_id = (int64_t)log->durable_end - 1;
	if (facts.is_batch)
		last->batch_index = (int32_t)facts.messages - 1;
	return 0;
}

void last_id_errand(struct errand *errand)
{
	struct entry_position last;

	if (!errand->partition->log) {
		errand_fail(errand, SERVER_NOT_ALLOWED,
			    "a non-persistent topic has no last message");
		return;
	}

	int err = find_last_stored(errand->partition, &last);
	if (!err)
		errand_succeed(errand, &last, sizeof(last));
	else if (err != -EAGAIN)
		errand_fail(errand, SERVER_PERSISTENCE_ERROR, UNREADABLE_TEXT);
}
