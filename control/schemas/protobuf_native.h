/* PROTOBUF_NATIVE's data: JSON that holds a FileDescriptorSet and names one message in it. */
#pragma once

#include "control/schemas/json_text.h"
#include "dataplane/base/failure.h"

/* That message's full name, for the caller to free. NULL, with the cause, if it is not there. */
char *protobuf_native_root(struct span data, struct failure *failure);
