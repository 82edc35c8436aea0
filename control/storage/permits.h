/*
 * Trims the ledgers that no shard has open, by the last permit that each was given. inventory.h
 * says how calls behave.
 */
#pragma once

#include "control/storage/ledger.h"

/* After recovery: every permit in the catalogue becomes due. */
int permits_load(struct inventory *inventory, struct failure *failure);

/* Acts on some of those that are due. The batch is empty. Commits. */
void permits_use_due(struct inventory *inventory);

/* For a ledger that is being opened, whose owner decides from now on what it keeps. */
int permit_use_and_revoke(struct inventory *inventory, struct ledger *ledger,
			  const struct log *state, struct failure *failure);
