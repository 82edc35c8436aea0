#include "control/schemas/avro.h"

#include <string.h>

/* Every other key is a property, such as "logicalType". */
static const char *const type_keys[] = { "type",    "name",   "namespace", "doc",
					 "aliases", "fields", "symbols",   "items",
					 "values",  "size",   NULL };
static const char *const enum_keys[] = { "type",    "name",   "namespace", "doc",
					 "aliases", "fields", "symbols",   "items",
					 "values",  "size",   "default",   NULL };
static const char *const field_keys[] = {
	"type", "name", "doc", "aliases", "default", "order", NULL
};

static bool is_among(const char *key, const char *const *keys)
{
	while (*keys && strcmp(key, *keys) != 0)
		keys++;
	return *keys;
}

static bool has_properties_of(const json_t *object, json_t *other, const char *const *own_keys)
{
	const char *key;
	json_t *value;

	json_object_foreach (other, key, value)
		if (!is_among(key, own_keys) && !json_equal(value, json_object_get(object, key)))
			return false;
	return true;
}

static bool same_properties(json_t *a, json_t *b, const char *const *own_keys)
{
	return has_properties_of(a, b, own_keys) && has_properties_of(b, a, own_keys);
}

static bool same_json(const json_t *a, const json_t *b)
{
	return a == b || json_equal(a, b);
}

static bool same_type(const struct avro_type *a, const struct avro_type *b)
{
	if (a->full_name && b->full_name)
		return strcmp(a->full_name, b->full_name) == 0;
	return avro_same_definition(a, b);
}

static bool same_member(const struct avro_member *a, const struct avro_member *b)
{
	if (a->name && (strcmp(a->name, b->name) != 0 || a->order != b->order ||
			!same_json(a->default_value, b->default_value) ||
			!same_properties(a->source, b->source, field_keys)))
		return false;
	return same_type(a->type, b->type);
}

bool avro_same_definition(const struct avro_type *a, const struct avro_type *b)
{
	if (a->kind != b->kind || a->member_count != b->member_count || a->size != b->size ||
	    !same_json(a->symbols, b->symbols))
		return false;
	for (size_t i = 0; i < a->member_count; i++)
		if (!same_member(&a->members[i], &b->members[i]))
			return false;
	return same_properties(a->source, b->source, a->kind == AVRO_ENUM ? enum_keys : type_keys);
}

bool avro_equal(const struct avro *a, const struct avro *b)
{
	const char *name;
	json_t *id;

	if (!same_type(a->root, b->root))
		return false;
	json_object_foreach (a->type_ids, name, id) {
		const struct avro_type *twin = avro_find_type(b, name);

		if (!twin || !avro_same_definition(a->types[json_integer_value(id)], twin))
			return false;
	}
	return true;
}
