/* After a policy has changed, makes every partition that it may concern due for a visit. */
#pragma once

#include "control/upkeep/upkeep.h"

/* `scope` is a whole topic's full name, "tenant/namespace", or empty for all. */
void sweep_schedule(struct upkeep *upkeep, const char *scope);

/* `scope` lasts as long as the chore. */
void sweep_start(struct upkeep *upkeep, struct chore *chore, const char *scope);

/* Schedules a sweep of all if the settings give another default policy than at the last check. */
void sweep_check_defaults(struct upkeep *upkeep, completion_fn *done, void *context);

/* The same for start-up. It runs the loop. Returns 0, or -errno with the cause in `failure`. */
int sweep_if_defaults_changed(struct upkeep *upkeep, struct failure *failure);
