#include "control/api/routes.h"

const struct route schema_routes[] = {
	{ 0 },
};
