#include "control/ctl/session.h"

#include <stdarg.h>
#include <stdlib.h>

#include "dataplane/base/assert.h"

#define DEFAULT_SOCKET "./data/control.sock"
#define CONNECT_TIMEOUT_SECONDS 10L
#define REQUEST_TIMEOUT_SECONDS 60L

static enum status refuse_unreachable(struct session *session, const char *cause)
{
	return failure_set(&session->failure, STATUS_UNAVAILABLE,
			   "cannot reach a broker at %.300s: %s", session->where, cause);
}

static enum status use_socket(struct session *session)
{
	/* libcurl does not say why a connection failed, and these are the usual causes. */
	int err = access(session->where, W_OK) ? -errno
					       : socket_path_open(&session->socket, session->where);
	if (err)
		return refuse_unreachable(session, strerror(-err));
	session->base_url = "http://localhost";
	curl_easy_setopt(session->curl, CURLOPT_UNIX_SOCKET_PATH, session->socket.address.sun_path);
	curl_easy_setopt(session->curl, CURLOPT_NOPROXY, "*");
	return STATUS_OK;
}

enum status session_open(struct session *session, const struct invocation *invocation)
{
	const char *url = invocation->options[OPTION_URL];

	*session = (struct session){
		.invocation = invocation,
		.curl = curl_easy_init(),
		.where = url ?: invocation->options[OPTION_SOCKET] ?: DEFAULT_SOCKET,
		.base_url = url,
		.socket.directory_fd = -1,
	};
	if (!session->curl)
		return failure_set(&session->failure, STATUS_FAILED, "cannot start libcurl");
	curl_easy_setopt(session->curl, CURLOPT_PROTOCOLS_STR, "http,https");
	curl_easy_setopt(session->curl, CURLOPT_CONNECTTIMEOUT, CONNECT_TIMEOUT_SECONDS);
	curl_easy_setopt(session->curl, CURLOPT_TIMEOUT, REQUEST_TIMEOUT_SECONDS);
	if (!url)
		return use_socket(session);
	if (strstr(url, "://") && strncasecmp(url, "http", strlen("http")) != 0)
		return failure_set(&session->failure, STATUS_USAGE,
				   "--url takes the web port's URL, as in http://localhost:8080");
	return STATUS_OK;
}

void session_close(struct session *session)
{
	curl_easy_cleanup(session->curl);
	socket_path_close(&session->socket);
}

enum status status_of_http(long code)
{
	switch (code) {
	case 404:
		return STATUS_NOT_FOUND;
	case 409:
		return STATUS_CONFLICT;
	case 501:
		return STATUS_UNSUPPORTED;
	case 503:
		return STATUS_UNAVAILABLE;
	default:
		return code / 100 == 2   ? STATUS_OK
		       : code / 100 == 4 ? STATUS_REFUSED
					 : STATUS_FAILED;
	}
}

static json_t *decode_body(const char *type, const char *text, size_t len)
{
	if (!len)
		return json_null();
	return type && strstr(type, "json") ? json_loadb(text, len, JSON_DECODE_ANY, NULL)
					    : json_stringn(text, len);
}

static enum status read_reply(struct session *session, const char *text, size_t len, json_t **reply)
{
	const char *type = NULL;
	long code = 0;

	curl_easy_getinfo(session->curl, CURLINFO_RESPONSE_CODE, &code);
	curl_easy_getinfo(session->curl, CURLINFO_CONTENT_TYPE, &type);

	json_t *value = decode_body(type, text, len);
	const char *reason = json_string_value(json_object_get(value, "reason"));
	enum status status = status_of_http(code);

	if (status && reason)
		failure_describe(&session->failure, "%s", reason);
	else if (status || !value)
		status = failure_set(&session->failure, STATUS_FAILED,
				     "%.300s gave HTTP %ld without a readable answer",
				     session->where, code);
	else if (reply)
		*reply = json_incref(value);
	json_decref(value);
	return status;
}

static enum status exchange(struct session *session, const char *method, const char *url,
			    const char *body, json_t **reply)
{
	struct curl_slist *headers = curl_slist_append(NULL, "Content-Type: application/json");
	char *text = NULL;
	size_t len = 0;
	FILE *received = open_memstream(&text, &len);

	ASSERT(received);
	curl_easy_setopt(session->curl, CURLOPT_URL, url);
	curl_easy_setopt(session->curl, CURLOPT_HTTPGET, 1L);
	if (body)
		curl_easy_setopt(session->curl, CURLOPT_COPYPOSTFIELDS, body);
	curl_easy_setopt(session->curl, CURLOPT_CUSTOMREQUEST, method);
	curl_easy_setopt(session->curl, CURLOPT_HTTPHEADER, headers);
	curl_easy_setopt(session->curl, CURLOPT_WRITEDATA, received);

	CURLcode code = curl_easy_perform(session->curl);
	fclose(received);

	enum status status = code ? refuse_unreachable(session, curl_easy_strerror(code))
				  : read_reply(session, text, len, reply);
	curl_slist_free_all(headers);
	free(text);
	return status;
}

enum status session_request(struct session *session, const char *method, json_t *body,
			    json_t **reply, const char *path_format, ...)
{
	char *encoded = body ? json_dumps(body, JSON_ENCODE_ANY) : NULL, *path, *url;
	int base_len = (int)strlen(session->base_url);
	va_list arguments;

	va_start(arguments, path_format);
	int len = vasprintf(&path, path_format, arguments);
	va_end(arguments);
	ASSERT(len >= 0);

	while (base_len && session->base_url[base_len - 1] == '/')
		base_len--;
	len = asprintf(&url, "%.*s%s", base_len, session->base_url, path);
	ASSERT(len >= 0);

	enum status status = exchange(session, method, url, encoded, reply);
	json_decref(body);
	free(encoded);
	free(path);
	free(url);
	return status;
}

void topic_path(const struct topic_name *topic, char path[TOPIC_PATH_SIZE])
{
	char *local = curl_easy_escape(NULL, topic->full + topic->local_at, 0);

	ASSERT(local);
	snprintf(path, TOPIC_PATH_SIZE, "%s/%.*s/%s",
		 topic->persistent ? "persistent" : "non-persistent", topic->namespace_len,
		 topic->full + topic->namespace_at, local);
	curl_free(local);
}
