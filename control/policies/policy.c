#include "control/policies/policy.h"

#include <errno.h>
#include <inttypes.h>
#include <string.h>

#include "conf/setting_value.h"

static size_t field_count(const struct policy_kind *kind)
{
	size_t count = 0;

	while (count < POLICY_MAX_FIELDS && kind->fields[count].type != FIELD_NONE)
		count++;
	return count;
}

/* Go's admin client writes an empty string where Java's writes null. */
static bool is_missing(const json_t *json)
{
	return !json || json_is_null(json) || (json_is_string(json) && !json_string_length(json));
}

static int decode_choice(const struct policy_field *field, const char *name, const json_t *json,
			 int64_t *index, struct failure *failure)
{
	char expected[SETTING_EXPECTATION_SIZE];

	for (*index = 0; json_is_string(json) && field->choices[*index]; ++*index)
		if (strcasecmp(json_string_value(json), field->choices[*index]) == 0)
			return 0;
	choices_describe(field->choices, expected);
	return failure_set(failure, -EINVAL, "%s must be %s", name, expected);
}

static int decode_choices(const struct policy_field *field, const json_t *array, int64_t *bits,
			  struct failure *failure)
{
	const json_t *json;
	int64_t index;
	size_t i;

	if (!json_is_array(array))
		return failure_set(failure, -EINVAL, "the value must be a JSON array");
	*bits = 0;
	json_array_foreach (array, i, json) {
		int err = decode_choice(field, "each element", json, &index, failure);

		if (err)
			return err;
		*bits |= INT64_C(1) << index;
	}
	return 0;
}

/* Go's admin client sends some as strings. */
static int decode_boolean(const char *name, const json_t *json, int64_t *value,
			  struct failure *failure)
{
	const char *text = json_string_value(json) ?: "";

	*value = json_is_true(json) || strcmp(text, "true") == 0;
	if (*value || json_is_false(json) || strcmp(text, "false") == 0)
		return 0;
	return failure_set(failure, -EINVAL, "%s must be true or false", name);
}

static int decode_real(const char *name, const json_t *json, int64_t *bits, struct failure *failure)
{
	/* The bits of -0.0 are FIELD_ABSENT. */
	double real = json_number_value(json) == 0 ? 0 : json_number_value(json);

	if (!json_is_number(json) || real < 0)
		return failure_set(failure, -EINVAL, "%s must be a number, 0 or more", name);
	memcpy(bits, &real, sizeof(*bits));
	return 0;
}

static int decode_field(const struct policy_field *field, const json_t *json, int64_t *value,
			struct failure *failure)
{
	const char *name = field->name ?: "the value";

	if (field->type == FIELD_CHOICE)
		return decode_choice(field, name, json, value, failure);
	if (field->type == FIELD_CHOICES)
		return decode_choices(field, json, value, failure);
	if (field->type == FIELD_REAL)
		return decode_real(name, json, value, failure);
	if (field->type == FIELD_BOOLEAN)
		return decode_boolean(name, json, value, failure);
	if (!json_is_integer(json))
		return failure_set(failure, -EINVAL, "%s must be a whole number", name);
	*value = json_integer_value(json);
	if (*value < field->min)
		return failure_set(failure, -ERANGE, "%s must be %" PRId64 " or more", name,
				   field->min);
	if (*value > field->max)
		return failure_set(failure, -EINVAL, "%s must be at most %" PRId64, name,
				   field->max);
	return 0;
}

static bool has_field(const struct policy_kind *kind, const char *name)
{
	for (size_t i = 0; i < field_count(kind); i++)
		if (strcmp(name, kind->fields[i].name) == 0 ||
		    (kind->fields[i].old_name && strcmp(name, kind->fields[i].old_name) == 0))
			return true;
	return false;
}

static int decode_fields(const struct policy_kind *kind, json_t *object, struct policy_value *value,
			 struct failure *failure)
{
	const char *name;
	json_t *json;

	if (!json_is_object(object))
		return failure_set(failure, -EINVAL, "the value must be a JSON object");
	/* Were a misspelt limit ignored, it would read as 0, which keeps nothing. */
	json_object_foreach (object, name, json)
		if (!has_field(kind, name) && !json_is_null(json))
			return failure_set(failure, -EINVAL, "the policy has no field %.80s", name);

	for (size_t i = 0; i < field_count(kind); i++) {
		const struct policy_field *field = &kind->fields[i];

		json = json_object_get(object, field->name);
		if (is_missing(json) && field->old_name)
			json = json_object_get(object, field->old_name);
		value->fields[i] = field->when_missing;

		int err = is_missing(json) ? 0
					   : decode_field(field, json, &value->fields[i], failure);
		if (err)
			return err;
	}
	return 0;
}

