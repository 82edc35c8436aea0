/* Writes a whole segment from start to seal, with blocking calls. Each returns 0 or -errno. */
#pragma once

#include "control/storage/segment_files.h"

/* `fd` is -1 while there is no file. */
struct segment_builder {
	const struct segment_files *files;
	uint64_t segment;
	int fd;
	uint32_t len; /* Of the file, and so the offset of `commit`. */
	uint8_t *commit;
	size_t commit_len, commit_capacity;
};

/* Close even if it failed. */
int segment_builder_open(struct segment_builder *builder, const struct segment_files *files,
			 uint64_t segment, struct failure *failure);

int segment_builder_add(struct segment_builder *builder, const struct record *record,
			uint32_t *offset, struct failure *failure);

/* The file and its name are durable on return. */
int segment_builder_seal(struct segment_builder *builder, struct failure *failure);

/* Leaves the file. */
void segment_builder_close(struct segment_builder *builder);
