#include "dataplane/base/logging.h"

#include <inttypes.h>
#include <poll.h>
#include <pthread.h>
#include <stdarg.h>
#include <stdio.h>

#include "dataplane/base/clock.h"
#include "dataplane/base/doorbell.h"
#include "dataplane/base/ring.h"
#include "dataplane/base/utc.h"

struct line {
	uint64_t wall_ms;
	const char *level;
	char text[752];
};

static struct {
	struct rte_ring *_Atomic queue;
	struct doorbell doorbell;
	pthread_t writer;
	atomic_bool stopping;
	atomic_uint_fast64_t dropped;
} logger;

static void write_line(struct line *line)
{
	char stamp[UTC_TEXT_SIZE];

	for (char *at = line->text; *at; at++)
		if ((unsigned char)*at < ' ' || *at == 0x7f)
			*at = '?';
	utc_format(stamp, line->wall_ms);
	fprintf(stderr, "%s %s %s\n", stamp, line->level, line->text);
}

static void write_queued(struct rte_ring *queue)
{
	struct line line;

	while (rte_ring_sc_dequeue_elem(queue, &line, sizeof(line)) == 0)
		write_line(&line);

	uint64_t dropped = atomic_exchange(&logger.dropped, 0);
	if (dropped) {
		line = (struct line){ .wall_ms = clock_wall_ms(), .level = "WARN" };
		snprintf(line.text, sizeof(line.text), "%" PRIu64 " log lines dropped", dropped);
		write_line(&line);
	}
}

static void *run_writer(void *queue)
{
	struct pollfd wait = { .fd = logger.doorbell.fd, .events = POLLIN };

	for (;;) {
		doorbell_arm(&logger.doorbell);

		bool stopping = atomic_load(&logger.stopping);
		write_queued(queue);
		if (stopping)
			return NULL;
		poll(&wait, 1, -1);
		doorbell_clear(&logger.doorbell);
	}
}

int logging_start(void)
{
	int err = doorbell_init(&logger.doorbell);
	if (err)
		return err;

	struct rte_ring *queue = ring_create(LOGGING_QUEUE_LINES, sizeof(struct line), 0);
	atomic_store(&logger.stopping, false);
	err = pthread_create(&logger.writer, NULL, run_writer, queue);
	if (err) {
		free(queue);
		doorbell_destroy(&logger.doorbell);
		return -err;
	}
	pthread_setname_np(logger.writer, "logger");
	atomic_store(&logger.queue, queue);
	return 0;
}

void logging_stop(void)
{
	struct rte_ring *queue = atomic_exchange(&logger.queue, NULL);

	if (!queue)
		return;
	atomic_store(&logger.stopping, true);
	doorbell_ring(&logger.doorbell);
	pthread_join(logger.writer, NULL);
	doorbell_destroy(&logger.doorbell);
	free(queue);
}

void logging_line(const char *level, const char *format, ...)
{
	struct rte_ring *queue = atomic_load(&logger.queue);
	struct line line = { .wall_ms = clock_wall_ms(), .level = level };
	va_list arguments;

	va_start(arguments, format);
	vsnprintf(line.text, sizeof(line.text), format, arguments);
	va_end(arguments);

	if (!queue) {
		write_line(&line);
		return;
	}
	if (rte_ring_mp_enqueue_elem(queue, &line, sizeof(line)) != 0)
		atomic_fetch_add(&logger.dropped, 1);
	doorbell_ring(&logger.doorbell);
}
