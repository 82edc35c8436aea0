#include "control/schemas/base64.h"

#include <stdint.h>
#include <stdlib.h>
#include <string.h>

#include "dataplane/base/heap.h"

static const char digits[] = "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789+/";

char *base64_encode(struct span bytes)
{
	char *text = heap_alloc((bytes.len + 2) / 3 * 4 + 1), *at = text;

	for (size_t i = 0; i < bytes.len; i += 3) {
		size_t left = bytes.len - i;
		uint32_t group = 0;

		for (size_t j = 0; j < 3; j++)
			group = group << 8 | (j < left ? (uint8_t)bytes.bytes[i + j] : 0);
		for (size_t j = 0; j < 4; j++)
			*at++ = j <= left ? digits[group >> (18 - 6 * j) & 63] : '=';
	}
	*at = '\0';
	return text;
}

char *base64_decode(const char *text, size_t *len)
{
	size_t count = strspn(text, digits), padding = strspn(text + count, "=");

	if (text[count + padding] || count % 4 == 1)
		return NULL;

	char *bytes = heap_alloc(count + 1);
	uint32_t group = 0;

	*len = 0;
	for (size_t i = 0; i < count; i++) {
		group = group << 6 | (uint32_t)(strchr(digits, text[i]) - digits);
		if (i % 4)
			bytes[(*len)++] = (char)(group >> (6 - 2 * (i % 4)));
	}
	return bytes;
}
