#include "control/upkeep/agenda.h"

#include <stdlib.h>

#include "control/upkeep/loop_timer.h"
#include "dataplane/base/clock.h"
#include "dataplane/base/heap.h"
#include "dataplane/base/logging.h"

/* Timers run on the monotonic clock, so they miss a step of the wall clock for this long. */
#define LONGEST_SLEEP_MS 60000

/*
 * Rows are read in order, each once: first what earlier runs left open, and then what is due. A row
 * stays until its chore has ended, so a crash repeats the chore.
 */
struct agenda {
	struct agenda_config config;
	struct deadlines *deadlines;
	struct name_map chores;
	struct event *timer;
	bool is_running, has_lost_deadlines;

	bool reads_leftovers;
	char last_key[DEADLINE_KEY_SIZE];
	size_t rows_asked;      /* 0 unless a listing is under way. */
	uint64_t next_row_ms;   /* No row after `last_key` is due earlier. */
	uint64_t unseen_row_ms; /* The earliest that has appeared since the last listing began. */
};

struct chore *agenda_find_chore(const struct agenda *agenda, const char *subject)
{
	struct name_node *node = name_map_find(&agenda->chores, subject, strlen(subject));

	return node ? CONTAINER_OF(node, struct chore, by_subject) : NULL;
}

static void plan(struct agenda *agenda)
{
	uint64_t due_ms = MIN(agenda->next_row_ms, agenda->unseen_row_ms), now_ms = clock_wall_ms();

	if (!agenda->is_running || agenda->rows_asked || due_ms == DUE_NEVER ||
	    agenda->chores.count > MAX_RUNNING_CHORES / 2)
		evtimer_del(agenda->timer);
	else
		loop_timer_start(agenda->timer,
				 due_ms > now_ms ? MIN(due_ms - now_ms, LONGEST_SLEEP_MS) : 0);
}

static void start_chore(struct agenda *agenda, const char *subject, uint64_t due_ms)
{
	struct chore *chore = agenda_find_chore(agenda, subject);
	size_t size = strlen(subject) + 1;

	if (chore) {
		chore->passed_over_ms = MIN(chore->passed_over_ms, due_ms);
		return;
	}
	if (deadlines_is_changing(agenda->deadlines, subject))
		return;
	chore = heap_zeroed(1, sizeof(*chore) + size);
	chore->agenda = agenda;
	chore->passed_over_ms = DUE_NEVER;
	name_map_add(&agenda->chores, &chore->by_subject, memcpy(chore->subject, subject, size));
	agenda->config.start(agenda->config.context, chore);
}

void chore_finish(struct chore *chore, uint64_t due_ms)
{
	struct agenda *agenda = chore->agenda;

	name_map_remove(&agenda->chores, &chore->by_subject);
	if (chore->is_superseded)
		agenda->unseen_row_ms = MIN(agenda->unseen_row_ms, chore->passed_over_ms);
	else
		agenda_set(agenda, chore->subject, due_ms);
	free(chore);
	plan(agenda);
}

void chore_retry(struct chore *chore)
{
	chore_finish(chore, chore->agenda->is_running ? clock_wall_ms() + CHORE_RETRY_MS
						      : DUE_AFTER_RESTART);
}

static const char *prefix_being_read(const struct agenda *agenda)
{
	return agenda->reads_leftovers ? OPEN_PREFIX : DUE_PREFIX;
}

/* Returns the time or epoch of the first row that has to wait, or 0 if there may be more now. */
static uint64_t start_chores(struct agenda *agenda, const struct metadata_result *page)
{
	uint64_t limit = agenda->reads_leftovers ? agenda->config.epoch - 1 : clock_wall_ms();

	for (size_t i = 0; i < page->count; i++) {
		const char *key = page->entries[i].key;
		uint64_t number;
		const char *subject = deadline_key_parse(key, prefix_being_read(agenda), &number);

		if (subject && number > limit)
			return number;
		if (subject)
			start_chore(agenda, subject, agenda->reads_leftovers ? 0 : number);
		else
			LOG_WARN("metadata %s is damaged, and ignored", key);
		snprintf(agenda->last_key, sizeof(agenda->last_key), "%s", key);
		/* Cut short, it would come before itself again. */
		if (strlen(key) >= sizeof(agenda->last_key))
			agenda->last_key[sizeof(agenda->last_key) - 2] = '\xff';
	}
	return page->count < agenda->rows_asked ? DUE_NEVER : 0;
}

