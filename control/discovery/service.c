/* Joins the relay, topic listings and watchers to the control plane. */
#include <stdlib.h>

#include "control/control_plane.h"
#include "control/discovery/watchers.h"
#include "dataplane/base/heap.h"

struct discovery {
	struct listing_config listing;
	struct watchers *watchers;
};

static void note_change(void *watchers, const struct topic_event *event)
{
	watchers_note_change(watchers, event->name);
}

static int open_discovery(struct control_plane *plane, struct failure *failure)
{
	const struct control_plane_config *config = &plane->config;
	struct discovery *discovery = HEAP_NEW(struct discovery);

	(void)failure;
	plane->discovery = discovery;
	plane->relay = relay_create(config->loop);
	discovery->listing = (struct listing_config){ config->loop, plane->relay, config->store,
						      config->settings };
	discovery->watchers = watchers_create(&discovery->listing);
	relay_on_command(plane->relay, COMMAND_GET_TOPICS_OF_NAMESPACE, listing_serve,
			 &discovery->listing);
	registry_observe(plane->registry,
			 &(struct topic_observer){ .created = note_change,
						   .grown = note_change,
						   .deleted = note_change,
						   .in_doubt = note_change,
						   .context = discovery->watchers });
	return 0;
}

static bool is_idle(const struct control_plane *plane)
{
	return relay_is_idle(plane->relay) && watchers_are_idle(plane->discovery->watchers);
}

static void close_discovery(struct control_plane *plane)
{
	watchers_destroy(plane->discovery->watchers);
	relay_destroy(plane->relay);
	free(plane->discovery);
}

const struct control_service discovery_service = {
	.open = open_discovery,
	.is_idle = is_idle,
	.close = close_discovery,
};
