#include "tests/unit/testing.h"

#include "dataplane/base/id_queue.h"
#include "dataplane/base/random.h"

#define IDS 2000

static void ids_leave_by_rank_and_then_by_id_even_after_a_drop(void **state)
{
	uint64_t random = test_seed(), ranks[IDS], lowest_dropped = UINT64_MAX;
	struct id_queue queue = { 0 };
	const uint64_t cut = 30;

	(void)state;
	for (uint64_t id = IDS; id--;) {
		ranks[id] = random_below(&random, 50);
		lowest_dropped = ranks[id] >= cut ? id : lowest_dropped;
		id_queue_push(&queue, ranks[id], id);
	}
	assert_int_equal(id_queue_drop_from(&queue, cut), lowest_dropped);
	for (uint64_t rank = 0; rank < cut; rank++) {
		for (uint64_t id = 0; id < IDS; id++) {
			if (ranks[id] != rank)
				continue;
			assert_int_equal(queue.items->id, id);
			id_queue_pop(&queue);
		}
	}
	assert_int_equal(queue.count, 0);
	id_queue_clear(&queue);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(ids_leave_by_rank_and_then_by_id_even_after_a_drop),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
