/* Socket addresses and options, for the kernel transport. */
#pragma once

#include <netinet/in.h>

#include "dataplane/stream/stream.h"

union socket_address {
	struct sockaddr any;
	struct sockaddr_in v4;
	struct sockaddr_in6 v6;
};

/* A numeric IPv4 or IPv6 address. Returns 0, or -EINVAL with the cause in `failure`. */
int socket_address_parse(const char *text, union socket_address *address, struct failure *failure);

/* Returns 0 or -EAFNOSUPPORT. */
int socket_address_copy(union socket_address *to, const struct sockaddr *from);

void socket_address_describe(const union socket_address *address, char text[STREAM_ADDRESS_MAX]);

/* Both return a non-blocking descriptor with TCP_NODELAY, or -errno. */
int socket_listen(const union socket_address *host, uint16_t port, struct failure *failure);
int socket_connect(const union socket_address *peer);

/* Takes the socket's pending error, as -errno or 0. */
int socket_take_error(int fd);

/* Whether the peer has acknowledged all that was sent, an end included. */
bool socket_has_delivered(int fd);

void socket_reset_on_close(int fd);

/* All but the remote address, and the queues only as far as the kernel holds them. */
void socket_inspect(int fd, struct stream_facts *facts);
