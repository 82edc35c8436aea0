/* Requests for what this broker does not do. Each is refused at once, by name. */
#pragma once

#include "dataplane/client/model.h"
#include "dataplane/wire/frame.h"

/* Takes any command that has no handler. One that is no request at all closes the connection. */
enum frame_result unsupported_refuse(struct connection *connection, const struct frame *frame);