int policy_decode(enum policy_id id, json_t *json, struct policy_value *value,
		  struct failure *failure)
{
	const struct policy_kind *kind = &policy_kinds[id];

	*value = (struct policy_value){ .is_set = true };

	int err = kind->fields->name ? decode_fields(kind, json, value, failure)
				     : decode_field(kind->fields, json, &value->only, failure);
	return err ?: kind->check ? kind->check(value, failure) : 0;
}

static bool is_known(const char *key, const char *member)
{
	for (const struct policy_kind *kind = policy_kinds; kind < policy_kinds + POLICY_COUNT;
	     kind++)
		if (strcmp(key, kind->key) == 0 && (!member || strcmp(member, kind->member) == 0))
			return true;
	return false;
}

bool policy_key_is_known(const char *key)
{
	return is_known(key, NULL) && strcmp(key, policy_kinds[POLICY_MAX_MESSAGE_SIZE].key) != 0;
}

static int check_map(const char *key, json_t *map, struct failure *failure)
{
	const char *member;
	json_t *json;

	if (!json_is_object(map))
		return failure_set(failure, -EINVAL, "the value must be a JSON object");
	json_object_foreach (map, member, json)
		if (!is_known(key, member))
			return failure_set(failure, -EINVAL, "there is no type %.80s", member);
	return 0;
}

static int decode_within(json_t *object, enum policy_id id, struct policy_value *value,
			 struct failure *failure)
{
	const struct policy_kind *kind = &policy_kinds[id];
	json_t *json = json_object_get(object, kind->key);

	if (kind->member && !is_missing(json)) {
		int err = check_map(kind->key, json, failure);

		if (err)
			return err;
		json = json_object_get(json, kind->member);
	}
	return is_missing(json) ? 0 : policy_decode(id, json, value, failure);
}

int policy_set_decode(json_t *object, struct policy_set *set, struct failure *failure)
{
	struct failure cause;

	*set = (struct policy_set){ 0 };
	for (enum policy_id id = 0; object && id < POLICY_COUNT; id++) {
		int err = decode_within(object, id, &set->values[id], &cause);

		if (err)
			return failure_set(failure, err, "%s: %s", policy_kinds[id].key,
					   cause.text);
	}
	return 0;
}

static json_t *encode_choices(const struct policy_field *field, int64_t bits)
{
	json_t *array = json_array();

	for (unsigned i = 0; field->choices[i]; i++)
		if (bits >> i & 1)
			json_array_append_new(array, json_string(field->choices[i]));
	return array;
}

static json_t *encode_real(int64_t bits)
{
	double real;

	memcpy(&real, &bits, sizeof(real));
	return json_real(real);
}

static json_t *encode_field(const struct policy_field *field, int64_t value)
{
	if (field->type == FIELD_CHOICES)
		return encode_choices(field, value);
	if (field->type == FIELD_REAL)
		return encode_real(value);
	if (field->type == FIELD_CHOICE)
		return json_string(field->choices[value]);
	return field->type == FIELD_BOOLEAN ? json_boolean(value) : json_integer(value);
}

json_t *policy_encode(enum policy_id id, const struct policy_value *value)
{
	const struct policy_kind *kind = &policy_kinds[id];

	if (!kind->fields->name)
		return encode_field(kind->fields, value->only);

	json_t *object = json_object();
	for (size_t i = 0; i < field_count(kind); i++) {
		const struct policy_field *field = &kind->fields[i];

		if (value->fields[i] == FIELD_ABSENT)
			continue;
		if (field->old_name && !field->hides_old_name)
			json_object_set_new(object, field->old_name,
					    encode_field(field, value->fields[i]));
		json_object_set_new(object, field->name, encode_field(field, value->fields[i]));
	}
	return object;
}

json_t *policy_set_encode(const struct policy_set *set)
{
	json_t *object = json_object();

	for (enum policy_id id = 0; id < POLICY_COUNT; id++) {
		const struct policy_kind *kind = &policy_kinds[id];

		if (!set->values[id].is_set)
			continue;
		if (kind->member && !json_object_get(object, kind->key))
			json_object_set_new(object, kind->key, json_object());
		json_object_set_new(kind->member ? json_object_get(object, kind->key) : object,
				    kind->member ?: kind->key, policy_encode(id, &set->values[id]));
	}
	return object;
}
