/* Shorthand for objects with many fields. */
#pragma once

#include <jansson.h>
#include <stdbool.h>
#include <stdint.h>

static inline void put_integer(json_t *object, const char *key, uint64_t value)
{
	json_object_set_new_nocheck(object, key, json_integer((json_int_t)value));
}

static inline void put_real(json_t *object, const char *key, double value)
{
	json_object_set_new_nocheck(object, key, json_real(value));
}

static inline void put_flag(json_t *object, const char *key, bool value)
{
	json_object_set_new_nocheck(object, key, json_boolean(value));
}

static inline void put_text(json_t *object, const char *key, const char *value)
{
	json_object_set_new_nocheck(object, key, json_string(value));
}

/* Takes `value`, and lends it back. */
static inline json_t *put_value(json_t *object, const char *key, json_t *value)
{
	json_object_set_new_nocheck(object, key, value);
	return value;
}
