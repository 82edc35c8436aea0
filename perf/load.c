#include "perf/load.h"

#include <inttypes.h>
#include <stdarg.h>
#include <stdlib.h>
#include <string.h>

#include "dataplane/base/clock.h"
#include "dataplane/base/heap.h"

struct load *load_create(const struct options *options, uint32_t run, uint64_t wall_offset_ns)
{
	struct load *load = HEAP_NEW(struct load);

	load->options = options;
	load->phase_end_ns = TIME_NEVER;
	load->progress = UINT64_MAX; /* So that the first turn starts the stall clock. */
	load->senders = (struct senders){ .options = options,
					  .run = run,
					  .wall_offset_ns = wall_offset_ns };
	load->checker = (struct checker){ .consumer_count = options->consumer_count,
					  .joins_midstream = options->joins_midstream };
	meter_init(&load->receipt_latency);
	meter_init(&load->delivery_latency);
	return load;
}

void load_destroy(struct load *load)
{
	meter_destroy(&load->receipt_latency);
	meter_destroy(&load->delivery_latency);
	checker_destroy(&load->checker);
	key_checker_destroy(&load->key_checker);
	senders_destroy(&load->senders);
	free(load);
}

void load_fail(struct load *load, const char *format, ...)
{
	va_list arguments;

	if (load_is_over(load))
		return;
	if (load->phase == LOAD_MEASURING)
		load->window_end = load->tally;
	load->phase = LOAD_FAILED;

	va_start(arguments, format);
	vsnprintf(load->failure.text, sizeof(load->failure.text), format, arguments);
	va_end(arguments);

	/* It may quote the broker, and must still be one line that JSON can carry. */
	bool is_text = name_is_text(load->failure.text, strlen(load->failure.text));
	for (unsigned char *at = (unsigned char *)load->failure.text; !is_text && *at; at++)
		if (*at < ' ' || *at > '~')
			*at = '?';
}

bool load_has_failed(const struct load *load)
{
	return load->phase == LOAD_FAILED;
}

void load_topic_found(struct load *load, uint32_t partition_count, uint32_t first_number)
{
	const struct options *options = load->options;
	uint64_t clients = options->producer_count;

	if (options->subscription_type != SUBSCRIPTION_EXCLUSIVE)
		clients = MAX(clients, options->consumer_count);
	if ((uint64_t)first_number + partition_count > LOAD_MAX_PARTITIONS) {
		load_fail(load, "the topic has over %d partitions", LOAD_MAX_PARTITIONS);
	} else if (clients * partition_count > LOAD_MAX_HANDLES) {
		load_fail(load,
			  "%" PRIu64
			  " producers or consumers on each of %u partitions make over %d",
			  clients, partition_count, LOAD_MAX_HANDLES);
	} else {
		load->senders.driver = load->driver;
		load->senders.partition_count = partition_count;
		load->senders.first_partition_number = first_number;
		senders_init(&load->senders);
	}
}

void load_ready(struct load *load)
{
	if (load->phase == LOAD_OPENING)
		load->phase = LOAD_WAITING;
}

void load_closed(struct load *load)
{
	if (load->phase == LOAD_CLOSING)
		load->phase = LOAD_PASSED;
}

void load_receipted(struct load *load, uint32_t producer, uint32_t partition, uint32_t count)
{
	if (senders_receipted(&load->senders, producer, partition, count, &load->receipt_latency))
		load->tally.receipted += count;
	else
		load_fail(load, "producer %u got a receipt for a message that it never sent",
			  producer);
}

/*
 * A run that only consumes may stop with more to come. It still takes what fills a gap, since that
 * may be on its way to another of its consumers.
 */
static bool has_had_enough(const struct load *load)
{
	uint64_t limit = load->options->message_count;

	return !load->options->produces &&
	       (load->phase >= LOAD_DRAINING || (limit && load->tally.delivered >= limit));
}

static void count_delivery(struct load *load, const struct incoming *message)
{
	load->tally.delivered++;
	load->tally.delivered_bytes += message->len;
}

