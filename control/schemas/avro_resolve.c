/*
 * Pulsar asks Avro's Java library to build a resolving decoder, and looks for errors in that. It
 * differs from the specification, and applications depend on how:
 *  - Records match whatever their names, and enums and fixeds by their names without namespace.
 *  - A symbol that the reader lacks fails only when a message has it.
 *  - A reader's union picks one branch by a shallow look, and tries no other if that one fails.
 */
#include "control/schemas/avro.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>

#include "dataplane/base/fifo.h"
#include "dataplane/base/heap.h"
#include "dataplane/base/idmap.h"

/* Bounds the stack. Types that refer to each other by name go deeper than they are written. */
#define MAX_DEPTH 2048
/* What it costs to remember a pair of records, so that steps bound memory as well as time. */
#define MEMO_STEPS 16
#define PATH_SHOWN 8

enum {
	UNKNOWN,
	YES,
	NO
};

struct resolver {
	const struct avro *reader;
	bool renames;
	int64_t *steps_left;
	unsigned depth;
	bool gave_up;

	/* By pair of records. One that is being looked at counts as YES, which ends recursion. */
	struct idmap checked, resembling, alike;
	struct fifo assumed_alike;

	struct failure cause;
	const char *path[PATH_SHOWN]; /* The fields that lead to the cause, innermost first. */
	size_t path_len;
};

typedef bool pair_fn(struct resolver *resolver, const struct avro_type *written,
		     const struct avro_type *read);

static pair_fn check, alike, matches_at_first_sight;

#define REFUSE(resolver, ...) (failure_describe(&(resolver)->cause, __VA_ARGS__), false)

static bool spend(struct resolver *resolver, size_t steps)
{
	*resolver->steps_left -= (int64_t)steps;
	resolver->gave_up |= *resolver->steps_left < 0 || resolver->depth > MAX_DEPTH;
	return !resolver->gave_up;
}

static bool descend(struct resolver *resolver, pair_fn *visit, const struct avro_type *written,
		    const struct avro_type *read)
{
	resolver->depth++;

	bool result = spend(resolver, 1) && visit(resolver, written, read);
	resolver->depth--;
	return result;
}

static uint64_t pair_key(const struct avro_type *written, const struct avro_type *read)
{
	return (uint64_t)written->id << 32 | read->id;
}

static bool visit_once(struct resolver *resolver, struct idmap *memo, pair_fn *visit,
		       const struct avro_type *written, const struct avro_type *read)
{
	uint64_t key = pair_key(written, read), known = idmap_get(memo, key);

	if (known != UNKNOWN)
		return known == YES;
	if (!spend(resolver, MEMO_STEPS + written->member_count + read->member_count))
		return false;
	idmap_put(memo, key, YES);
	if (visit(resolver, written, read))
		return true;
	idmap_put(memo, key, NO);
	return false;
}

static bool fail_in(struct resolver *resolver, const char *field)
{
	if (resolver->path_len < PATH_SHOWN)
		resolver->path[resolver->path_len] = field;
	resolver->path_len++;
	return false;
}

/* The reader's aliases rename the writer's types and fields before anything is compared. */
static const char *written_name(const struct resolver *resolver, const struct avro_type *written)
{
	const struct avro_type *renamed =
		resolver->renames ? avro_find_alias(resolver->reader, written->full_name) : NULL;

	return (renamed ?: written)->full_name;
}

static const json_t *field_renamings(const struct resolver *resolver,
				     const struct avro_type *written)
{
	const struct avro_type *namesake =
		resolver->renames
			? avro_find_type(resolver->reader, written_name(resolver, written))
			: NULL;

	return namesake ? namesake->field_aliases : NULL;
}

static const char *written_field_name(const json_t *renamings, const struct avro_member *field)
{
	return json_string_value(json_object_get(renamings, field->name)) ?: field->name;
}

static const char *short_name(const char *full_name)
{
	const char *dot = strrchr(full_name, '.');

	return dot ? dot + 1 : full_name;
}

