/* The URLs that the broker gives out. */
#pragma once

#include "conf/settings.h"
#include "dataplane/client/client_config.h"

struct addresses {
	char kernel_url[URL_SIZE];
	char bypass_url[URL_SIZE]; /* Empty without a DPDK device. */
	char web_url[URL_SIZE];
	struct advertised_urls advertised; /* It points into the settings. */
};

void addresses_derive(const struct settings *settings, struct addresses *addresses);
