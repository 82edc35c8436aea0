#include "control/control_plane.h"

const struct control_service schema_service = { 0 };
