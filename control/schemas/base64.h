#pragma once

#include "control/schemas/json_text.h"

/* The caller frees the text. */
char *base64_encode(struct span bytes);

/* NULL unless `text` is base64, padded or not. The caller frees the bytes. */
char *base64_decode(const char *text, size_t *len);
