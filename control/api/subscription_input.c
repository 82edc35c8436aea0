#include "control/api/subscription_input.h"

#include <ctype.h>
#include <errno.h>
#include <inttypes.h>

static bool take_name(struct call *call, const char *text, size_t len, char name[HANDLE_NAME_SIZE])
{
	if (len >= HANDLE_NAME_SIZE || !name_is_text(text, len))
		return call_refuse(
			call, HTTP_PRECONDITION_FAILED,
			"a subscription's name must be at most %d bytes of UTF-8 without "
			"control characters",
			HANDLE_NAME_SIZE - 1);
	if (subscription_name_fault(text))
		return call_refuse(call, HTTP_PRECONDITION_FAILED, "%s",
				   subscription_name_fault(text));
	memcpy(name, text, len + 1);
	return true;
}

bool call_take_subscription_name(struct call *call, const char *text, char name[HANDLE_NAME_SIZE])
{
	return take_name(call, text, strlen(text), name);
}

bool call_read_subscription_name(struct call *call, char name[HANDLE_NAME_SIZE])
{
	size_t len = 0;
	char *text = evhttp_uridecode(call->argument, true, &len);
	bool is_valid = take_name(call, text ?: "", len, name);

	free(text);
	return is_valid;
}

bool call_take_number(struct call *call, const char *text, const char *what, int64_t least,
		      int64_t *number)
{
	char *end;

	errno = 0;
	*number = strtoll(text, &end, 10);
	return (isdigit((unsigned char)text[*text == '-']) && !*end && !errno &&
		*number >= least) ||
	       call_refuse(call, HTTP_BADREQUEST,
			   "%s must be a whole number from %" PRId64 " to %" PRId64, what, least,
			   INT64_MAX);
}

bool call_read_boundary(struct call *call, struct message_boundary *boundary)
{
	json_int_t ledger_id, entry_id, batch_index = -1, partition = -1;
	int excluded = false, is_excluded = false;
	json_error_t error;

	if (!call->body)
		return call_refuse(call, HTTP_BADREQUEST, "the body must be a message id");
	if (json_unpack_ex(call->body, &error, 0, "{sIsIs?Is?Is?bs?b}", "ledgerId", &ledger_id,
			   "entryId", &entry_id, "batchIndex", &batch_index, "partitionIndex",
			   &partition, "excluded", &excluded, "isExcluded", &is_excluded))
		return call_refuse(call, HTTP_BADREQUEST, "the body is not a message id: %s",
				   error.text);
	if (ledger_id < -1 || entry_id < -1 || batch_index < -1 || batch_index > INT32_MAX)
		return call_refuse(call, HTTP_BADREQUEST,
				   "the message id has a number that is out of range");
	/* The Go client gives a topic without partitions the index 0. */
	if (partition >= 0 && partition != MAX(call->topic.partition, 0))
		return call_refuse(call, HTTP_PRECONDITION_FAILED,
				   "the message id is another partition's");
	*boundary = (struct message_boundary){ { ledger_id, entry_id },
					       (int32_t)batch_index,
					       excluded || is_excluded };
	return true;
}

bool call_take_properties(struct call *call, json_t *map, struct byte_buffer *properties)
{
	bool is_valid = !map || json_is_null(map) || json_is_object(map);
	size_t start = properties->len;
	const char *key;
	json_t *value;

	json_object_foreach (map, key, value) {
		is_valid &= json_is_string(value);
		byte_buffer_append(properties, key, strlen(key) + 1);
		byte_buffer_append(properties, json_string_value(value) ?: "",
				   json_string_length(value) + 1);
	}
	if (!is_valid)
		return call_refuse(call, HTTP_BADREQUEST, "properties must be a map of strings");
	return properties->len - start <= SUBSCRIPTION_PROPERTIES_MAX ||
	       call_refuse(call, HTTP_BADREQUEST,
			   "a subscription's properties may have at most %zu bytes",
			   (size_t)SUBSCRIPTION_PROPERTIES_MAX);
}

bool call_needs_persistent_topic(struct call *call, const char *action)
{
	return call->topic.persistent ||
	       call_refuse(call, HTTP_BADMETHOD,
			   "cannot %s: a non-persistent topic stores no messages", action);
}

bool call_needs_one_partition(struct call *call, const struct topic_result *topic)
{
	return call_check_result(call, topic) &&
	       (!topic->partitions || call->topic.partition >= 0 ||
		call_refuse(call, HTTP_BADMETHOD, "%s is partitioned: name one partition",
			    call->topic.full));
}

bool call_check_subscription_errand(struct call *call, const struct errand_result *result)
{
	if (result->error == SERVER_SUBSCRIPTION_NOT_FOUND)
		return call_refuse(call, HTTP_NOTFOUND, "%s: %s", call->topic.full, result->reason);
	if (result->error == SERVER_CONSUMER_BUSY)
		return call_refuse(call, HTTP_PRECONDITION_FAILED, "%s: %s", call->topic.full,
				   result->reason);
	return call_check_errand(call, result);
}