static bool same_short_name(const struct resolver *resolver, const struct avro_type *written,
			    const struct avro_type *read)
{
	return strcmp(short_name(written_name(resolver, written)), short_name(read->full_name)) ==
	       0;
}

/* For each of the reader's fields, the writer's that fills it, or NULL. The caller frees it. */
static const struct avro_member **pair_fields(const struct resolver *resolver,
					      const struct avro_type *written,
					      const struct avro_type *read,
					      const char **filled_twice)
{
	const struct avro_member **sources = heap_zeroed(read->member_count + 1, sizeof(*sources));
	const json_t *renamings = field_renamings(resolver, written);

	*filled_twice = NULL;
	for (size_t i = 0; i < written->member_count; i++) {
		const struct avro_member *field =
			avro_find_field(read, written_field_name(renamings, &written->members[i]));

		if (!field)
			continue;
		if (sources[field - read->members])
			*filled_twice = field->name;
		sources[field - read->members] = &written->members[i];
	}
	return sources;
}

static bool is_number(enum avro_kind kind)
{
	return kind >= AVRO_INT && kind <= AVRO_DOUBLE;
}

static bool is_text(enum avro_kind kind)
{
	return kind == AVRO_BYTES || kind == AVRO_STRING;
}

static bool promotes(enum avro_kind written, enum avro_kind read)
{
	return (is_number(written) && is_number(read) && written < read) ||
	       (is_text(written) && is_text(read));
}

/* Without `with_types`, only whether each of the reader's fields gets a value. */
static bool fields_match(struct resolver *resolver, const struct avro_type *written,
			 const struct avro_type *read, bool with_types)
{
	const char *filled_twice;
	const struct avro_member **sources = pair_fields(resolver, written, read, &filled_twice);
	bool match = true;

	for (size_t i = 0; match && i < read->member_count; i++) {
		if (!sources[i])
			match = read->members[i].default_value;
		else if (with_types)
			match = descend(resolver, matches_at_first_sight, sources[i]->type,
					read->members[i].type);
	}
	free(sources);
	return match;
}

static bool records_resemble(struct resolver *resolver, const struct avro_type *written,
			     const struct avro_type *read)
{
	return fields_match(resolver, written, read, true);
}

/* By name, else by a record's shape, else by promotion. NULL if none will do. */
static const struct avro_type *choose_branch(struct resolver *resolver,
					     const struct avro_type *written,
					     const struct avro_type *read)
{
	const char *name = written->full_name ? written_name(resolver, written) : NULL;
	const struct avro_type *chosen = NULL;

	if (!spend(resolver, read->member_count))
		return NULL;
	for (size_t i = 0; i < read->member_count; i++) {
		const struct avro_type *branch = read->members[i].type;

		if (branch->kind == written->kind &&
		    (!name || strcmp(name, branch->full_name) == 0))
			return branch;
	}
	for (size_t i = 0; i < read->member_count; i++) {
		const struct avro_type *branch = read->members[i].type;

		if (promotes(written->kind, branch->kind))
			return branch;
		if (written->kind == AVRO_RECORD && branch->kind == AVRO_RECORD &&
		    (!chosen || same_short_name(resolver, written, branch)) &&
		    visit_once(resolver, &resolver->resembling, records_resemble, written, branch))
			chosen = branch;
	}
	return chosen;
}

static bool matches_at_first_sight(struct resolver *resolver, const struct avro_type *written,
				   const struct avro_type *read)
{
	if (written->kind == AVRO_UNION)
		return true;
	if (read->kind == AVRO_UNION)
		return choose_branch(resolver, written, read);
	if (written->kind != read->kind)
		return promotes(written->kind, read->kind);
	if (read->kind == AVRO_RECORD)
		return spend(resolver, written->member_count + read->member_count) &&
		       fields_match(resolver, written, read, false);
	return !read->full_name ||
	       (same_short_name(resolver, written, read) && written->size == read->size);
}

