/* What the tests of upkeep share. All of it is about TOPIC. */
#pragma once

#include "dataplane/route/upkeep_mail.h"
#include "tests/unit/shard/producing.h"

#define SECOND_MS UINT64_C(1000)
#define MINUTE_MS (60 * SECOND_MS)
#define HOUR_MS (60 * MINUTE_MS)

/* The disk trims, no connection times out, and the clock is well past the shards' start. */
int upkeep_set_up(void **state);
/* Likewise, but connections do time out. */
int upkeep_set_up_with(void **state, void (*configure)(struct shard_config *config));
#define UPKEEP_TEST(name) cmocka_unit_test_setup_teardown(name, upkeep_set_up, rig_tear_down)

/* The last that the control plane got. */
struct upkeep_report upkeep_last_report(void);

uint64_t upkeep_now_ms(const struct rig *rig);

/* Lets time pass, in steps of a second or a 64th of it. */
void upkeep_wait(struct rig *rig, uint64_t span_ms);

/* As the control plane would for a closed partition: waits for its deadline, and visits it. */
enum activity upkeep_visit_when_due(struct rig *rig);
enum activity upkeep_visit_now(struct rig *rig, struct upkeep_visit visit);

void upkeep_publish(struct rig *rig, struct peer *producer, unsigned count, size_t payload_len);

/* Each comes and goes. A new subscription starts at the earliest entry. */
void upkeep_publish_once(struct rig *rig, unsigned count, size_t payload_len);
void upkeep_acknowledge(struct rig *rig, const char *subscription, uint64_t end);

/* NULL if there is none. */
const struct log_cursor *upkeep_find_cursor(const struct rig *rig, const char *subscription);
uint64_t upkeep_first_unacked(const struct rig *rig, const char *subscription);
