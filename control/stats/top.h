/* The busiest and the most backlogged of the loaded partitions. */
#pragma once

#include "control/api/routes.h"

route_fn route_top_topics;
