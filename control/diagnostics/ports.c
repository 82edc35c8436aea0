/* The device's own statistics, which a worker reads, and then the shards' counters for it. */
#include "control/diagnostics/parts.h"

#include <stdlib.h>

#include "dataplane/base/heap.h"

struct port_survey {
	struct call *call;
	struct job reading;
	struct device_report device;
	struct order_round round;
	json_t *drops, *counters;
};

static bool is_of_the_port(const char *counter)
{
	static const char *const layers[] = {
		"port_", "ethernet_", "arp_", "ip_", "icmp_", "tcp_"
	};

	for (size_t i = 0; i < ARRAY_LEN(layers); i++)
		if (strncmp(counter, layers[i], strlen(layers[i])) == 0)
			return true;
	return false;
}

static void add_to(json_t *object, const char *name, uint64_t value)
{
	value += (uint64_t)json_integer_value(json_object_get(object, name));
	json_object_set_new(object, name, json_integer((json_int_t)value));
}

static void add_counter(struct order_round *round, unsigned shard, struct counter_value counter)
{
	struct port_survey *survey = CONTAINER_OF(round, struct port_survey, round);

	(void)shard;
	if (is_of_the_port(counter.name))
		add_to(strstr(counter.name, "_dropped_") ? survey->drops : survey->counters,
		       counter.name, counter.value);
}

static json_t *basic_statistics(const struct device_report *device)
{
	const struct counter_value values[] = {
		{ "rxPackets", device->rx_packets }, { "txPackets", device->tx_packets },
		{ "rxBytes", device->rx_bytes },     { "txBytes", device->tx_bytes },
		{ "rxMissed", device->rx_missed },   { "rxErrors", device->rx_errors },
		{ "txErrors", device->tx_errors },   { "rxNoBuffer", device->rx_no_buffer },
	};
	json_t *object = json_object();

	for (size_t i = 0; device->has_basic_statistics && i < ARRAY_LEN(values); i++)
		add_to(object, values[i].name, values[i].value);
	return object;
}

static json_t *extended_statistics(const struct device_report *device)
{
	json_t *object = json_object();

	/* Some drivers repeat a name that DPDK has already given, for the same thing. */
	for (size_t i = 0; i < device->extended_count; i++)
		json_object_set_new(object, device->extended[i].name,
				    json_integer((json_int_t)device->extended[i].value));
	return object;
}

static json_t *text_of(const char *bytes)
{
	char *text = heap_string(bytes);

	name_force_text(text);

	json_t *string = json_string(text);
	free(text);
	return string;
}

static void reply(struct order_round *round)
{
	struct port_survey *survey = CONTAINER_OF(round, struct port_survey, round);
	const struct device_report *device = &survey->device;
	const char *description = port_describe(survey->call->api->diagnostics->port);
	json_t *port = json_pack(
		"{so ss ss si si sb so so so so so so}", "name", text_of(device->name), "driver",
		device->driver, "mac", device->mac, "mtu", (int)device->mtu, "queues",
		(int)device->queue_count, "up", (int)device->is_up, "speedMbps",
		device->speed_mbps ? json_integer(device->speed_mbps) : json_null(), "description",
		text_of(description), "stats", basic_statistics(device), "xstats",
		extended_statistics(device), "drops", survey->drops, "counters", survey->counters);

	call_reply_json(survey->call, json_pack("{s[o]}", "ports", port));
	free(device->extended);
	free(survey);
}

void ports_read_reports(void *port, struct cds_list_head *jobs)
{
	struct job *job;

	cds_list_for_each_entry (job, jobs, in_queue)
		port_read_report(port, &CONTAINER_OF(job, struct port_survey, reading)->device);
}

static void ask_shards(struct job *job)
{
	struct port_survey *survey = CONTAINER_OF(job, struct port_survey, reading);

	survey->drops = json_object();
	survey->counters = json_object();
	survey->round = (struct order_round){ .type = MAIL_READ_COUNTERS,
					      .counted = add_counter,
					      .done = reply };
	shard_orders_give(survey->call->api->plane->orders, &survey->round);
}

void route_list_ports(struct call *call)
{
	struct diagnostics *diagnostics = call->api->diagnostics;

	if (!diagnostics->port) {
		call_reply_json(call, json_pack("{s[]}", "ports"));
		return;
	}

	struct port_survey *survey = HEAP_NEW(struct port_survey);
	survey->call = call;
	survey->reading.finish = ask_shards;
	worker_submit(diagnostics->port_reader, &survey->reading);
}
