/* maxTopicsPerNamespace, as the registry applies it. */
#include "tests/unit/control/rig.h"

#include <stdio.h>

#define CREATE(count) ((struct topic_request){ .verb = TOPIC_CREATE, .partitions = (count) })

static enum topic_status create(struct rig *rig, const char *topic, uint32_t partitions)
{
	return rig_request(rig, topic, CREATE(partitions)).status;
}

static void racing_creations_fill_the_limit_and_no_more(void **state)
{
	struct rig *rig = *state;
	uint64_t random = test_seed();
	struct reply replies[60];
	unsigned created = 0;
	char name[64];

	/* Some are under way when the limit is set. */
	for (size_t i = 0; i < ARRAY_LEN(replies); i++) {
		rig->settings.max_topics_per_namespace = i < 10 ? 0 : 25;
		snprintf(name, sizeof(name), "%spersistent://public/default/t%zu",
			 i % 2 ? "" : "non-", i);
		rig_submit(rig, name, CREATE(0), &replies[i]);
		for (uint64_t n = random_below(&random, 3); n && !replies[i].known; n--)
			control_loop_step(rig->loop);
	}
	for (size_t i = 0; i < ARRAY_LEN(replies); i++) {
		rig_run_until(rig, &replies[i].known);
		created += replies[i].result.status == TOPIC_OK;
	}
	assert_int_equal(created, 25);
	assert_int_equal(rig_query(rig, MAIL_RESOLVE_TOPIC, "automatic", true).error,
			 SERVER_NOT_ALLOWED);
}

static void the_count_follows_deletions_failures_and_restarts(void **state)
{
	struct rig *rig = *state;
	struct topic_request deletion = { .verb = TOPIC_DELETE, .partitioned = true };
	struct failure failure;

	rig->settings.max_topics_per_namespace = 5;
	assert_int_equal(create(rig, "a", 3), TOPIC_OK);
	rig->writes_fail = true;
	assert_int_equal(create(rig, "b", 2), TOPIC_STORE_FAILED);
	rig->writes_fail = false;
	assert_int_equal(create(rig, "b", 3), TOPIC_NOT_ALLOWED);
	assert_int_equal(create(rig, "b", 2), TOPIC_OK);
	assert_int_equal(rig_request(rig, "a", deletion).status, TOPIC_OK);
	assert_int_equal(create(rig, "c", 0), TOPIC_OK);

	rig->settings.max_topics_per_namespace = 0;
	assert_int_equal(create(rig, "d", 2), TOPIC_OK);
	rig->settings.max_topics_per_namespace = 5;
	assert_int_equal(create(rig, "e", 0), TOPIC_NOT_ALLOWED);
	assert_int_equal(rig_restart(rig, &failure), 0);
	assert_int_equal(create(rig, "e", 0), TOPIC_NOT_ALLOWED);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		RIG_TEST(racing_creations_fill_the_limit_and_no_more),
		RIG_TEST(the_count_follows_deletions_failures_and_restarts),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
