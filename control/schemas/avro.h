/*
 * Avro definitions, as Avro 1.12 parses and compares them inside a Pulsar broker. Any thread.
 */
#pragma once

#include <stdint.h>

#include "control/schemas/json_text.h"
#include "dataplane/base/failure.h"

/* Types written inside each other. */
#define AVRO_MAX_DEPTH 256
/* Bytes in a field's name, a symbol, or a type's name with its namespace. */
#define AVRO_NAME_MAX 512

enum avro_kind {
	AVRO_NULL,
	AVRO_BOOLEAN,
	AVRO_INT, /* Each number can be read as those after it. */
	AVRO_LONG,
	AVRO_FLOAT,
	AVRO_DOUBLE,
	AVRO_BYTES,
	AVRO_STRING,
	AVRO_ARRAY,
	AVRO_MAP,
	AVRO_UNION,
	AVRO_RECORD, /* The rest have names. */
	AVRO_ENUM,
	AVRO_FIXED,
	AVRO_UNDEFINED, /* Only while parsing: a name that is used before its definition. */
};

/* A record's field, a union's branch, or what an array or a map holds. */
struct avro_member {
	const struct avro_type *type;

	/* Only a field has the rest. */
	const char *name;
	json_t *default_value;
	const char *order;
	json_t *source;
};

struct avro_type {
	enum avro_kind kind;
	uint32_t id;     /* Unique in its definition. */
	char *full_name; /* NULL unless it has a name. */
	json_t *source;  /* NULL if it was written as a bare word. */

	struct avro_member *members;
	size_t member_count;
	json_t *field_indexes; /* A field's name: its index in `members`. */
	json_t *field_aliases; /* An alias: the field's name. */
	const json_t *symbols;
	json_int_t size;
};

struct avro {
	const struct avro_type *root;
	json_t *document;
	struct avro_type **types;
	uint32_t type_count;
	json_t *type_ids;     /* A full name: the type's id. */
	json_t *type_aliases; /* A full alias: the type's id. */
	bool has_aliases;     /* Of types or of fields. */
};

/* Its work is linear in the text. Returns 0, or -EINVAL with the cause in `failure`. */
int avro_parse(struct span text, struct avro *avro, struct failure *failure);

/* Also takes all zeros, and what a failed parse has left. */
void avro_clear(struct avro *avro);

/* These return NULL if there is none. */
const struct avro_type *avro_find_type(const struct avro *avro, const char *full_name);
const struct avro_type *avro_find_alias(const struct avro *avro, const char *full_name);
const struct avro_member *avro_find_field(const struct avro_type *record, const char *name);

/* The full name if it has one, else "int", "array" and so on. */
const char *avro_type_name(const struct avro_type *type);

/* Such as "NaN", which JSON cannot write as a number. */
bool avro_is_quoted_number(const json_t *value);

/* Layout, "doc", aliases and an enum's default make no difference. All else does. */
bool avro_equal(const struct avro *a, const struct avro *b);

/* For two definitions of one name. Named types inside them are compared by name alone. */
bool avro_same_definition(const struct avro_type *a, const struct avro_type *b);

/*
 * Can `reader` read all that `writer` writes? Takes its work from `*steps_left`. Returns 0;
 * -EPROTO if it cannot; or -E2BIG if that is too much work to tell. `failure` then says why.
 */
int avro_can_read(const struct avro *reader, const struct avro *writer, int64_t *steps_left,
		  struct failure *failure);
