/* One schema of any of Pulsar's types: whether it is valid, and how it relates to another. */
#pragma once

#include <stdint.h>

#include "control/schemas/json_text.h"
#include "dataplane/base/failure.h"

/* Its data and its properties together. */
#define SCHEMA_MAX_BYTES MIB
#define SCHEMA_MAX_PROPERTIES 1024
#define SCHEMA_TOO_LARGE "a schema may have at most 1 MiB and 1024 properties"
/* KeyValue inside KeyValue. */
#define SCHEMA_MAX_NESTING 4

/* Pulsar's numbers on the wire. Those that are left out are primitives, which have no data. */
enum schema_type {
	SCHEMA_NONE = 0, /* Bytes. */
	SCHEMA_STRING = 1,
	SCHEMA_JSON = 2,
	SCHEMA_PROTOBUF = 3,
	SCHEMA_AVRO = 4,
	SCHEMA_KEY_VALUE = 15,
	SCHEMA_PROTOBUF_NATIVE = 20,
	SCHEMA_AUTO_CONSUME = 21,
	SCHEMA_EXTERNAL = 22,
	SCHEMA_TYPE_COUNT,
};

struct schema {
	enum schema_type type;
	struct span data;
	json_t *properties; /* An object of strings, or NULL. */
};

/* What a new schema owes an old one. */
enum schema_duty {
	READS_OLD_DATA = 1,
	IS_READ_BY_OLD = 2,
};

const char *schema_type_name(enum schema_type type);
bool schema_type_parse(const char *name, enum schema_type *type);

/* The same type and the same data. As in Pulsar, properties make no difference. */
bool schema_is_identical(const struct schema *a, const struct schema *b);

/*
 * A KeyValue's key and value, which point into its data. Returns 0, and then the caller releases
 * the properties of both; or -EINVAL with the cause in `failure`.
 */
int schema_split(const struct schema *pair, struct schema halves[2], struct failure *failure);

struct parsed_schema;

/* Borrows `schema`. NULL, with the cause in `failure`, if it is not valid. */
struct parsed_schema *schema_parse(const struct schema *schema, struct failure *failure);

/* Takes NULL too. */
void schema_parsed_free(struct parsed_schema *parsed);

/* Whether two that are not identical still count as one version. */
bool schema_is_equivalent(const struct parsed_schema *a, const struct parsed_schema *b);
bool schema_may_have_equivalents(enum schema_type type);

/* Takes its work from `*steps_left`. Returns 0, or -errno with the cause in `failure`. */
int schema_check_duties(const struct parsed_schema *newer, const struct parsed_schema *older,
			unsigned duties, int64_t *steps_left, struct failure *failure);
