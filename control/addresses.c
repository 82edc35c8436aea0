#include "control/addresses.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "conf/setting_value.h"

static void format_url(char url[URL_SIZE], const char *scheme, const char *host, unsigned port)
{
	snprintf(url, URL_SIZE, strchr(host, ':') ? "%s://[%.255s]:%u" : "%s://%.255s:%u", scheme,
		 host, port);
}

_Static_assert(SETTING_MAX_LISTENERS <= MAX_ADVERTISED_URLS && LISTENER_URL_SIZE <= URL_SIZE,
	       "whatever the setting allows can be given out");

static bool names_a_transport(const char *name)
{
	return strcmp(name, KERNEL_LISTENER) == 0 || strcmp(name, BYPASS_LISTENER) == 0;
}

static struct advertised_urls advertised_urls_of(const struct settings *settings)
{
	const struct listener_list *list = &settings->advertised_listeners;
	struct advertised_urls all = { .count = list->count };

	if (*settings->internal_listener_name)
		all.internal_name = settings->internal_listener_name;
	for (unsigned i = 0; i < list->count; i++) {
		const struct advertised_listener *listener = &list->listeners[i];
		/* Where ports are translated on the way, we cannot know the shard ports' numbers.
		 */
		bool keeps_ports =
			strtoul(strrchr(listener->url, ':') + 1, NULL, 10) == settings->broker_port;

		all.urls[i] =
			(struct advertised_url){ listener->name, listener->url,
						 keeps_ports ? (uint16_t)settings->shard_port_base
							     : 0 };
		if (!all.internal_name && !names_a_transport(listener->name))
			all.internal_name = listener->name;
	}
	return all;
}

void addresses_derive(const struct settings *settings, struct addresses *addresses)
{
	char bypass_host[16];

	format_url(addresses->kernel_url, "pulsar", settings->advertised_address,
		   settings->broker_port);
	format_url(addresses->web_url, "http", settings->advertised_address, settings->web_port);
	addresses->advertised = advertised_urls_of(settings);
	*addresses->bypass_url = '\0';
	if (*settings->dpdk_device) {
		ipv4_format(settings->dpdk_address.address, bypass_host);
		format_url(addresses->bypass_url, "pulsar", bypass_host, settings->broker_port);
	}
}
