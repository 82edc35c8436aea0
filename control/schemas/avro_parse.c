#include "control/schemas/avro.h"

#include <ctype.h>
#include <errno.h>
#include <stdlib.h>
#include <string.h>

#include "dataplane/base/heap.h"

#define NAME_SIZE (AVRO_NAME_MAX + 1)

struct parser {
	struct avro *avro;
	struct failure *failure;
	unsigned depth;
	const char *field; /* The innermost one, for errors. */
};

static const char *const kind_names[] = {
	[AVRO_NULL] = "null",   [AVRO_BOOLEAN] = "boolean", [AVRO_INT] = "int",
	[AVRO_LONG] = "long",   [AVRO_FLOAT] = "float",     [AVRO_DOUBLE] = "double",
	[AVRO_BYTES] = "bytes", [AVRO_STRING] = "string",   [AVRO_ARRAY] = "array",
	[AVRO_MAP] = "map",     [AVRO_UNION] = "union",     [AVRO_RECORD] = "record",
	[AVRO_ENUM] = "enum",   [AVRO_FIXED] = "fixed",     [AVRO_UNDEFINED] = "undefined",
};

static const struct avro_type *parse_type(struct parser *parser, json_t *source, const char *space);

const char *avro_type_name(const struct avro_type *type)
{
	return type->full_name ?: kind_names[type->kind];
}

static struct avro_type *type_in(const struct avro *avro, const json_t *ids, const char *name)
{
	const json_t *id = json_object_get(ids, name);

	return id ? avro->types[json_integer_value(id)] : NULL;
}

const struct avro_type *avro_find_type(const struct avro *avro, const char *full_name)
{
	return type_in(avro, avro->type_ids, full_name);
}

const struct avro_type *avro_find_alias(const struct avro *avro, const char *full_name)
{
	return type_in(avro, avro->type_aliases, full_name);
}

const struct avro_member *avro_find_field(const struct avro_type *record, const char *name)
{
	const json_t *index = json_object_get(record->field_indexes, name);

	return index ? &record->members[json_integer_value(index)] : NULL;
}

static PRINTF_LIKE(2) void describe(struct parser *parser, const char *format, ...)
{
	struct failure cause;
	va_list arguments;

	va_start(arguments, format);
	vsnprintf(cause.text, sizeof(cause.text), format, arguments);
	va_end(arguments);
	if (parser->field)
		failure_describe(parser->failure, "field '%.100s': %s", parser->field, cause.text);
	else
		*parser->failure = cause;
}

#define REFUSE(parser, ...) (describe(parser, __VA_ARGS__), false)
#define REFUSE_TYPE(parser, ...) (describe(parser, __VA_ARGS__), NULL)

static const char *text_of(const json_t *object, const char *key)
{
	return json_plain_string(json_object_get(object, key));
}

/* AVRO_UNDEFINED for a word that is not Avro's own. */
static enum avro_kind kind_named(const char *word)
{
	for (enum avro_kind kind = 0; kind < AVRO_UNDEFINED; kind++)
		if (kind != AVRO_UNION && strcmp(word, kind_names[kind]) == 0)
			return kind;
	return strcmp(word, "error") == 0 ? AVRO_RECORD : AVRO_UNDEFINED;
}

/* Pulsar allows '$', and any script's letters. Here all that is not ASCII counts as a letter. */
static bool is_identifier(const char *text, size_t len)
{
	for (size_t i = 0; i < len; i++) {
		unsigned char c = text[i];

		if (c < 0x80 && !isalpha(c) && c != '_' && c != '$' && !(i && isdigit(c)))
			return false;
	}
	return len > 0;
}

static bool check_name(struct parser *parser, const char *what, const char *name, size_t len)
{
	if (len > AVRO_NAME_MAX)
		return REFUSE(parser, "%s is longer than %d bytes", what, AVRO_NAME_MAX);
	return is_identifier(name, len) ||
	       REFUSE(parser,
		      "%s '%.*s' must be letters, digits, '_' or '$', and not start with a digit",
		      what, (int)MIN(len, 100), name);
}

/* A name with a dot in it brings its own namespace, which may be empty. */
static bool qualify(struct parser *parser, const char *name, const char *space,
		    char full[NAME_SIZE])
{
	const char *dot = strrchr(name, '.');
	int len = dot || !*space ? snprintf(full, NAME_SIZE, "%s", name + (dot == name))
				 : snprintf(full, NAME_SIZE, "%s.%s", space, name);

	return len < NAME_SIZE ||
	       REFUSE(parser, "a type's full name is longer than %d bytes", AVRO_NAME_MAX);
}

