/* The id of a partition's last message. */
#pragma once

#include "dataplane/topic/errand.h"

void last_id_errand(struct errand *errand);
