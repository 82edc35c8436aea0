#include "control/control_plane.h"

const struct control_service discovery_service = { 0 };
