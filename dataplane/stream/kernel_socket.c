#include "dataplane/stream/kernel_socket.h"

#include <arpa/inet.h>
#include <errno.h>
#include <linux/sockios.h>
#include <netinet/tcp.h>
#include <stdio.h>
#include <sys/ioctl.h>
#include <unistd.h>

#include "dataplane/stream/kernel.h"

/* The kernel caps it at net.core.somaxconn. */
#define LISTEN_BACKLOG 65535

/*
 * What a socket takes beyond the bytes in flight. Left alone, each one whose peer stops reading
 * fills several megabytes of kernel memory, which no budget of ours sees.
 */
#define UNSENT_BYTES (256 * KIB)

static socklen_t address_len(const union socket_address *address)
{
	return address->any.sa_family == AF_INET ? sizeof(address->v4) : sizeof(address->v6);
}

static union socket_address with_port(union socket_address address, uint16_t port)
{
	if (address.any.sa_family == AF_INET)
		address.v4.sin_port = htons(port);
	else
		address.v6.sin6_port = htons(port);
	return address;
}

int socket_address_parse(const char *text, union socket_address *address, struct failure *failure)
{
	memset(address, 0, sizeof(*address));
	if (inet_pton(AF_INET, text, &address->v4.sin_addr) == 1)
		address->any.sa_family = AF_INET;
	else if (inet_pton(AF_INET6, text, &address->v6.sin6_addr) == 1)
		address->any.sa_family = AF_INET6;
	else
		return failure_set(failure, -EINVAL, "'%s' is not an IPv4 or IPv6 address", text);
	return 0;
}

int socket_address_copy(union socket_address *to, const struct sockaddr *from)
{
	if (from->sa_family != AF_INET && from->sa_family != AF_INET6)
		return -EAFNOSUPPORT;
	to->any.sa_family = from->sa_family;
	memcpy(to, from, address_len(to));
	return 0;
}

void socket_address_describe(const union socket_address *address, char text[STREAM_ADDRESS_MAX])
{
	char host[INET6_ADDRSTRLEN];

	if (address->any.sa_family == AF_INET) {
		inet_ntop(AF_INET, &address->v4.sin_addr, host, sizeof(host));
		snprintf(text, STREAM_ADDRESS_MAX, "%s:%u", host, ntohs(address->v4.sin_port));
	} else {
		inet_ntop(AF_INET6, &address->v6.sin6_addr, host, sizeof(host));
		snprintf(text, STREAM_ADDRESS_MAX, "[%s]:%u", host, ntohs(address->v6.sin6_port));
	}
}

static int set_option(int fd, int level, int name, int value)
{
	return setsockopt(fd, level, name, &value, sizeof(value));
}

static int close_with_errno(int fd)
{
	int err = -errno;

	close(fd);
	return err;
}

/* Accepted sockets inherit these options from their listener. */
static int open_socket(const union socket_address *address)
{
	int fd = socket(address->any.sa_family, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
	if (fd < 0)
		return -errno;
	if (set_option(fd, IPPROTO_TCP, TCP_NODELAY, 1))
		return close_with_errno(fd);
	/* Some sandboxes lack it, and it only saves memory. */
	set_option(fd, IPPROTO_TCP, TCP_NOTSENT_LOWAT, UNSENT_BYTES);
	return fd;
}

/* SO_REUSEADDR passes over a dead process's connections, but never over a listener. */
static int open_bound(const union socket_address *address, bool shares_port)
{
	int fd = open_socket(address);
	if (fd < 0)
		return fd;

	if (set_option(fd, SOL_SOCKET, SO_REUSEADDR, 1) ||
	    set_option(fd, SOL_SOCKET, SO_REUSEPORT, shares_port) ||
	    (address->any.sa_family == AF_INET6 && set_option(fd, IPPROTO_IPV6, IPV6_V6ONLY, 0)) ||
	    bind(fd, &address->any, address_len(address)))
		return close_with_errno(fd);
	return fd;
}

static int cannot_listen(const union socket_address *address, int err, struct failure *failure)
{
	char text[STREAM_ADDRESS_MAX];

	socket_address_describe(address, text);
	return failure_set(failure, err, "cannot listen on %s: %s", text, strerror(-err));
}

int socket_listen(const union socket_address *host, uint16_t port, struct failure *failure)
{
	union socket_address address = with_port(*host, port);
	int fd = open_bound(&address, true);

	if (fd >= 0 && listen(fd, LISTEN_BACKLOG))
		fd = close_with_errno(fd);
	return fd < 0 ? cannot_listen(&address, fd, failure) : fd;
}

int kernel_check_port_is_free(const char *bind_address, uint16_t port, struct failure *failure)
{
	union socket_address address;
	int err = socket_address_parse(bind_address, &address, failure);
	if (err)
		return err;

	address = with_port(address, port);

	int fd = open_bound(&address, false);
	if (fd < 0)
		return cannot_listen(&address, fd, failure);
	close(fd);
	return 0;
}

int socket_connect(const union socket_address *peer)
{
	int fd = open_socket(peer);

	if (fd >= 0 && connect(fd, &peer->any, address_len(peer)) && errno != EINPROGRESS)
		return close_with_errno(fd);
	return fd;
}

int socket_take_error(int fd)
{
	int error = 0;
	socklen_t len = sizeof(error);

	return getsockopt(fd, SOL_SOCKET, SO_ERROR, &error, &len) ? -errno : -error;
}

bool socket_has_delivered(int fd)
{
	int unacknowledged = 0;

	return ioctl(fd, SIOCOUTQ, &unacknowledged) == 0 && unacknowledged == 0;
}

void socket_reset_on_close(int fd)
{
	struct linger at_once = { .l_onoff = 1, .l_linger = 0 };

	setsockopt(fd, SOL_SOCKET, SO_LINGER, &at_once, sizeof(at_once));
}
