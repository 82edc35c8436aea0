/*
 * A consumer that has stopped looks like any other until it has been sent more than it takes, and
 * hundreds that stop together would spend the send budget that way. So before it is spent, every
 * connection with consumers is sent a PING, and no more messages until it is heard from. Those that
 * read lose a round trip, and what is left of the budget is theirs.
 */
#pragma once

#include "dataplane/client/model.h"

/* Shards must deliver nothing to this one while a call is under way. */
static inline bool roll_call_is_under_way(const struct roll_call *call)
{
	return call->stage != ROLL_CALL_OVER;
}

/* Starts one if the budget's use asks for it. It only takes note, so mail may be being handled. */
void roll_call_consider(struct clients *clients, size_t used, size_t limit);

/* A step's worth of the call that is under way. Its PINGs take no more than `room` bytes. */
void roll_call_continue(struct clients *clients, size_t room);

/* Something has come from a connection that `owes_answer`. */
void roll_call_note_answer(struct connection *connection);
