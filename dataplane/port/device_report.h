/* What a device says of itself and of its traffic. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

struct device_statistic {
	char name[64];
	uint64_t value;
};

struct device_report {
	/* Both last as long as the device. */
	const char *name, *driver;
	char mac[18];
	uint16_t mtu, queue_count;
	bool is_up;
	uint32_t speed_mbps; /* 0: unknown */

	bool has_basic_statistics;
	uint64_t rx_packets, tx_packets, rx_bytes, tx_bytes;
	uint64_t rx_missed, rx_errors, tx_errors, rx_no_buffer;
	/* DPDK's extended statistics, which differ by driver. The caller frees them. */
	struct device_statistic *extended;
	size_t extended_count;
};

struct device;

/* It may block. */
void device_report_read(struct device *device, struct device_report *report);
