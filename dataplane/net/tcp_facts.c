#include "dataplane/net/tcp_internal.h"

static uint64_t distance(uint64_t from, uint64_t to)
{
	return to > from ? to - from : 0;
}

void tcp_inspect(const struct tcp_conn *conn, struct tcp_facts *facts)
{
	static const char *const state_names[TCP_STATE_COUNT] = {
		[TCP_STATE_CLOSED] = "CLOSED",
		[TCP_STATE_SYN_SENT] = "SYN-SENT",
		[TCP_STATE_SYN_RECEIVED] = "SYN-RECEIVED",
		[TCP_STATE_ESTABLISHED] = "ESTABLISHED",
		[TCP_STATE_CLOSE_WAIT] = "CLOSE-WAIT",
		[TCP_STATE_FIN_WAIT_1] = "FIN-WAIT-1",
		[TCP_STATE_CLOSING] = "CLOSING",
		[TCP_STATE_LAST_ACK] = "LAST-ACK",
		[TCP_STATE_FIN_WAIT_2] = "FIN-WAIT-2",
		[TCP_STATE_TIME_WAIT] = "TIME-WAIT",
	};
	uint64_t threshold = conn->recovery.slow_start_threshold;

	*facts = (struct tcp_facts){
		.state = state_names[conn->state],
		.rtt_us = conn->round_trip.smoothed_us,
		.rtt_variance_us = conn->round_trip.variance_us,
		.rto_us = tcp_timeout_us(conn, conn->round_trip.backoff),
		.mss = conn->sender.mss,
		.congestion_window = conn->recovery.congestion_window,
		.slow_start_threshold =
			threshold < TCP_MAX_CONGESTION_WINDOW ? threshold : TCP_FACT_UNKNOWN,
		.send_window = distance(conn->sender.unacked, conn->sender.window_end),
		.receive_window = distance(conn->receiver.next, conn->receiver.window_end),
		.receive_queue = distance(conn->receiver.delivered, conn->receiver.next),
		.send_queue = conn->output->len,
		.in_flight = tcp_outstanding(conn),
		.retransmits = conn->round_trip.retransmits,
	};
}
