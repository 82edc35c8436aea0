/* What `ss -ti` shows of a connection, whether its TCP is ours or the kernel's. */
#pragma once

#include <stdint.h>

#define TCP_FACT_UNKNOWN UINT64_MAX

/* Sizes are in bytes. */
struct tcp_facts {
	const char *state; /* As RFC 9293 names it. It lives as long as the process. */
	uint64_t rtt_us, rtt_variance_us, rto_us;
	uint64_t mss;
	uint64_t congestion_window;
	uint64_t slow_start_threshold; /* Unknown until something has lowered it. */
	uint64_t send_window, receive_window;
	uint64_t receive_queue; /* Arrived in order, and not yet taken. */
	uint64_t send_queue;    /* Written, and not yet acknowledged. */
	uint64_t in_flight;     /* The part of that which has been sent. */
	uint64_t retransmits;   /* Segments. */
};
