#include "control/api/routes.h"

static void reply_done(void *call, const struct topic_result *result)
{
	if (call_check_result(call, result))
		call_reply_no_content(call);
}

static bool check_no_properties(struct call *call, const json_t *properties)
{
	if (properties && !json_is_null(properties) && !json_is_object(properties))
		return call_refuse(call, HTTP_BADREQUEST, "properties must be a JSON object");
	return !json_object_size(properties) ||
	       call_refuse(call, HTTP_NOTIMPLEMENTED, "Blitzar does not support topic properties");
}

void route_create_topic(struct call *call)
{
	if (check_no_properties(call, call->body))
		call_submit(call, (struct topic_request){ .verb = TOPIC_CREATE }, reply_done);
}

void route_create_partitioned_topic(struct call *call)
{
	json_t *number =
		json_is_object(call->body) ? json_object_get(call->body, "partitions") : call->body;
	json_int_t count = json_integer_value(number);
	uint32_t limit = settings_partition_limit(call_settings(call));

	if (!json_is_integer(number))
		call_refuse(call, HTTP_BADREQUEST,
			    "the body must be the number of partitions, or {\"partitions\": N}");
	else if (count < 1 || count > limit)
		call_refuse(call, HTTP_NOT_ACCEPTABLE,
			    "the number of partitions must be from 1 to %u", limit);
	else if (check_no_properties(call, json_object_get(call->body, "properties")))
		call_submit(call,
			    (struct topic_request){ .verb = TOPIC_CREATE,
						    .partitions = (uint32_t)count },
			    reply_done);
}

static void delete_topic(struct call *call, bool partitioned)
{
	struct topic_request request = { .verb = TOPIC_DELETE, .partitioned = partitioned };

	if (call_read_flag(call, "force", &request.force))
		call_submit(call, request, reply_done);
}

void route_delete_topic(struct call *call)
{
	delete_topic(call, false);
}

void route_delete_partitioned_topic(struct call *call)
{
	delete_topic(call, true);
}

void route_unload_topic(struct call *call)
{
	call_submit(call, (struct topic_request){ .verb = TOPIC_UNLOAD }, reply_done);
}

static void reply_count(void *call, const struct topic_result *result)
{
	if (call_check_result(call, result))
		call_reply_json(call, json_pack("{s:i}", "partitions", (int)result->partitions));
}

void route_count_partitions(struct call *call)
{
	struct topic_request request = { .verb = TOPIC_COUNT };

	if (call_read_flag(call, "checkAllowAutoCreation", &request.may_create))
		call_submit(call, request, reply_count);
}
