/* RFC 4648's base64. */
#pragma once

#include <stddef.h>

/* The caller frees the text. */
char *base64_encode(const void *bytes, size_t len);

/* NULL unless `text` is base64, padded or not. The caller frees the bytes. */
char *base64_decode(const char *text, size_t *len);

/* Decodes up to the first byte that is no digit, into room for `text_len`. Returns the length. */
size_t base64_decode_start(void *decoded, const void *text, size_t text_len);
