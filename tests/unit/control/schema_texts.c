#include "tests/unit/control/schema_texts.h"

#include <stdlib.h>

#include "dataplane/base/bytes.h"
#include "dataplane/base/fifo.h"
#include "dataplane/base/heap.h"

static struct fifo texts = { .element_size = sizeof(char *) };
static json_t *properties_made;

static char *keep(char *text)
{
	return *(char **)fifo_push(&texts) = text;
}

struct span quoted(const char *text)
{
	char *copy = keep(heap_string(text));

	for (char *at = copy; (at = strchr(at, '\''));)
		*at = '"';
	return span_of(copy);
}

struct schema schema_of(enum schema_type type, const char *text)
{
	return (struct schema){ type, quoted(text), NULL };
}

struct schema pair_of(struct schema key, struct schema value)
{
	const struct schema halves[] = { key, value };
	const char *names[][2] = { { "key.schema.type", "key.schema.properties" },
				   { "value.schema.type", "value.schema.properties" } };
	char *data = keep(heap_alloc(8 + key.data.len + value.data.len)), *at = data;
	json_t *properties = json_object();

	for (size_t i = 0; i < 2; i++) {
		store_be32(at, (uint32_t)halves[i].data.len);
		at = mempcpy(at + 4, halves[i].data.bytes, halves[i].data.len);
		json_object_set_new(properties, names[i][0],
				    json_string(schema_type_name(halves[i].type)));
		json_object_set_new(properties, names[i][1],
				    json_string(keep(json_dumps(halves[i].properties, 0)) ?: "{}"));
	}
	properties_made = properties_made ?: json_array();
	json_array_append_new(properties_made, properties);
	return (struct schema){ SCHEMA_KEY_VALUE, { data, at - data }, properties };
}

int schema_texts_free(void **state)
{
	(void)state;
	for (; texts.count; fifo_pop(&texts))
		free(*(char **)fifo_at(&texts, 0));
	fifo_clear(&texts);
	json_decref(properties_made);
	properties_made = NULL;
	return 0;
}
