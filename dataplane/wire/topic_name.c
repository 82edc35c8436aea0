#include "dataplane/wire/topic_name.h"

#include <errno.h>
#include <stdio.h>
#include <string.h>

#include "dataplane/base/assert.h"

#define PERSISTENT_SCHEME "persistent://"
#define NON_PERSISTENT_SCHEME "non-persistent://"
#define DEFAULT_NAMESPACE "public/default/"
#define REPLICATOR_PREFIX "pulsar.repl"

static bool starts_with(const char *text, const char *prefix)
{
	return strncmp(text, prefix, strlen(prefix)) == 0;
}

/* HTTP clients fold these away in a path, so a topic with one could not be administered. */
static bool is_dot_segment(const char *text, size_t len)
{
	return len <= 2 && strspn(text, ".") >= len;
}

static bool is_blank(const char *text)
{
	return !text[strspn(text, " ")];
}

const char *subscription_name_fault(const char *name)
{
	if (is_blank(name) || starts_with(name, REPLICATOR_PREFIX))
		return "a subscription name may not be blank or start with " REPLICATOR_PREFIX;
	return is_dot_segment(name, strlen(name)) ? "a subscription may not be named '.' or '..'"
						  : NULL;
}

bool name_part_is_valid(const char *text, size_t len)
{
	for (size_t i = 0; i < len; i++) {
		char c = text[i];
		bool alphanumeric =
			(c >= '0' && c <= '9') || ((c | 0x20) >= 'a' && (c | 0x20) <= 'z');

		if (!alphanumeric && (!c || !strchr("_-=:.", c)))
			return false;
	}
	return len && !is_dot_segment(text, len);
}

bool name_is_text(const char *text, size_t len)
{
	static const uint32_t lowest_by_length[] = { 0x20, 0xa0, 0x800, 0x10000 };
	const uint8_t *at = (const uint8_t *)text, *end = at + len;

	while (at < end) {
		uint32_t point = *at++;
		unsigned following = point < 0x80 ? 0 : point < 0xe0 ? 1 : point < 0xf0 ? 2 : 3;

		if (following) {
			if (point < 0xc0 || point > 0xf4 || following > (size_t)(end - at))
				return false;
			point &= 0x3fU >> following;
		}
		for (unsigned i = 0; i < following; i++, at++) {
			if ((*at & 0xc0) != 0x80)
				return false;
			point = point << 6 | (*at & 0x3f);
		}
		if (point < lowest_by_length[following] || point == 0x7f || point > 0x10ffff ||
		    (point >= 0xd800 && point <= 0xdfff))
			return false;
	}
	return true;
}

/* The index is a plain decimal after the last infix; anything else is an ordinary name. */
static void find_partition(struct topic_name *name)
{
	const char *local = name->full + name->local_at, *end = name->full + name->len;
	const char *digits = end;
	size_t infix_len = strlen(TOPIC_PARTITION_INFIX);
	int64_t index = 0;

	name->partition = -1;
	name->base_len = name->len;
	while (digits > local && digits[-1] >= '0' && digits[-1] <= '9')
		digits--;
	if (digits == end || (*digits == '0' && end - digits > 1) ||
	    (size_t)(digits - local) < infix_len ||
	    !starts_with(digits - infix_len, TOPIC_PARTITION_INFIX))
		return;
	for (const char *at = digits; at < end; at++) {
		index = index * 10 + (*at - '0');
		if (index > INT32_MAX)
			return;
	}
	name->partition = (int32_t)index;
	name->base_len = (uint16_t)(digits - infix_len - name->full);
}

static int refuse_length(struct failure *failure)
{
	return failure_set(failure, -EINVAL, "a full topic name may have at most %d bytes",
			   TOPIC_BASE_NAME_MAX);
}