static bool members_alike(struct resolver *resolver, const struct avro_type *written,
			  const struct avro_type *read)
{
	bool is_record = written->kind == AVRO_RECORD;
	const json_t *renamings = is_record ? field_renamings(resolver, written) : NULL;

	if (is_record)
		*(uint64_t *)fifo_push(&resolver->assumed_alike) = pair_key(written, read);
	for (size_t i = 0; i < read->member_count; i++) {
		const struct avro_member *source = &written->members[i],
					 *member = &read->members[i];

		if (is_record && strcmp(written_field_name(renamings, source), member->name) != 0)
			return false;
		if (!descend(resolver, alike, source->type, member->type))
			return false;
	}
	return true;
}

/* The same but for namespaces, defaults and properties. */
static bool alike(struct resolver *resolver, const struct avro_type *written,
		  const struct avro_type *read)
{
	if (written->kind != read->kind || written->member_count != read->member_count ||
	    written->size != read->size ||
	    (read->full_name && !same_short_name(resolver, written, read)))
		return false;
	if (read->kind == AVRO_ENUM)
		return spend(resolver, json_array_size(read->symbols)) &&
		       json_equal(written->symbols, read->symbols);
	if (read->kind == AVRO_RECORD)
		return visit_once(resolver, &resolver->alike, members_alike, written, read);
	return members_alike(resolver, written, read);
}

static bool unions_alike(struct resolver *resolver, const struct avro_type *written,
			 const struct avro_type *read)
{
	bool result = alike(resolver, written, read);

	/* After a NO, any YES on the way to it may rest on a false assumption. */
	for (struct fifo *keys = &resolver->assumed_alike; keys->count; fifo_pop(keys)) {
		uint64_t key = *(uint64_t *)fifo_at(keys, 0);

		if (!result && idmap_get(&resolver->alike, key) == YES)
			idmap_remove(&resolver->alike, key);
	}
	return result;
}

static bool default_fits(struct resolver *resolver, const struct avro_type *type, json_t *value);

static bool is_symbol(const struct avro_type *type, const json_t *value)
{
	for (size_t i = 0; i < json_array_size(type->symbols); i++)
		if (json_equal(json_array_get(type->symbols, i), value))
			return true;
	return false;
}

static bool elements_fit(struct resolver *resolver, const struct avro_type *type, json_t *value)
{
	const char *key;
	json_t *element;

	if (type->kind == AVRO_MAP && json_array_size(value))
		return false;
	for (size_t i = 0; i < json_array_size(value); i++)
		if (!default_fits(resolver, type->members->type, json_array_get(value, i)))
			return false;
	json_object_foreach (value, key, element)
		if (!default_fits(resolver, type->members->type, element))
			return false;
	return true;
}

static bool fields_fit(struct resolver *resolver, const struct avro_type *type, json_t *value)
{
	for (size_t i = 0; i < type->member_count; i++) {
		const struct avro_member *field = &type->members[i];

		if (!default_fits(resolver, field->type,
				  json_object_get(value, field->name) ?: field->default_value))
			return false;
	}
	return true;
}

/* As loose as Avro's encoder of defaults, to which null is an empty array, map or record. */
static bool value_fits(struct resolver *resolver, const struct avro_type *type, json_t *value)
{
	switch (type->kind) {
	case AVRO_NULL:
		return json_is_null(value);
	case AVRO_BOOLEAN:
		return json_is_boolean(value);
	case AVRO_INT:
	case AVRO_LONG:
		return json_is_number(value);
	case AVRO_FLOAT:
	case AVRO_DOUBLE:
		return json_is_number(value) || avro_is_quoted_number(value);
	case AVRO_ARRAY:
	case AVRO_MAP:
		return elements_fit(resolver, type, value);
	case AVRO_RECORD:
		return fields_fit(resolver, type, value);
	case AVRO_ENUM:
		return spend(resolver, json_array_size(type->symbols)) && is_symbol(type, value);
	case AVRO_UNION:
		for (size_t i = 0; i < type->member_count && !resolver->gave_up; i++)
			if (default_fits(resolver, type->members[i].type, value))
				return true;
		return false;
	default:
		return json_is_string(value);
	}
}