static void take_rows(void *context, const struct metadata_result *page)
{
	struct agenda *agenda = context;

	if (page->err) {
		LOG_ERROR("cannot read when unloaded topics fall due: %s", page->cause);
		agenda->next_row_ms = clock_wall_ms() + CHORE_RETRY_MS;
	} else if (agenda->is_running) {
		agenda->next_row_ms = start_chores(agenda, page);
		if (agenda->reads_leftovers && agenda->next_row_ms) {
			agenda->reads_leftovers = false;
			agenda->next_row_ms = 0;
			*agenda->last_key = '\0';
		}
	}
	agenda->rows_asked = 0;
	plan(agenda);
}

static void list_rows(evutil_socket_t fd, short events, void *context)
{
	struct agenda *agenda = context;
	struct metadata_store *store = agenda->config.store;
	char unseen_key[DEADLINE_KEY_SIZE];

	(void)fd;
	(void)events;
	deadline_key_start(DUE_PREFIX, agenda->unseen_row_ms, unseen_key);
	if (!agenda->reads_leftovers && strcmp(unseen_key, agenda->last_key) < 0)
		memcpy(agenda->last_key, unseen_key, sizeof(unseen_key));
	agenda->unseen_row_ms = DUE_NEVER;
	agenda->rows_asked = MAX_RUNNING_CHORES - agenda->chores.count;
	store->ops->list(store, prefix_being_read(agenda), agenda->last_key, agenda->rows_asked,
			 take_rows, agenda);
}

static void note_stored(void *context, uint64_t earliest_ms)
{
	struct agenda *agenda = context;

	agenda->unseen_row_ms = MIN(agenda->unseen_row_ms, earliest_ms);
	if (agenda->has_lost_deadlines &&
	    deadlines_unwritten(agenda->deadlines) < MAX_UNWRITTEN_DEADLINES / 2) {
		agenda->has_lost_deadlines = false;
		agenda->config.lost(agenda->config.context);
	}
	plan(agenda);
}

void agenda_set(struct agenda *agenda, const char *subject, uint64_t due_ms)
{
	struct chore *chore = agenda_find_chore(agenda, subject);

	if (chore)
		chore->is_superseded = true;
	if (deadlines_unwritten(agenda->deadlines) < MAX_UNWRITTEN_DEADLINES)
		deadlines_set(agenda->deadlines, subject, due_ms);
	else
		agenda->has_lost_deadlines = true;
}

void agenda_forget(struct agenda *agenda, const char *subject)
{
	if (deadlines_unwritten(agenda->deadlines) < MAX_UNWRITTEN_DEADLINES / 2)
		agenda_set(agenda, subject, DUE_NEVER);
}

void agenda_await(struct agenda *agenda, completion_fn *done, void *context)
{
	deadlines_await(agenda->deadlines, done, context);
}

struct agenda *agenda_create(const struct agenda_config *config)
{
	struct agenda *agenda = HEAP_NEW(struct agenda);

	agenda->config = *config;
	agenda->deadlines = deadlines_create(&(struct deadlines_config){
		config->loop, config->store, config->epoch, note_stored, agenda });
	agenda->timer = loop_timer_create(config->loop, list_rows, agenda);
	agenda->reads_leftovers = true;
	agenda->unseen_row_ms = DUE_NEVER;
	return agenda;
}

void agenda_start(struct agenda *agenda)
{
	agenda->is_running = true;
	plan(agenda);
}

void agenda_stop(struct agenda *agenda)
{
	agenda->is_running = false;
	plan(agenda);
}

bool agenda_is_idle(const struct agenda *agenda)
{
	return !agenda->chores.count && !agenda->rows_asked &&
	       deadlines_are_settled(agenda->deadlines);
}

bool agenda_is_stopping(const struct agenda *agenda)
{
	return !agenda->is_running;
}

void agenda_close(struct agenda *agenda)
{
	deadlines_close(agenda->deadlines);
	name_map_clear(&agenda->chores);
	event_free(agenda->timer);
	free(agenda);
}
