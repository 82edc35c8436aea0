/* Schemas as Pulsar's REST routes write them. */
#pragma once

#include "control/schemas/rules.h"

schema_render_fn rest_render_version, rest_render_versions, rest_render_index;

/*
 * Reads {"type", "schema", "properties"}. The caller frees the data and releases the properties.
 * Returns 0, or -EINVAL with the cause in `failure`.
 */
int rest_read_schema(const json_t *body, struct schema *schema, struct failure *failure);
