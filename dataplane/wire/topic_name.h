/* Pulsar's topic names. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

#include "dataplane/base/failure.h"

/* In bytes: a full name without any "-partition-N", and then with it and a NUL. */
#define TOPIC_BASE_NAME_MAX 480
#define TOPIC_NAME_SIZE 512

#define TOPIC_PARTITION_INFIX "-partition-"

/* "persistent://tenant/namespace/local-partition-3". Lengths and offsets are within `full`. */
struct topic_name {
	bool persistent;
	int32_t partition;     /* -1 if the name is not a partition's. */
	uint16_t namespace_at; /* "tenant/namespace" */
	uint16_t namespace_len;
	uint16_t local_at;
	uint16_t base_len; /* Without a partition's suffix. */
	uint16_t len;
	char full[TOPIC_NAME_SIZE];
};

/*
 * Takes a full name or a short one. Returns 0; -ENOTSUP for Pulsar's legacy and scalable names; or
 * -EINVAL. `failure` then says why.
 */
int topic_name_parse(struct topic_name *name, const char *text, struct failure *failure);

/* The same for bytes from the wire, which may hold anything. */
int topic_name_parse_bytes(struct topic_name *name, const char *bytes, size_t len,
			   struct failure *failure);

/* The partitioned topic's, if `name` is a partition's; otherwise a copy. */
void topic_name_of_base(struct topic_name *base, const struct topic_name *name);

/* `base` is not itself a partition. */
void topic_name_of_partition(struct topic_name *name, const struct topic_name *base, int32_t index);

/* Beyond being text. NULL if a subscription may be so named; otherwise why not. */
const char *subscription_name_fault(const char *name);

/* A tenant, a cluster or a namespace's own part. */
bool name_part_is_valid(const char *text, size_t len);

/* UTF-8 without control characters, which is what any name that we store or show must be. */
bool name_is_text(const char *text, size_t len);

/* Unless it is such text, puts a question mark for each byte that is not so by itself. */
void name_force_text(char *text);