static bool check_full_name(struct parser *parser, const char *full)
{
	const char *part = full;

	for (const char *dot; (dot = strchr(part, '.')); part = dot + 1)
		if (!check_name(parser, "the namespace part", part, dot - part))
			return false;
	return check_name(parser, "the type name", part, strlen(part)) &&
	       (kind_named(full) > AVRO_STRING ||
		REFUSE(parser, "a type cannot be named '%s'", full));
}

static struct avro_type *add_type(struct avro *avro, enum avro_kind kind, json_t *source)
{
	struct avro_type *type = HEAP_NEW(struct avro_type);
	uint32_t id = avro->type_count++;

	if (!(id & (id - 1)))
		avro->types = heap_resize(avro->types, MAX(2 * id, 1), sizeof(*avro->types));
	*type = (struct avro_type){ .kind = kind, .id = id, .source = source };
	avro->types[id] = type;
	return type;
}

static struct avro_type *add_name(struct avro *avro, const char *full)
{
	struct avro_type *type = add_type(avro, AVRO_UNDEFINED, NULL);

	type->full_name = heap_string(full);
	if (!json_object_get(avro->type_ids, full))
		json_object_set_new_nocheck(avro->type_ids, full, json_integer(type->id));
	return type;
}

static bool is_defined(const struct avro_type *type)
{
	return type && type->kind != AVRO_UNDEFINED;
}

static const struct avro_type *parse_reference(struct parser *parser, const char *name,
					       const char *space)
{
	char full[NAME_SIZE];

	if (!qualify(parser, name, space, full))
		return NULL;

	const struct avro_type *near = avro_find_type(parser->avro, full);
	const struct avro_type *global = avro_find_type(parser->avro, name);

	if (!is_defined(near) && is_defined(global))
		return global;
	return near ?: add_name(parser->avro, full);
}

static bool check_aliases(struct parser *parser, const json_t *aliases)
{
	bool valid = !aliases || json_is_array(aliases);

	for (size_t i = 0; valid && i < json_array_size(aliases); i++)
		valid = json_plain_string(json_array_get(aliases, i));
	parser->avro->has_aliases |= json_array_size(aliases) > 0;
	return valid || REFUSE(parser, "\"aliases\" must be an array of strings");
}

static bool parse_type_aliases(struct parser *parser, const struct avro_type *type,
			       const char *space)
{
	const json_t *aliases = json_object_get(type->source, "aliases");
	char full[NAME_SIZE];

	if (!check_aliases(parser, aliases))
		return false;
	for (size_t i = 0; i < json_array_size(aliases); i++) {
		if (!qualify(parser, json_string_value(json_array_get(aliases, i)), space, full))
			return false;

		const char *dot = strrchr(full, '.'), *name = dot ? dot + 1 : full;

		if (!check_name(parser, "the alias", name, strlen(name)))
			return false;
		json_object_set_new_nocheck(parser->avro->type_aliases, full,
					    json_integer(type->id));
	}
	return true;
}

static bool parse_order(struct parser *parser, struct avro_member *field)
{
	static const char *const orders[] = { "ascending", "descending", "ignore" };
	const json_t *given = json_object_get(field->source, "order");

	for (size_t i = 0; i < ARRAY_LEN(orders); i++) {
		field->order = orders[i];
		if (!given || strcasecmp(json_plain_string(given) ?: "", orders[i]) == 0)
			return true;
	}
	return REFUSE(parser, "\"order\" must be ascending, descending or ignore");
}

bool avro_is_quoted_number(const json_t *value)
{
	const char *text = json_string_value(value);
	char *end;

	/* The bound keeps this cheap, however often one default is looked at. */
	if (!text || json_string_length(value) > AVRO_NAME_MAX)
		return false;
	(void)strtod(text, &end);
	return end > text && !end[strspn(end, "fFdD ")];
}

/* Pulsar checks any other default only where it is used. */
static bool check_quoted_number(struct parser *parser, const struct avro_member *field)
{
	bool is_real = field->type->kind == AVRO_FLOAT || field->type->kind == AVRO_DOUBLE;

	return !is_real || !json_is_string(field->default_value) ||
	       avro_is_quoted_number(field->default_value) ||
	       REFUSE(parser, "the default is not a number");
}

