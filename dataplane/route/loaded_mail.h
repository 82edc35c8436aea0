/* The control plane asks a shard which partitions it has in memory, a page at a time. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

/* The partitions that one page looks at, which bounds a shard's step and the answer's size. */
#define LOADED_PAGE_SLOTS 256

/* MAIL_LIST_LOADED. The tail is the text "tenant/namespace", or an empty one for all. */
struct loaded_query {
	uint64_t token;
	uint32_t from; /* 0, or the last page's `next`. */
};

/*
 * MAIL_LOADED_LISTED. The tail is full names, each with its NUL. A partition that is in memory from
 * the first query to the last is in one page.
 */
struct loaded_page {
	uint64_t token;
	uint32_t next;
	bool is_last;
};
