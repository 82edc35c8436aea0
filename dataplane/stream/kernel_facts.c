/* Apart from kernel_socket.c, as only the kernel's own header has the whole of tcp_info. */
#include "dataplane/stream/kernel_socket.h"

#include <linux/sockios.h>
#include <linux/tcp.h>
#include <string.h>
#include <sys/ioctl.h>

/* The kernel's, for a threshold that nothing has lowered. */
#define INFINITE_THRESHOLD 0x7fffffff

/* Linux 6.2 put the receive window behind the send window, where older headers end. */
#define SEND_WINDOW_AT offsetof(struct tcp_info, tcpi_snd_wnd)
#define RECEIVE_WINDOW_AT (SEND_WINDOW_AT + sizeof(uint32_t))

union long_tcp_info {
	struct tcp_info info;
	uint8_t bytes[RECEIVE_WINDOW_AT + sizeof(uint32_t)];
};

static uint64_t late_field(const union long_tcp_info *answer, socklen_t len, size_t offset)
{
	uint32_t value;

	if (len < offset + sizeof(value))
		return TCP_FACT_UNKNOWN;
	memcpy(&value, answer->bytes + offset, sizeof(value));
	return value;
}

static uint64_t queue_bytes(int fd, unsigned long request)
{
	int bytes = 0;

	return ioctl(fd, request, &bytes) == 0 && bytes > 0 ? (uint64_t)bytes : 0;
}

static const char *state_name(uint8_t state)
{
	static const char *const names[] = {
		"UNKNOWN",    "ESTABLISHED", "SYN-SENT",  "SYN-RECEIVED",
		"FIN-WAIT-1", "FIN-WAIT-2",  "TIME-WAIT", "CLOSED",
		"CLOSE-WAIT", "LAST-ACK",    "LISTEN",    "CLOSING",
	};

	return names[state < ARRAY_LEN(names) ? state : 0];
}

void socket_inspect(int fd, struct stream_facts *facts)
{
	union socket_address local = { 0 };
	union long_tcp_info answer;
	const struct tcp_info *info = &answer.info;
	socklen_t len = sizeof(answer);
	uint64_t unacked = queue_bytes(fd, SIOCOUTQ), unsent = queue_bytes(fd, SIOCOUTQNSD);

	memset(&answer, 0, sizeof(answer));
	if (getsockopt(fd, IPPROTO_TCP, TCP_INFO, &answer, &len) != 0)
		len = 0;
	facts->tcp = (struct tcp_facts){
		.state = state_name(info->tcpi_state),
		.rtt_us = info->tcpi_rtt,
		.rtt_variance_us = info->tcpi_rttvar,
		.rto_us = info->tcpi_rto,
		.mss = info->tcpi_snd_mss,
		.congestion_window = (uint64_t)info->tcpi_snd_cwnd * info->tcpi_snd_mss,
		.slow_start_threshold =
			info->tcpi_snd_ssthresh < INFINITE_THRESHOLD
				? (uint64_t)info->tcpi_snd_ssthresh * info->tcpi_snd_mss
				: TCP_FACT_UNKNOWN,
		.send_window = late_field(&answer, len, SEND_WINDOW_AT),
		.receive_window = late_field(&answer, len, RECEIVE_WINDOW_AT),
		.receive_queue = queue_bytes(fd, SIOCINQ),
		.send_queue = unacked,
		.in_flight = unacked - MIN(unsent, unacked),
		.retransmits = info->tcpi_total_retrans,
	};

	len = sizeof(local);
	*facts->local_address = '\0';
	if (getsockname(fd, &local.any, &len) == 0)
		socket_address_describe(&local, facts->local_address);
}
