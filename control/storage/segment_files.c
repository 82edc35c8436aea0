#include "control/storage/segment_files.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <stdalign.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <sys/statvfs.h>
#include <unistd.h>

struct file_name {
	char text[32];
};

static struct file_name name_of(uint64_t segment)
{
	struct file_name name;

	snprintf(name.text, sizeof(name.text), SEGMENT_FILE_FORMAT, segment);
	return name;
}

int segment_file_failure(const struct segment_files *files, uint64_t segment, const char *action,
			 struct failure *failure)
{
	return failure_set(failure, -errno, "cannot %s %s/" SEGMENT_FILE_FORMAT ": %m", action,
			   files->path, segment);
}

int write_fully(int fd, const uint8_t *bytes, size_t len, off_t offset)
{
	for (size_t done = 0; done < len;) {
		ssize_t wrote = pwrite(fd, bytes + done, len - done, offset + (off_t)done);

		if (wrote < 0)
			return -1;
		done += wrote;
	}
	return 0;
}

int segment_files_list(const struct segment_files *files, struct fifo *ids, struct failure *failure)
{
	struct dirent **names;
	int count = scandirat(files->directory, ".", &names, NULL, NULL);

	if (count < 0)
		return failure_set(failure, -errno, "cannot list %s: %m", files->path);
	for (int i = 0; i < count; i++) {
		uint64_t segment = strtoull(names[i]->d_name, NULL, 16);

		if (strcmp(names[i]->d_name, name_of(segment).text) == 0)
			*(uint64_t *)fifo_push(ids) = segment;
		free(names[i]);
	}
	free(names);
	return 0;
}

static int open_direct(const struct segment_files *files, uint64_t segment, int flags)
{
	int fd = openat(files->directory, name_of(segment).text, flags | O_CLOEXEC, 0666);

	/* A filesystem without it refuses, and is as durable through the page cache. */
	if (fd >= 0)
		fcntl(fd, F_SETFL, O_DIRECT);
	return fd;
}

/*
 * The kernel may finish a killed process's writes after it has let go of the directory's lock.
 * They keep this one held, so that recovery waits for them.
 */
static int lock_for_writing(int fd)
{
	return flock(fd, LOCK_EX);
}

/* Reserves the blocks without writing them, which would hold up the first append. */
static int set_length(int fd, size_t len)
{
	return fallocate(fd, 0, 0, (off_t)len) && errno != EOPNOTSUPP ? -1
								      : ftruncate(fd, (off_t)len);
}

void segment_file_delete(const struct segment_files *files, uint64_t segment)
{
	if (unlinkat(files->directory, name_of(segment).text, 0) && errno != ENOENT)
		warnings_add(files->warnings, "cannot delete %s/" SEGMENT_FILE_FORMAT ": %m",
			     files->path, segment);
}

static uint64_t take_spare(struct segment_files *files)
{
	uint64_t spare = *(uint64_t *)fifo_at(&files->spares, 0);

	fifo_pop(&files->spares);
	return spare;
}

static int write_header(const struct segment_files *files, uint64_t segment, int fd)
{
	alignas(DISK_BLOCK) uint8_t header[DISK_BLOCK];

	segment_header_encode(header, segment, segment_generation(files->salt, segment));
	return write_fully(fd, header, sizeof(header), 0);
}

static int give_up_creating(const struct segment_files *files, uint64_t segment, int fd,
			    struct failure *failure)
{
	int err = segment_file_failure(files, segment, "create", failure);

	if (fd >= 0)
		close(fd);
	segment_file_delete(files, segment);
	return err;
}

int segment_file_prepare(struct segment_files *files, uint64_t segment, size_t len,
			 struct failure *failure)
{
	files->idle_surveys = 0;
	/* If the spare has gone, a new file does as well. */
	if (files->spares.count)
		renameat(files->directory, name_of(take_spare(files)).text, files->directory,
			 name_of(segment).text);
	int fd = open_direct(files, segment, O_RDWR | O_CREAT);

	if (fd >= 0 && !lock_for_writing(fd) && !set_length(fd, len) &&
	    !write_header(files, segment, fd) && !fsync(fd) && !fsync(files->directory))
		return fd;
	return give_up_creating(files, segment, fd, failure);
}

int segment_file_create(const struct segment_files *files, uint64_t segment,
			struct failure *failure)
{
	int fd = open_direct(files, segment, O_WRONLY | O_CREAT | O_TRUNC);

	if (fd >= 0 && !write_header(files, segment, fd))
		return fd;
	return give_up_creating(files, segment, fd, failure);
}

static int check_header(const struct segment_files *files, uint64_t segment, int fd,
			struct failure *failure)
{
	alignas(DISK_BLOCK) uint8_t header[DISK_BLOCK] = { 0 };
	uint32_t version;

	if (pread(fd, header, sizeof(header), 0) < 0)
		return segment_file_failure(files, segment, "read", failure);
	int err = segment_header_check(header, segment, segment_generation(files->salt, segment),
				       &version);

	if (err == -EPROTONOSUPPORT)
		failure_describe(failure,
				 "%s/" SEGMENT_FILE_FORMAT
				 " has format version %u, and this broker reads only version %d",
				 files->path, segment, version, STORE_FORMAT_VERSION);
	else if (err)
		failure_describe(failure, "%s/" SEGMENT_FILE_FORMAT " is damaged at offset 0",
				 files->path, segment);
	return err;
}

int segment_file_open(const struct segment_files *files, uint64_t segment, int access,
		      struct failure *failure)
{
	int fd = open_direct(files, segment, access);

	if (fd < 0)
		return segment_file_failure(files, segment, "open", failure);
	int err = access == O_RDWR && lock_for_writing(fd)
			  ? segment_file_failure(files, segment, "lock", failure)
			  : check_header(files, segment, fd, failure);

	if (!err)
		return fd;
	close(fd);
	return err;
}

void segment_file_shorten(const struct segment_files *files, int fd, uint32_t len)
{
	if (len < files->segment_bytes / 2 && ftruncate(fd, len))
		warnings_add(files->warnings, "cannot shorten a segment in %s: %m", files->path);
}

void segment_file_retire(struct segment_files *files, uint64_t segment)
{
	struct stat status;

	if (files->spares.count < files->spares_max &&
	    !fstatat(files->directory, name_of(segment).text, &status, 0) &&
	    (size_t)status.st_size >= files->segment_bytes)
		*(uint64_t *)fifo_push(&files->spares) = segment;
	else
		segment_file_delete(files, segment);
}

void segment_files_delete_spares(struct segment_files *files)
{
	while (files->spares.count)
		segment_file_delete(files, take_spare(files));
}

uint64_t segment_files_free_bytes(const struct segment_files *files)
{
	struct statvfs status;

	return fstatvfs(files->directory, &status) ? 0
						   : (uint64_t)status.f_bavail * status.f_frsize;
}

void segment_files_close(struct segment_files *files)
{
	segment_files_delete_spares(files);
	fifo_clear(&files->spares);
	if (files->directory >= 0)
		close(files->directory);
	free(files->path);
}