static void take_unstamped(struct load *load, const struct incoming *message)
{
	if (load->options->produces)
		load->ignored++; /* If it was one of ours, that one will be missed. */
	else if (load->options->accepts_any_payload)
		count_delivery(load, message);
	else
		load_fail(load,
			  "corrupt: a message on partition %u is damaged, compressed, or not from "
			  "blitzar-perf (see --any-payload)",
			  load->senders.first_partition_number + message->partition);
}

static int check_order(struct load *load, const struct incoming *message, const struct stamp *stamp,
		       struct failure *failure)
{
	bool is_by_key = load->options->subscription_type == SUBSCRIPTION_KEY_SHARED;
	/* A non-persistent topic has no places, and holds nothing back for a key to overtake. */
	int err = is_by_key && load->options->topic.persistent
			  ? checker_add_placed(&load->checker, message->place, stamp, failure)
			  : checker_add(&load->checker, message->consumer, stamp, failure);

	if (!err && is_by_key && message->key && !message->continues_batch)
		return key_checker_add(&load->key_checker, message, failure);
	return err;
}

static void take_intact(struct load *load, const struct incoming *message,
			const struct stamp *stamp)
{
	uint32_t number = load->senders.first_partition_number + message->partition;
	struct failure failure;

	if (UNLIKELY(stamp->partition != number)) {
		load_fail(load, "misrouted: " STAMP_FORMAT " came from partition %u",
			  STAMP_ARGUMENTS(stamp), number);
	} else if (check_order(load, message, stamp, &failure)) {
		load_fail(load, "%s", failure.text);
	} else if (load->options->produces &&
		   !senders_delivered(&load->senders, stamp, message->partition)) {
		load_fail(load, "corrupt: " STAMP_FORMAT " was never sent", STAMP_ARGUMENTS(stamp));
	} else {
		count_delivery(load, message);
		meter_note(&load->delivery_latency, stamp->sent_ns);
	}
}

bool load_delivered(struct load *load, const struct incoming *message)
{
	struct stamp stamp;
	enum payload_status status = payload_read(&stamp, message->payload, message->len);

	if (UNLIKELY(has_had_enough(load)) && !message->continues_batch &&
	    (status == PAYLOAD_UNSTAMPED || !checker_has_reached(&load->checker, &stamp)))
		return false;

	if (UNLIKELY(status == PAYLOAD_UNSTAMPED))
		take_unstamped(load, message);
	else if (UNLIKELY(status == PAYLOAD_DAMAGED))
		load_fail(load, "corrupt: " STAMP_FORMAT " is not as it was sent (%u bytes of %u)",
			  STAMP_ARGUMENTS(&stamp), message->len, stamp.len);
	else if (load->options->produces && stamp.run != load->senders.run)
		load->ignored++;
	else
		take_intact(load, message, &stamp);
	return !load_is_over(load);
}

static bool has_reached_count(const struct load *load)
{
	const struct options *options = load->options;

	if (!options->produces)
		return has_had_enough(load);
	return options->message_count && load->tally.sent == options->message_count &&
	       !load->senders.in_flight;
}

static void start_measuring(struct load *load, struct tally start)
{
	uint64_t duration_ns = load->options->duration_ns;

	load->window_start = start;
	load->phase = LOAD_MEASURING;
	load->phase_end_ns = duration_ns ? start.at_ns + duration_ns : TIME_NEVER;
}

static void start(struct load *load, uint64_t start_ns)
{
	load->senders.start_ns = start_ns;
	load->phase = LOAD_WARMING;
	load->phase_end_ns = start_ns + load->options->warmup_ns;
	if (!load->options->warmup_ns)
		start_measuring(
			load, (struct tally){ .at_ns = start_ns, .busy_ns = load->tally.busy_ns });
}

