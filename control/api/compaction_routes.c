#include "control/api/routes.h"

const struct route compaction_routes[] = {
	{ 0 },
};
