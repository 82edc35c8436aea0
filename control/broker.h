/* The whole process, from start-up to shutdown, on the control thread. */
#pragma once

#include "conf/loader.h"
#include "dataplane/base/failure.h"

struct broker;

/*
 * Takes everything that the broker needs, without logging or serving. No other thread exists yet,
 * and `settings`, which it may rewrite, and their `sources` outlive the broker. Returns 0, or
 * -errno with the cause in `failure`.
 */
int broker_open(struct settings *settings, const struct settings_sources *sources,
		struct broker **broker, struct failure *failure);

/* Serves until SIGTERM or SIGINT, and returns once the shards have drained and stopped. */
void broker_run(struct broker *broker);

void broker_close(struct broker *broker);
