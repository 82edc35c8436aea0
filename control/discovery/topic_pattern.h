/*
 * The pattern of a pattern subscription. Clients write it for Java's or RE2's engine and we match
 * with PCRE2, so only syntax that means the same to all three is taken. For any other, the client
 * has to do the filtering.
 */
#pragma once

#include <stdbool.h>
#include <stddef.h>

#include "dataplane/base/failure.h"

/* The most that subscriptionPatternMaxLength allows, and a scheme. */
#define TOPIC_PATTERN_MAX (4096 + 32)

struct topic_pattern;

/*
 * NULL, with the cause in `failure`, for a pattern that we do not evaluate. Its scheme does not
 * count towards `max_len`.
 */
struct topic_pattern *topic_pattern_compile(const char *text, size_t len, size_t max_len,
					    struct failure *failure);

/* Takes NULL too. */
void topic_pattern_free(struct topic_pattern *pattern);

enum pattern_verdict {
	PATTERN_DIFFERS,
	PATTERN_MATCHES,
	PATTERN_TOO_COSTLY,
};

/* `name` is a full name without a partition's suffix. Neither side's scheme is compared. */
enum pattern_verdict topic_pattern_match(struct topic_pattern *pattern, const char *name);