/* Copies the name in its full form. */
static int expand(struct topic_name *name, const char *text, struct failure *failure)
{
	const char *prefix = "";

	if (!name_is_text(text, strlen(text)))
		return failure_set(failure, -EINVAL,
				   "a topic name must be UTF-8 without control characters");
	if (!strstr(text, "://"))
		prefix =
			strchr(text, '/') ? PERSISTENT_SCHEME : PERSISTENT_SCHEME DEFAULT_NAMESPACE;

	int len = snprintf(name->full, sizeof(name->full), "%s%s", prefix, text);
	if (len >= (int)sizeof(name->full))
		return refuse_length(failure);
	name->len = (uint16_t)len;
	return 0;
}

int topic_name_parse(struct topic_name *name, const char *text, struct failure *failure)
{
	int err = expand(name, text, failure);
	if (err)
		return err;

	name->persistent = starts_with(name->full, PERSISTENT_SCHEME);
	if (starts_with(name->full, "topic://"))
		return failure_set(failure, -ENOTSUP,
				   "scalable topics (topic://) are not supported");
	if (!name->persistent && !starts_with(name->full, NON_PERSISTENT_SCHEME))
		return failure_set(failure, -EINVAL,
				   "a topic's scheme must be persistent:// or non-persistent://");

	const char *tenant = strstr(name->full, "://") + strlen("://");
	const char *after_tenant = strchr(tenant, '/');
	const char *after_namespace = after_tenant ? strchr(after_tenant + 1, '/') : NULL;
	if (!after_namespace || !after_namespace[1])
		return failure_set(failure, -EINVAL,
				   "a topic name must be TOPIC, TENANT/NAMESPACE/TOPIC or "
				   "SCHEME://TENANT/NAMESPACE/TOPIC");

	const char *local = after_namespace + 1;
	if (strchr(local, '/'))
		return failure_set(failure, strstr(text, "://") ? -ENOTSUP : -EINVAL,
				   "legacy topic names, with a cluster or a '/' in the topic, are "
				   "not supported");
	if (!name_part_is_valid(tenant, (size_t)(after_tenant - tenant)) ||
	    !name_part_is_valid(after_tenant + 1, (size_t)(after_namespace - after_tenant - 1)))
		return failure_set(failure, -EINVAL,
				   "a tenant or namespace must be made of ASCII letters, digits "
				   "and _-=:. and may not be '.' or '..'");

	name->namespace_at = (uint16_t)(tenant - name->full);
	name->namespace_len = (uint16_t)(after_namespace - tenant);
	name->local_at = (uint16_t)(local - name->full);
	find_partition(name);
	if (is_dot_segment(local, strlen(local)))
		return failure_set(failure, -EINVAL, "a topic may not be named '.' or '..'");
	/* The Java client cannot name such a topic. */
	if (is_blank(local) || name->base_len == name->local_at)
		return failure_set(failure, -EINVAL, "a topic's name may not be blank");
	return name->base_len > TOPIC_BASE_NAME_MAX ? refuse_length(failure) : 0;
}

int topic_name_parse_bytes(struct topic_name *name, const char *bytes, size_t len,
			   struct failure *failure)
{
	char text[TOPIC_NAME_SIZE] = "";

	if (len >= sizeof(text))
		return refuse_length(failure);
	/* A NUL would end the name early. Any other control character is refused in its place. */
	for (size_t i = 0; i < len; i++)
		text[i] = bytes[i] ? bytes[i] : '\n';
	return topic_name_parse(name, text, failure);
}

void topic_name_of_base(struct topic_name *base, const struct topic_name *name)
{
	*base = *name;
	base->partition = -1;
	base->len = name->base_len;
	base->full[name->base_len] = '\0';
}

void topic_name_of_partition(struct topic_name *name, const struct topic_name *base, int32_t index)
{
	ASSERT(base->partition < 0 && index >= 0);
	*name = *base;
	name->partition = index;
	name->len += snprintf(name->full + name->len, sizeof(name->full) - name->len,
			      TOPIC_PARTITION_INFIX "%d", index);
}

void name_force_text(char *text)
{
	if (name_is_text(text, strlen(text)))
		return;
	for (char *at = text; *at; at++)
		if (!name_is_text(at, 1))
			*at = '?';
}
