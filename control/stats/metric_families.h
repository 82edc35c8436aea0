/* The metrics that come from a survey: their names, and where a series finds its value. */
#pragma once

#include <stddef.h>
#include <stdint.h>

enum series_scope {
	OF_BROKER, /* These four are read from a struct topic_figures. */
	OF_NAMESPACE,
	OF_TOPIC,
	OF_OTHER_TOPICS, /* Those of a namespace that have no series of their own. */
	OF_SUBSCRIPTION, /* struct subscription_figures */
	OF_SCRAPE,       /* struct omissions */
	SERIES_SCOPE_COUNT,
};

/* How many have no series of their own. */
struct omissions {
	uint64_t topics, subscriptions;
};

struct metric_family {
	const char *name, *type;
	unsigned scopes; /* A bit for each. */
	enum field_type {
		FIELD_INTEGER,
		FIELD_REAL,
		FIELD_FLAG,
	} field_type;
	size_t offset;
	const char *help;
};

/* Ends with an entry of zeros. */
extern const struct metric_family metric_families[];
