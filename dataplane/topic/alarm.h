/* Calls back at a time, from the shard's loop and never from within another call. */
#pragma once

#include "dataplane/base/timer.h"

struct alarm;
struct topics;

/* The alarm has stopped. It may be set again, or freed. */
typedef void alarm_fn(struct alarm *alarm);

/* Lives inside what it times. All zeros is stopped. */
struct alarm {
	struct timer timer;
	alarm_fn *ring;
	uint64_t set_in_round;
};

struct alarms {
	struct timer_heap heap;
	uint64_t round;
};

/* Starts it or moves it. A deadline that has passed means the next step, so long work can yield. */
void alarm_set(struct topics *topics, struct alarm *alarm, uint64_t deadline_us, alarm_fn *ring);

/* Harmless on a stopped one. */
void alarm_stop(struct topics *topics, struct alarm *alarm);

static inline bool alarm_is_set(const struct alarm *alarm)
{
	return timer_is_running(&alarm->timer);
}

/* Rings a bounded number. Returns whether any was due. */
bool alarms_run(struct topics *topics);
