#include "dataplane/topic/compaction.h"

#include <errno.h>

#include "dataplane/base/assert.h"
#include "dataplane/topic/parts.h"

void compaction_errand(struct errand *errand)
{
	errand_fail(errand, SERVER_NOT_ALLOWED, "compaction is not supported");
}

void compaction_receive(struct topics *topics, const struct mail *mail)
{
	(void)topics, (void)mail;
	UNREACHABLE();
}

uint64_t compaction_horizon(const struct partition *partition)
{
	(void)partition;
	return 0;
}

int compaction_peek(struct partition *partition, struct compaction_place *place, uint64_t from,
		    struct compacted_entry *found)
{
	(void)partition, (void)place, (void)from, (void)found;
	return -ENOENT;
}

struct entry_position compaction_last_id(const struct partition *partition)
{
	return (struct entry_position){ partition->ledger_id, -1, -1 };
}

uint64_t compaction_needs_from(const struct partition *partition)
{
	(void)partition;
	return UINT64_MAX;
}

const struct partition_part compaction_part = { 0 };