/* Several phases may pass in one turn. */
static void advance_phase(struct load *load, uint64_t previous_turn_ns, uint64_t now_ns)
{
	if (load->phase == LOAD_WAITING && load->options->produces)
		start(load, now_ns);
	else if (load->phase == LOAD_WAITING && load->tally.delivered)
		start(load, previous_turn_ns);

	if (load->phase == LOAD_WARMING && has_reached_count(load)) {
		load_fail(load,
			  "--num-messages ran out during --warmup-time, so nothing was measured");
	} else if (load->phase == LOAD_WARMING && now_ns >= load->phase_end_ns) {
		meter_restart(&load->receipt_latency);
		meter_restart(&load->delivery_latency);
		start_measuring(load, load->tally);
	}
	if (load->phase == LOAD_MEASURING &&
	    (now_ns >= load->phase_end_ns || has_reached_count(load))) {
		load->window_end = load->tally;
		load->phase = LOAD_DRAINING;
		load->phase_end_ns = TIME_NEVER;
	}
	if (load->phase == LOAD_DRAINING && !load->senders.in_flight && !load->checker.missing) {
		load->phase = LOAD_CLOSING;
		load->driver->ops->close(load->driver);
	}
}

static bool is_running(const struct load *load)
{
	return load->phase == LOAD_WARMING || load->phase == LOAD_MEASURING;
}

/* A slow rate is not a stall, and nor is a topic that runs dry when no count was promised. */
static bool awaits_broker(const struct load *load)
{
	if (!is_running(load))
		return true;
	return load->options->produces ? load->senders.in_flight : load->options->message_count;
}

static void fail_as_stalled(struct load *load)
{
	const struct tally *tally = &load->tally;
	double seconds = (double)load->options->stall_ns / (double)SECOND_NS;
	struct stamp missing;

	if (load->phase == LOAD_OPENING || load->phase == LOAD_CLOSING)
		load_fail(load, "stalled for %g s while %s", seconds, load->driver->activity);
	else if (checker_find_missing(&load->checker, &missing))
		load_fail(load,
			  "lost: %" PRIu64
			  " never arrived though later ones did, such as " STAMP_FORMAT,
			  load->checker.missing, STAMP_ARGUMENTS(&missing));
	else if (!load->options->produces)
		load_fail(load,
			  "stalled for %g s after %" PRIu64
			  " messages: the rest are lost or were never sent",
			  seconds, tally->delivered);
	else if (tally->receipted < tally->sent)
		load_fail(load,
			  "stalled for %g s: %" PRIu64 " of %" PRIu64 " messages have no receipt",
			  seconds, tally->sent - tally->receipted, tally->sent);
	else
		load_fail(load,
			  "lost: %" PRIu64 " of %" PRIu64
			  " receipted messages had not arrived after %g s",
			  tally->sent - tally->delivered, tally->sent, seconds);
}

static void watch_progress(struct load *load, uint64_t now_ns)
{
	uint64_t progress =
		load->tally.receipted + load->tally.delivered + load->driver->steps + load->phase;

	if (progress != load->progress || !awaits_broker(load)) {
		load->progress = progress;
		load->progress_ns = now_ns;
	} else if (now_ns - load->progress_ns >= load->options->stall_ns) {
		fail_as_stalled(load);
	}
}

bool load_turn(struct load *load, uint64_t now_ns)
{
	uint64_t previous_turn_ns = load->tally.at_ns;

	load->tally.at_ns = now_ns;
	meter_settle(&load->receipt_latency, now_ns);
	meter_settle(&load->delivery_latency, now_ns + load->senders.wall_offset_ns);
	advance_phase(load, previous_turn_ns, now_ns);
	watch_progress(load, now_ns);
	if (load_is_over(load))
		return false;

	bool sent = is_running(load) && senders_send(&load->senders, now_ns);
	load->tally.sent = load->senders.sent;
	load->driver->ops->flush(load->driver, now_ns);
	return sent;
}

uint64_t load_deadline_ns(const struct load *load)
{
	uint64_t deadline_ns = MIN(load->phase_end_ns, load->driver->deadline_ns);

	if (load->phase == LOAD_WAITING && load->options->produces)
		return 0;
	if (is_running(load))
		deadline_ns = MIN(deadline_ns, senders_deadline_ns(&load->senders));
	return MIN(deadline_ns, load->progress_ns + load->options->stall_ns);
}
