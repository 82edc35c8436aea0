#include "dataplane/base/utc.h"

#include <inttypes.h>
#include <stdbool.h>
#include <stdio.h>

#define DAY_SECONDS 86400
#define DAYS_IN_400_YEARS 146097

static bool is_leap(uint64_t year)
{
	return year % 4 == 0 && (year % 100 != 0 || year % 400 == 0);
}

static unsigned days_in_month(uint64_t year, unsigned month)
{
	static const uint8_t days[] = { 31, 28, 31, 30, 31, 30, 31, 31, 30, 31, 30, 31 };

	return days[month] + (month == 1 && is_leap(year));
}

void utc_format(char text[UTC_TEXT_SIZE], uint64_t wall_ms)
{
	uint64_t days = wall_ms / 1000 / DAY_SECONDS, year = 1970 + days / DAYS_IN_400_YEARS * 400;
	unsigned second = wall_ms / 1000 % DAY_SECONDS, day = days % DAYS_IN_400_YEARS, month = 0;

	while (day >= days_in_month(year, month)) {
		day -= days_in_month(year, month);
		month = (month + 1) % 12;
		year += !month;
	}
	snprintf(text, UTC_TEXT_SIZE, "%" PRIu32 "-%02u-%02uT%02u:%02u:%02u.%03uZ", (uint32_t)year,
		 (uint8_t)(month + 1), (uint8_t)(day + 1), second / 3600, second / 60 % 60,
		 second % 60, (unsigned)(wall_ms % 1000));
}
