/* The insides of ownership.h. */
#pragma once

#include "control/bundles/layout.h"
#include "control/bundles/ownership.h"
#include "control/control_plane.h"
#include "dataplane/base/fifo.h"
#include "dataplane/base/name_map.h"

#define BUNDLES_PREFIX "/bundles/"

/* A namespace. */
struct space {
	struct ownership *ownership;
	struct name_node by_name;
	struct cds_list_head in_all;
	bool is_added; /* Otherwise only its record has been seen. */
	struct layout layout;
	struct cds_list_head changes; /* The first is under way. */
	struct fifo held_loads;       /* One for each partition that waits for the move. */
	char name[];
};

struct ownership {
	struct control_plane *plane;
	struct name_map by_name;
	struct cds_list_head spaces;
	uint64_t moves; /* Since the start. */
	size_t change_count;
	bool draining;
};

/* NULL if there is no such namespace. */
struct space *space_find(const struct ownership *ownership, const char *name, size_t len);

/* No change is left. The map has it until the next ownership_publish(). */
void space_free(struct space *space);

/* Its move has ended. */
void space_release_loads(struct space *space);
