/*
 * The settings that were changed through the API, as a JSON object of texts by key. The metadata
 * store has it as "overrides" in the record /configuration.
 */
#pragma once

#include "conf/loader.h"
#include "control/metadata/record.h"

/* Runs the loop. Returns 0, or -errno with the cause in `failure`. */
int overrides_load(struct control_loop *loop, struct metadata_store *store, json_t **overrides,
		   struct failure *failure);

/* Replaces what is stored. One call at a time. */
void overrides_store(struct metadata_store *store, json_t *overrides, completion_fn *done,
		     void *context);

/*
 * Passes over one that this version does not take, such as a later version may have stored. Returns
 * 0, or -EINVAL with the cause in `failure` if the result contradicts itself.
 */
int overrides_apply(json_t *overrides, struct settings *settings, struct failure *failure);

/* Logs each, so that nobody wonders why the file has no effect. */
void overrides_log(json_t *overrides, const struct settings *settings);
