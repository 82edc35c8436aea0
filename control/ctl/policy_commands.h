/* get-NAME, set-NAME and remove-NAME for each policy, in the groups for namespaces and topics. */
#pragma once

#include "control/ctl/invocation.h"

/* NULL if there is no such command. Otherwise `command` is it, and points to both names. */
const struct policy_command *policy_command_find(const char *group, const char *name,
						 struct command *command);

bool group_has_policies(const char *group);

/* The NAME and the description of the group's policies in turn; NULL after the last. */
const char *policy_command_at(const char *group, size_t index, const char **help);