static bool default_fits(struct resolver *resolver, const struct avro_type *type, json_t *value)
{
	resolver->depth++;

	bool fits = value && spend(resolver, 1) && value_fits(resolver, type, value);
	resolver->depth--;
	return fits;
}

static bool check_field(struct resolver *resolver, const struct avro_member *source,
			const struct avro_member *field)
{
	if (source)
		return descend(resolver, check, source->type, field->type);
	if (!field->default_value)
		return REFUSE(resolver, "the data lacks it, and it has no default");
	return default_fits(resolver, field->type, field->default_value) ||
	       REFUSE(resolver, "the data lacks it, and its default is not of its type");
}

static bool check_record(struct resolver *resolver, const struct avro_type *written,
			 const struct avro_type *read)
{
	const char *failed;
	const struct avro_member **sources = pair_fields(resolver, written, read, &failed);

	if (failed)
		failure_describe(&resolver->cause, "the data has it under two of its names");
	for (size_t i = 0; !failed && i < read->member_count; i++)
		if (!check_field(resolver, sources[i], &read->members[i]))
			failed = read->members[i].name;
	free(sources);
	return !failed || fail_in(resolver, failed);
}

static bool check_written_union(struct resolver *resolver, const struct avro_type *written,
				const struct avro_type *read)
{
	if (unions_alike(resolver, written, read))
		return true;
	for (size_t i = 0; i < written->member_count; i++)
		if (!descend(resolver, check, written->members[i].type, read))
			return false;
	return true;
}

static bool check(struct resolver *resolver, const struct avro_type *written,
		  const struct avro_type *read)
{
	if (written->kind == AVRO_UNION)
		return check_written_union(resolver, written, read);
	if (read->kind == AVRO_UNION) {
		const struct avro_type *branch = choose_branch(resolver, written, read);

		return branch ? check(resolver, written, branch)
			      : REFUSE(resolver, "no branch of the union can read %.100s",
				       avro_type_name(written));
	}
	if (written->kind == read->kind && read->kind == AVRO_RECORD)
		return visit_once(resolver, &resolver->checked, check_record, written, read);
	if (written->kind == read->kind && read->member_count)
		return descend(resolver, check, written->members->type, read->members->type);
	if (matches_at_first_sight(resolver, written, read))
		return true;
	if (written->kind == read->kind && written->size != read->size)
		return REFUSE(resolver, "a fixed of %lld bytes cannot be read as one of %lld",
			      written->size, read->size);
	return REFUSE(resolver, "%.100s cannot be read as %.100s", avro_type_name(written),
		      avro_type_name(read));
}

static void describe_cause(const struct resolver *resolver, struct failure *failure)
{
	char path[PATH_SHOWN * 65 + 1], *end = path;

	for (size_t i = MIN(resolver->path_len, PATH_SHOWN); i--;)
		end += sprintf(end, "%.64s%s", resolver->path[i], i ? "." : "");
	if (resolver->path_len)
		failure_describe(failure, "field '%s%.200s': %s",
				 resolver->path_len > PATH_SHOWN ? "..." : "", path,
				 resolver->cause.text);
	else
		*failure = resolver->cause;
}

int avro_can_read(const struct avro *reader, const struct avro *writer, int64_t *steps_left,
		  struct failure *failure)
{
	struct resolver resolver = { .reader = reader,
				     .renames = reader->has_aliases && !avro_equal(writer, reader),
				     .steps_left = steps_left,
				     .assumed_alike = FIFO_OF(uint64_t) };
	bool readable = descend(&resolver, check, writer->root, reader->root);

	idmap_clear(&resolver.checked);
	idmap_clear(&resolver.resembling);
	idmap_clear(&resolver.alike);
	fifo_clear(&resolver.assumed_alike);
	if (resolver.gave_up)
		return failure_set(failure, -E2BIG, "the definitions are too intricate to compare");
	if (!readable)
		describe_cause(&resolver, failure);
	return readable ? 0 : -EPROTO;
}
