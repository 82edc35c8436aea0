/* What a request about a topic's schemas should lead to, given its history. No I/O; any thread. */
#pragma once

#include "control/policies/in_force.h"
#include "control/schemas/history.h"

/* Bounds the comparisons for one request. A step is about one field against another. */
#define SCHEMA_MAX_STEPS 8000000
#define SCHEMA_LATEST UINT64_MAX

/* Returns text for the caller to free, or NULL with the cause in `failure`. */
typedef char *schema_render_fn(const struct schema_version *versions, size_t count,
			       struct failure *failure);

struct schema_request {
	enum schema_verb {
		SCHEMA_ADMIT_PRODUCER, /* Of type NONE if it has no schema. */
		SCHEMA_ADMIT_CONSUMER,
		SCHEMA_UPLOAD,
		SCHEMA_TEST, /* Would it be compatible? */
		SCHEMA_FIND, /* Which version is identical to it? */
		SCHEMA_GET,
		SCHEMA_LIST,
		SCHEMA_DELETE,
	} verb;
	struct schema schema;     /* Up to FIND. */
	bool topic_is_idle;       /* ADMIT_CONSUMER */
	uint64_t version;         /* GET: a number, or SCHEMA_LATEST. */
	schema_render_fn *render; /* GET and LIST, optional. Runs off the control thread. */
	bool force;               /* DELETE: numbers start at 0 again. */
};

struct schema_policy {
	enum schema_strategy strategy;
	bool auto_updates;
	bool is_enforced;
};

enum schema_status {
	SCHEMA_OK,
	SCHEMA_NOT_FOUND, /* The version, or the topic or its namespace. */
	SCHEMA_INVALID,
	SCHEMA_INCOMPATIBLE,
	SCHEMA_OVERLOADED,
	SCHEMA_STORE_FAILED,
};

struct schema_result {
	enum schema_status status;
	struct failure reason; /* It may quote names from a definition, and cut them short. */
	enum schema_strategy strategy;
	bool has_version;
	uint64_t version;            /* LIST: the latest. */
	const struct schema *schema; /* GET: within the history. */
	char *text;                  /* From render(). */
};

/* The result stands once the changes are stored. Its text and `record` are the caller's. */
struct schema_decision {
	struct schema_result result;
	bool removes_all;
	char *record; /* To add under the history's next number. */
};

void schema_decide(const struct schema_request *request, const struct schema_policy *policy,
		   struct history *history, uint64_t now_ms, struct schema_decision *decision);

/* Sets the status and the reason. Returns false. */
PRINTF_LIKE(3)
bool schema_refuse(struct schema_result *result, enum schema_status status, const char *format,
		   ...);
