#include "control/schemas/schema.h"

#include <errno.h>
#include <stdlib.h>

#include "control/schemas/avro.h"
#include "control/schemas/protobuf_native.h"
#include "dataplane/base/bytes.h"
#include "dataplane/base/heap.h"

struct parsed_schema {
	enum schema_type type;
	struct avro avro;
	char *root_message;
	struct parsed_schema *halves[2];
};

static const char *const type_names[SCHEMA_TYPE_COUNT] = {
	"NONE",
	"STRING",
	"JSON",
	"PROTOBUF",
	"AVRO",
	"BOOLEAN",
	"INT8",
	"INT16",
	"INT32",
	"INT64",
	"FLOAT",
	"DOUBLE",
	"DATE",
	"TIME",
	"TIMESTAMP",
	"KEY_VALUE",
	"INSTANT",
	"LOCAL_DATE",
	"LOCAL_TIME",
	"LOCAL_DATE_TIME",
	"PROTOBUF_NATIVE",
	"AUTO_CONSUME",
	"EXTERNAL",
};

static const char *const half_names[] = { "key", "value" };

const char *schema_type_name(enum schema_type type)
{
	return type_names[type];
}

bool schema_type_parse(const char *name, enum schema_type *type)
{
	for (*type = 0; *type < SCHEMA_TYPE_COUNT; ++*type)
		if (strcmp(name, type_names[*type]) == 0)
			return true;
	*type = SCHEMA_NONE;
	return strcmp(name, "BYTES") == 0;
}

bool schema_is_identical(const struct schema *a, const struct schema *b)
{
	return a->type == b->type && span_equal(a->data, b->data);
}

/* Each half follows its length, which the C++ client gives as -1 for an empty one. */
static bool take_half(struct span *rest, struct span *half)
{
	if (rest->len < sizeof(uint32_t))
		return false;

	uint32_t len = load_be32(rest->bytes);
	size_t left = rest->len - sizeof(len);

	*half = (struct span){ rest->bytes + sizeof(len), len == UINT32_MAX ? 0 : len };
	if (half->len > left)
		return false;
	*rest = (struct span){ half->bytes + half->len, left - half->len };
	return true;
}

static const char *property_of_half(const struct schema *pair, size_t half, const char *name)
{
	char key[32];

	snprintf(key, sizeof(key), "%s.schema.%s", half_names[half], name);
	return json_string_value(json_object_get(pair->properties, key));
}

int schema_split(const struct schema *pair, struct schema halves[2], struct failure *failure)
{
	struct span rest = pair->data;

	for (size_t i = 0; i < 2; i++) {
		if (!take_half(&rest, &halves[i].data))
			return failure_set(failure, -EINVAL, "the %s is cut short", half_names[i]);
		if (!schema_type_parse(property_of_half(pair, i, "type") ?: "BYTES",
				       &halves[i].type))
			return failure_set(failure, -EINVAL, "%s.schema.type names no schema type",
					   half_names[i]);
	}
	for (size_t i = 0; i < 2; i++)
		halves[i].properties =
			json_loads(property_of_half(pair, i, "properties") ?: "", 0, NULL);
	return 0;
}

static struct parsed_schema *parse(const struct schema *schema, unsigned depth,
				   struct failure *failure);

static int parse_halves(const struct schema *pair, struct parsed_schema *parsed, unsigned depth,
			struct failure *failure)
{
	struct schema halves[2];
	struct failure cause;

	if (depth == SCHEMA_MAX_NESTING)
		return failure_set(failure, -EINVAL, "KeyValues are nested more than %d deep",
				   SCHEMA_MAX_NESTING);

	int err = schema_split(pair, halves, failure);
	if (err)
		return err;
	for (size_t i = 0; i < 2; i++) {
		if (!err && !(parsed->halves[i] = parse(&halves[i], depth + 1, &cause)))
			err = failure_set(failure, -EINVAL, "in the %s, %s", half_names[i],
					  cause.text);
		json_decref(halves[i].properties);
	}
	return err;
}

