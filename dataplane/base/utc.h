/* Times as text. The C library's calendar takes a lock, which a poll core must not. */
#pragma once

#include <stdint.h>

#define UTC_TEXT_SIZE 40

/* Milliseconds since 1970, as "2026-01-31T23:59:59.999Z". */
void utc_format(char text[UTC_TEXT_SIZE], uint64_t wall_ms);
