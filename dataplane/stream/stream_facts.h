#pragma once

#include "dataplane/net/tcp_facts.h"

/* "[IPv6 address]:port" and a NUL. */
#define STREAM_ADDRESS_MAX 56

struct stream_facts {
	char local_address[STREAM_ADDRESS_MAX], remote_address[STREAM_ADDRESS_MAX];
	struct tcp_facts tcp;
};