static int parse_data(const struct schema *schema, struct parsed_schema *parsed, unsigned depth,
		      struct failure *failure)
{
	switch (schema->type) {
	case SCHEMA_NONE:
	case SCHEMA_EXTERNAL:
		return 0;
	case SCHEMA_AUTO_CONSUME:
		return failure_set(failure, -EINVAL, "that type exists only inside clients");
	case SCHEMA_JSON:
	case SCHEMA_PROTOBUF:
	case SCHEMA_AVRO:
		if (avro_parse(schema->data, &parsed->avro, failure))
			return -EINVAL;
		if (schema->type == SCHEMA_AVRO && parsed->avro.root->kind == AVRO_UNION)
			return failure_set(failure, -EINVAL,
					   "its outermost type cannot be a union");
		return 0;
	case SCHEMA_PROTOBUF_NATIVE:
		parsed->root_message = protobuf_native_root(schema->data, failure);
		return parsed->root_message ? 0 : -EINVAL;
	case SCHEMA_KEY_VALUE:
		return parse_halves(schema, parsed, depth, failure);
	default:
		/* Python's client writes its None into a string schema. */
		if (schema->type == SCHEMA_STRING && span_equal(schema->data, span_of("null")))
			return 0;
		return schema->data.len ? failure_set(failure, -EINVAL, "its data must be empty")
					: 0;
	}
}

static struct parsed_schema *parse(const struct schema *schema, unsigned depth,
				   struct failure *failure)
{
	struct parsed_schema *parsed = HEAP_NEW(struct parsed_schema);
	struct failure cause;

	parsed->type = schema->type;
	if (parse_data(schema, parsed, depth, &cause) == 0)
		return parsed;
	schema_parsed_free(parsed);
	return failure_set(failure, NULL, "the %s schema is invalid: %s", type_names[schema->type],
			   cause.text);
}

struct parsed_schema *schema_parse(const struct schema *schema, struct failure *failure)
{
	return parse(schema, 0, failure);
}

void schema_parsed_free(struct parsed_schema *parsed)
{
	if (!parsed)
		return;
	avro_clear(&parsed->avro);
	free(parsed->root_message);
	schema_parsed_free(parsed->halves[0]);
	schema_parsed_free(parsed->halves[1]);
	free(parsed);
}

bool schema_may_have_equivalents(enum schema_type type)
{
	return type == SCHEMA_JSON || type == SCHEMA_PROTOBUF || type == SCHEMA_AVRO;
}

bool schema_is_equivalent(const struct parsed_schema *a, const struct parsed_schema *b)
{
	return a->type == b->type && schema_may_have_equivalents(a->type) &&
	       avro_equal(&a->avro, &b->avro);
}

static int check_reading(const struct avro *reader, const struct avro *writer, const char *duty,
			 int64_t *steps_left, struct failure *failure)
{
	struct failure cause;
	int err = avro_can_read(reader, writer, steps_left, &cause);

	if (err == -EPROTO)
		failure_describe(failure, "%s: %s", duty, cause.text);
	else if (err)
		*failure = cause;
	return err;
}

int schema_check_duties(const struct parsed_schema *newer, const struct parsed_schema *older,
			unsigned duties, int64_t *steps_left, struct failure *failure)
{
	struct failure cause;
	int err = 0;

	if (newer->type != older->type)
		return failure_set(failure, -EPROTO, "the type cannot change from %s to %s",
				   type_names[older->type], type_names[newer->type]);
	/* Pulsar compares nothing else in a descriptor. */
	if (newer->root_message && strcmp(newer->root_message, older->root_message) != 0)
		return failure_set(failure, -EPROTO,
				   "the root message cannot change from %.150s to %.150s",
				   older->root_message, newer->root_message);
	for (size_t i = 0; i < 2 && newer->halves[i]; i++) {
		err = schema_check_duties(newer->halves[i], older->halves[i], duties, steps_left,
					  &cause);
		if (err)
			return failure_set(failure, err, "in the %s, %s", half_names[i],
					   cause.text);
	}
	if (newer->avro.root && duties & READS_OLD_DATA)
		err = check_reading(&newer->avro, &older->avro,
				    "it cannot read that version's data", steps_left, failure);
	if (!err && newer->avro.root && duties & IS_READ_BY_OLD)
		err = check_reading(&older->avro, &newer->avro, "that version cannot read its data",
				    steps_left, failure);
	return err;
}