static bool parse_field(struct parser *parser, struct avro_type *record, json_t *source,
			const char *space)
{
	struct avro_member *field = &record->members[record->member_count];
	const json_t *aliases = json_object_get(source, "aliases");
	const char *outer = parser->field;

	*field = (struct avro_member){ .name = text_of(source, "name"),
				       .default_value = json_object_get(source, "default"),
				       .source = source };
	if (!field->name)
		return REFUSE(parser, "a field of '%s' has no \"name\"", record->full_name);
	if (!check_name(parser, "the field name", field->name, strlen(field->name)))
		return false;
	parser->field = field->name;
	if (avro_find_field(record, field->name))
		return REFUSE(parser, "'%s' has it twice", record->full_name);
	field->type = parse_type(parser, json_object_get(source, "type"), space);
	if (!field->type || !parse_order(parser, field) || !check_quoted_number(parser, field) ||
	    !check_aliases(parser, aliases))
		return false;

	for (size_t i = 0; i < json_array_size(aliases); i++)
		json_object_set(record->field_aliases,
				json_string_value(json_array_get(aliases, i)),
				json_object_get(source, "name"));
	json_object_set_new(record->field_indexes, field->name,
			    json_integer((json_int_t)record->member_count++));
	parser->field = outer;
	return true;
}

static bool parse_fields(struct parser *parser, struct avro_type *record, const char *space)
{
	const json_t *fields = json_object_get(record->source, "fields");

	if (!json_is_array(fields))
		return REFUSE(parser, "record '%s' needs an array of \"fields\"",
			      record->full_name);
	record->members = heap_zeroed(json_array_size(fields) + 1, sizeof(*record->members));
	record->field_indexes = json_object();
	record->field_aliases = json_object();
	for (size_t i = 0; i < json_array_size(fields); i++)
		if (!parse_field(parser, record, json_array_get(fields, i), space))
			return false;
	return true;
}

/* False if it was there already. */
static bool add_to_set(json_t *set, const char *name)
{
	return !json_object_get(set, name) &&
	       json_object_set_new_nocheck(set, name, json_null()) == 0;
}

static bool check_symbols(struct parser *parser, const struct avro_type *type, json_t *seen)
{
	const char *fallback = text_of(type->source, "default");

	if (!json_is_array(type->symbols))
		return REFUSE(parser, "enum '%s' needs an array of \"symbols\"", type->full_name);
	for (size_t i = 0; i < json_array_size(type->symbols); i++) {
		const char *symbol = json_plain_string(json_array_get(type->symbols, i)) ?: "";

		if (!check_name(parser, "the symbol", symbol, strlen(symbol)))
			return false;
		if (!add_to_set(seen, symbol))
			return REFUSE(parser, "enum '%s' has '%s' twice", type->full_name, symbol);
	}
	return !fallback || json_object_get(seen, fallback) ||
	       REFUSE(parser, "the default of enum '%s' is not among its symbols", type->full_name);
}

static bool parse_symbols(struct parser *parser, struct avro_type *type)
{
	json_t *seen = json_object();

	type->symbols = json_object_get(type->source, "symbols");

	bool valid = check_symbols(parser, type, seen);
	json_decref(seen);
	return valid;
}

static bool parse_size(struct parser *parser, struct avro_type *type)
{
	const json_t *size = json_object_get(type->source, "size");

	type->size = json_integer_value(size);
	return (json_is_integer(size) && type->size >= 0 && type->size <= INT32_MAX) ||
	       REFUSE(parser, "fixed '%s' needs a \"size\" in bytes", type->full_name);
}

static const struct avro_type *parse_named(struct parser *parser, enum avro_kind kind,
					   json_t *source, const char *outer_space)
{
	const char *name = text_of(source, "name");
	char full[NAME_SIZE];

	if (!name)
		return REFUSE_TYPE(parser, "the %s has no \"name\"", kind_names[kind]);
	if (!qualify(parser, name, text_of(source, "namespace") ?: outer_space, full) ||
	    !check_full_name(parser, full))
		return NULL;

	struct avro_type *first = type_in(parser->avro, parser->avro->type_ids, full);
	struct avro_type *type = first && !is_defined(first) ? first : add_name(parser->avro, full);
	char *space = full;

	*(strrchr(full, '.') ?: full) = '\0';
	type->kind = kind;
	type->source = source;
	if (kind == AVRO_RECORD ? !parse_fields(parser, type, space)
	    : kind == AVRO_ENUM ? !parse_symbols(parser, type)
				: !parse_size(parser, type))
		return NULL;
	if (first && first != type && (kind == AVRO_RECORD || !avro_same_definition(first, type)))
		return REFUSE_TYPE(parser, "'%s' is defined twice", type->full_name);
	return parse_type_aliases(parser, type, space) ? first ?: type : NULL;
}

