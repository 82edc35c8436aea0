#include "control/api/routes.h"

const struct route termination_routes[] = {
	{ 0 },
};
