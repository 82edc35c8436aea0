/* What the commands share, and those that commands.c lists but does not hold. */
#pragma once

#include "control/ctl/printing.h"
#include "control/ctl/session.h"

#define ADMIN "/admin/v2/"

static inline const char *option(const struct session *session, enum option_id id)
{
	return session->invocation->options[id];
}

static inline const char *operand(const struct session *session)
{
	return session->invocation->operand;
}

/* Takes `result`, and prints it if there is one. Returns `status`. */
enum status show(struct session *session, enum status status, json_t *result, printer_fn *print);

/* schema_commands.c */
command_fn show_schema, upload_schema, test_schema, delete_schema;