static const struct avro_type *parse_container(struct parser *parser, enum avro_kind kind,
					       json_t *source, const char *space)
{
	const char *key = kind == AVRO_ARRAY ? "items" : "values";
	struct avro_type *type = add_type(parser->avro, kind, source);

	if (!json_object_get(source, key))
		return REFUSE_TYPE(parser, "the %s has no \"%s\"", kind_names[kind], key);
	type->members = HEAP_NEW(struct avro_member);
	type->member_count = 1;
	type->members->type = parse_type(parser, json_object_get(source, key), space);
	return type->members->type ? type : NULL;
}

static bool parse_branches(struct parser *parser, struct avro_type *type, const json_t *branches,
			   const char *space, json_t *seen)
{
	for (size_t i = 0; i < json_array_size(branches); i++) {
		const struct avro_type *branch =
			parse_type(parser, json_array_get(branches, i), space);

		if (!branch)
			return false;
		if (branch->kind == AVRO_UNION)
			return REFUSE(parser, "a union cannot be a branch of a union");
		if (!add_to_set(seen, avro_type_name(branch)))
			return REFUSE(parser, "the union has '%s' twice", avro_type_name(branch));
		type->members[type->member_count++].type = branch;
	}
	return true;
}

static const struct avro_type *parse_union(struct parser *parser, const json_t *branches,
					   const char *space)
{
	struct avro_type *type = add_type(parser->avro, AVRO_UNION, NULL);
	json_t *seen = json_object();

	type->members = heap_zeroed(json_array_size(branches) + 1, sizeof(*type->members));

	bool valid = parse_branches(parser, type, branches, space, seen);
	json_decref(seen);
	return valid ? type : NULL;
}

static const struct avro_type *parse_any(struct parser *parser, json_t *source, const char *space)
{
	if (json_is_array(source))
		return parse_union(parser, source, space);

	bool is_object = json_is_object(source);
	const char *word = is_object ? text_of(source, "type") : json_plain_string(source);

	if (!word)
		return REFUSE_TYPE(parser, "a type must be a name, a union, or an object whose "
					   "\"type\" is a name");

	enum avro_kind kind = kind_named(word);

	if (kind <= AVRO_STRING)
		return add_type(parser->avro, kind, is_object ? source : NULL);
	if (!is_object || kind == AVRO_UNDEFINED)
		return parse_reference(parser, word, space);
	return kind >= AVRO_RECORD ? parse_named(parser, kind, source, space)
				   : parse_container(parser, kind, source, space);
}

static const struct avro_type *parse_type(struct parser *parser, json_t *source, const char *space)
{
	if (parser->depth == AVRO_MAX_DEPTH)
		return REFUSE_TYPE(parser, "types are nested more than %d deep", AVRO_MAX_DEPTH);
	parser->depth++;

	const struct avro_type *type = parse_any(parser, source, space);
	parser->depth--;
	return type;
}

int avro_parse(struct span text, struct avro *avro, struct failure *failure)
{
	json_error_t error;

	*avro = (struct avro){ .document = json_text_parse(text, &error),
			       .type_ids = json_object(),
			       .type_aliases = json_object() };
	if (!avro->document)
		return failure_set(failure, -EINVAL, "not JSON: line %d, column %d: %s", error.line,
				   error.column, error.text);
	avro->root = parse_type(&(struct parser){ .avro = avro, .failure = failure },
				avro->document, "");
	if (!avro->root)
		return -EINVAL;
	for (uint32_t id = 0; id < avro->type_count; id++)
		if (!is_defined(avro->types[id]))
			return failure_set(failure, -EINVAL, "type '%s' is not defined",
					   avro->types[id]->full_name);
	return 0;
}

void avro_clear(struct avro *avro)
{
	for (uint32_t id = 0; id < avro->type_count; id++) {
		struct avro_type *type = avro->types[id];

		json_decref(type->field_indexes);
		json_decref(type->field_aliases);
		free(type->members);
		free(type->full_name);
		free(type);
	}
	free(avro->types);
	json_decref(avro->document);
	json_decref(avro->type_ids);
	json_decref(avro->type_aliases);
	*avro = (struct avro){ 0 };
}
