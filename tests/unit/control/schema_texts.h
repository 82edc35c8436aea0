/* Definitions for tests, written with ' for " so that they can be read. */
#pragma once

#include "control/schemas/schema.h"

#define RECORD(name, fields) "{'type':'record','name':'" name "','fields':[" fields "]}"
#define FIELD(name, type) "{'name':'" name "','type':" type "}"
#define OPTIONAL(name, type, value) "{'name':'" name "','type':" type ",'default':" value "}"
#define ENUM(name, symbols) "{'type':'enum','name':'" name "','symbols':[" symbols "]}"
#define FIXED(name, size) "{'type':'fixed','name':'" name "','size':" #size "}"
#define ARRAY(items) "{'type':'array','items':" items "}"
#define MAP(values) "{'type':'map','values':" values "}"

/* What these return lasts until schema_texts_free(). */
struct span quoted(const char *text);
struct schema schema_of(enum schema_type type, const char *text);
struct schema pair_of(struct schema key, struct schema value);

/* Also a cmocka teardown. */
int schema_texts_free(void **state);

#define assert_contains(text, part)                                  \
	do {                                                         \
		if (!strstr(text, part))                             \
			fail_msg("\"%s\" lacks \"%s\"", text, part); \
	} while (0)
