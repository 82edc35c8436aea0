#include "dataplane/base/base64.h"

#include <stdint.h>
#include <stdlib.h>
#include <string.h>

#include "dataplane/base/heap.h"

static const char digits[] = "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789+/";

char *base64_encode(const void *bytes, size_t len)
{
	char *text = heap_alloc((len + 2) / 3 * 4 + 1), *at = text;

	for (size_t i = 0; i < len; i += 3) {
		size_t left = len - i;
		uint32_t group = 0;

		for (size_t j = 0; j < 3; j++)
			group = group << 8 | (j < left ? ((const uint8_t *)bytes)[i + j] : 0);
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
	*len = base64_decode_start(bytes, text, count);
	return bytes;
}

size_t base64_decode_start(void *decoded, const void *text, size_t text_len)
{
	uint8_t *at = decoded;
	uint32_t group = 0;

	for (size_t i = 0; i < text_len; i++) {
		const char *digit = memchr(digits, ((const uint8_t *)text)[i], sizeof(digits) - 1);

		if (!digit)
			break;
		group = group << 6 | (uint32_t)(digit - digits);
		if (i % 4)
			*at++ = (uint8_t)(group >> (6 - 2 * (i % 4)));
	}
	return (size_t)(at - (uint8_t *)decoded);
}
