#include "control/discovery/topic_pattern.h"

#define PCRE2_CODE_UNIT_WIDTH 8
#include <ctype.h>
#include <pcre2.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "dataplane/base/assert.h"
#include "dataplane/base/heap.h"
#include "dataplane/base/macros.h"
#include "dataplane/wire/topic_name.h"

/* Per name. It leaves room for several `.*` over the longest one. */
#define MATCH_STEPS 4096
#define MATCH_HEAP_KIB 256

#define SCHEME_END "://"

struct topic_pattern {
	pcre2_code *code;
	pcre2_match_context *limits;
};

static bool starts_with(const char *text, const char *start)
{
	return strncmp(text, start, strlen(start)) == 0;
}

static bool is_common_group(const char *at)
{
	static const char *const openings[] = { "(?:", "(?=", "(?!", "(?<=", "(?<!" };

	for (size_t i = 0; i < ARRAY_LEN(openings); i++)
		if (starts_with(at, openings[i]))
			return true;
	return at[1] != '?' && at[1] != '*';
}

/* Returns the last character of the escape at `at`, or NULL if the engines differ over it. */
static const char *skip_escape(const char *at)
{
	if (at[1] == 'Q') {
		const char *end = strstr(at, "\\E");

		return end ? end + 1 : at + strlen(at) - 1;
	}
	if (!at[1] || (isalnum((unsigned char)at[1]) && !strchr("dDsSwW", at[1])))
		return NULL;
	return at + 1;
}

/* Returns the bracket that ends the class at `at`. Only Java nests and intersects classes. */
static const char *skip_class(const char *at)
{
	at += at[1] == '^' ? 2 : 1;
	if (*at == ']')
		return NULL;
	for (; *at != ']'; at++) {
		if (!*at || *at == '[' || starts_with(at, "&&"))
			return NULL;
		if (*at == '\\' && !(at = skip_escape(at)))
			return NULL;
	}
	return at;
}

static bool has_only_common_syntax(const char *text)
{
	for (const char *at = text; *at; at++) {
		if (*at == '\\')
			at = skip_escape(at);
		else if (*at == '[')
			at = skip_class(at);
		else if (*at == '(' ? !is_common_group(at) : starts_with(at, "{,"))
			return false;
		if (!at)
			return false;
	}
	return true;
}

/* Whatever precedes the scheme stays, such as the \Q of a quoted pattern. */
static bool cut_scheme(char *text)
{
	static const char *const schemes[] = { "non-persistent" SCHEME_END,
					       "persistent" SCHEME_END };
	char *rest = strstr(text, SCHEME_END);

	if (!rest)
		return true;
	rest += strlen(SCHEME_END);
	for (size_t i = 0; i < ARRAY_LEN(schemes); i++) {
		size_t len = strlen(schemes[i]);

		if ((size_t)(rest - text) >= len && starts_with(rest - len, schemes[i])) {
			memmove(rest - len, rest, strlen(rest) + 1);
			return !strstr(text, SCHEME_END);
		}
	}
	return false;
}

static pcre2_code *compile(const char *text, size_t len, size_t max_len, struct failure *failure)
{
	char expression[TOPIC_PATTERN_MAX + 1];
	PCRE2_SIZE error_offset;
	int error;

	failure_describe(failure, "the broker does not evaluate this pattern's syntax");
	if (!len || !name_is_text(text, len))
		return NULL;
	snprintf(expression, sizeof(expression), "%.*s", (int)MIN(len, TOPIC_PATTERN_MAX), text);
	if (!cut_scheme(expression))
		return NULL;
	if (len > TOPIC_PATTERN_MAX || strlen(expression) > max_len) {
		failure_describe(failure,
				 "the pattern is over subscriptionPatternMaxLength, %zu bytes",
				 max_len);
		return NULL;
	}
	if (!has_only_common_syntax(expression))
		return NULL;
	return pcre2_compile((PCRE2_SPTR)expression, PCRE2_ZERO_TERMINATED,
			     PCRE2_UTF | PCRE2_ANCHORED | PCRE2_ENDANCHORED, &error, &error_offset,
			     NULL);
}

struct topic_pattern *topic_pattern_compile(const char *text, size_t len, size_t max_len,
					    struct failure *failure)
{
	pcre2_code *code = compile(text, len, max_len, failure);
	if (!code)
		return NULL;

	struct topic_pattern *pattern = HEAP_NEW(struct topic_pattern);

	*pattern = (struct topic_pattern){ code, pcre2_match_context_create(NULL) };
	ASSERT(pattern->limits);
	pcre2_set_match_limit(pattern->limits, MATCH_STEPS);
	pcre2_set_heap_limit(pattern->limits, MATCH_HEAP_KIB);
	return pattern;
}

void topic_pattern_free(struct topic_pattern *pattern)
{
	if (!pattern)
		return;
	pcre2_match_context_free(pattern->limits);
	pcre2_code_free(pattern->code);
	free(pattern);
}

enum pattern_verdict topic_pattern_match(struct topic_pattern *pattern, const char *name)
{
	const char *scheme_end = strstr(name, SCHEME_END);
	const char *subject = scheme_end ? scheme_end + strlen(SCHEME_END) : name;
	/* It keeps the backtracking frames, which thousands of patterns should not each hold. */
	pcre2_match_data *match = pcre2_match_data_create(1, NULL);

	ASSERT(match);

	int result = pcre2_match(pattern->code, (PCRE2_SPTR)subject, PCRE2_ZERO_TERMINATED, 0, 0,
				 match, pattern->limits);
	pcre2_match_data_free(match);
	if (result >= 0)
		return PATTERN_MATCHES;
	return result == PCRE2_ERROR_NOMATCH ? PATTERN_DIFFERS : PATTERN_TOO_COSTLY;
}
