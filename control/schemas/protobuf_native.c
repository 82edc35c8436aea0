#include "control/schemas/protobuf_native.h"

#include <stdlib.h>
#include <string.h>

#include "dataplane/base/base64.h"
#include "dataplane/base/heap.h"
#include "dataplane/wire/protobuf.h"

/* Field numbers in Protocol Buffers' descriptor.proto. */
#define NAME 1 /* Of a file and of a message. */
#define SET_FILE 1
#define FILE_PACKAGE 2
#define FILE_MESSAGE 4
#define MESSAGE_NESTED 3

static bool next_field(struct field_reader *reader, unsigned number, struct span *found)
{
	struct field field;

	while (field_next(reader, &field)) {
		if (field.tag == BYTES_TAG(number)) {
			*found = (struct span){ (const char *)field.bytes, field.value };
			return true;
		}
	}
	return false;
}

static struct field_reader reader_of(struct span message)
{
	return field_reader_of((const uint8_t *)message.bytes, message.len);
}

static struct span text_field(struct span message, unsigned number)
{
	struct field_reader reader = reader_of(message);
	struct span text = { "", 0 };

	next_field(&reader, number, &text);
	return text;
}

/* Moves `*descriptor` to the one inside it that has that name. */
static bool enter(struct span *descriptor, unsigned number, struct span name)
{
	for (struct field_reader reader = reader_of(*descriptor);
	     next_field(&reader, number, descriptor);)
		if (span_equal(text_field(*descriptor, NAME), name))
			return true;
	return false;
}

static char *find_root(struct span descriptor, const char *file, const char *path,
		       struct failure *failure)
{
	if (!enter(&descriptor, SET_FILE, span_of(file)))
		return failure_set(failure, NULL, "fileDescriptorSet lacks the root file");

	struct span package = text_field(descriptor, FILE_PACKAGE);
	unsigned number = FILE_MESSAGE;

	if (strlen(path) > package.len && memcmp(path, package.bytes, package.len) == 0 &&
	    path[package.len] == '.')
		path += package.len + 1;
	for (const char *part = path; part; number = MESSAGE_NESTED) {
		size_t len = strcspn(part, ".");

		if (!enter(&descriptor, number, (struct span){ part, len }))
			return failure_set(failure, NULL, "the root file lacks the root message");
		part = part[len] ? part + len + 1 : NULL;
	}

	char *name = heap_alloc(package.len + strlen(path) + 2);
	sprintf(name, "%.*s%s%s", (int)package.len, package.bytes, package.len ? "." : "", path);
	return name;
}

char *protobuf_native_root(struct span data, struct failure *failure)
{
	json_t *document = json_loadb(data.bytes, data.len, 0, NULL);
	const char *encoded, *file, *message;
	char *set = NULL, *name = NULL;
	size_t len;

	if (json_unpack(document, "{s:s,s:s,s:s}", "fileDescriptorSet", &encoded,
			"rootFileDescriptorName", &file, "rootMessageTypeName", &message))
		failure_describe(failure, "it must be JSON with the strings fileDescriptorSet, "
					  "rootFileDescriptorName and rootMessageTypeName");
	else if ((set = base64_decode(encoded, &len)))
		name = find_root((struct span){ set, len }, file, message, failure);
	else
		failure_describe(failure, "fileDescriptorSet is not base64");
	free(set);
	json_decref(document);
	return name;
}
