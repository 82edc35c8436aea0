#include "dataplane/client/unsupported.h"

#include "dataplane/client/connection.h"
#include "dataplane/client/output.h"
#include "dataplane/wire/protobuf.h"
#include "dataplane/wire/topic_name.h"

/* Each of these has its request id there. */
#define REQUEST_ID_FIELD 1

static const struct unsupported_request {
	uint32_t first_type, last_type;
	const char *text;
} requests[] = {
	{ 50, 63, TRANSACTIONS_REFUSAL },
	{ 70, 81, "scalable topics (topic://) are not supported" },
};

static bool find_varint(const struct frame *frame, unsigned number, uint64_t *value)
{
	struct field_reader reader = field_reader_of(frame->body, frame->body_len);
	struct field field;

	while (field_next(&reader, &field)) {
		if (field.tag == VARINT_TAG(number)) {
			*value = field.value;
			return true;
		}
	}
	return false;
}

enum frame_result unsupported_refuse(struct connection *connection, const struct frame *frame)
{
	for (size_t i = 0; i < ARRAY_LEN(requests); i++) {
		const struct unsupported_request *request = &requests[i];
		uint64_t request_id;

		if (frame->type < request->first_type || frame->type > request->last_type)
			continue;
		if (!find_varint(frame, REQUEST_ID_FIELD, &request_id))
			return connection_fail_malformed(
				connection, "a command of type %u has no request id", frame->type);
		output_result(connection, request_id, SERVER_NOT_ALLOWED, request->text);
		return FRAME_TAKEN;
	}
	return connection_fail_out_of_order(connection, "a command of type %u is no known request",
					    frame->type);
}
