#include "dataplane/client/unsupported.h"

#include "dataplane/client/connection.h"
#include "dataplane/client/output.h"
#include "dataplane/wire/protobuf.h"
#include "dataplane/wire/topic_name.h"

#define SCHEMAS_REFUSAL "schemas are not supported; use the bytes schema"

static const struct unsupported_request {
	uint32_t first_type, last_type;
	unsigned request_id_field;
	/* Clients await some refusals in the request's own response. */
	enum command_type response;
	const char *text;
} requests[] = {
	{ COMMAND_GET_TOPICS_OF_NAMESPACE, COMMAND_GET_TOPICS_OF_NAMESPACE, 1, COMMAND_ERROR,
	  "pattern subscriptions, and listing a namespace's topics on this port, are not "
	  "supported" },
	{ COMMAND_GET_SCHEMA, COMMAND_GET_SCHEMA, 1, COMMAND_GET_SCHEMA_RESPONSE, SCHEMAS_REFUSAL },
	{ COMMAND_GET_OR_CREATE_SCHEMA, COMMAND_GET_OR_CREATE_SCHEMA, 1,
	  COMMAND_GET_OR_CREATE_SCHEMA_RESPONSE, SCHEMAS_REFUSAL },
	{ 50, 63, 1, COMMAND_ERROR, TRANSACTIONS_REFUSAL },
	{ 64, 67, 1, COMMAND_ERROR, "topic list watchers are not supported" },
	{ 70, 81, 1, COMMAND_ERROR, "scalable topics are not supported" },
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

static void refuse(struct connection *connection, const struct unsupported_request *request,
		   uint64_t request_id)
{
	output_result(connection, request_id, SERVER_NOT_ALLOWED, request->text);
}

enum frame_result unsupported_refuse(struct connection *connection, const struct frame *frame)
{
	for (size_t i = 0; i < ARRAY_LEN(requests); i++) {
		const struct unsupported_request *request = &requests[i];
		uint64_t request_id;

		if (frame->type < request->first_type || frame->type > request->last_type)
			continue;
		if (!find_varint(frame, request->request_id_field, &request_id))
			return connection_fail_malformed(
				connection, "a command of type %u has no request id", frame->type);
		refuse(connection, request, request_id);
		return FRAME_TAKEN;
	}
	return connection_fail_out_of_order(connection, "a command of type %u is no known request",
					    frame->type);
}
