#include "control/control_plane.h"

const struct control_service upkeep_service = { 0 };
