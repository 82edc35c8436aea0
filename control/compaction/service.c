#include "control/control_plane.h"

const struct control_service compaction_service = { 0 };
