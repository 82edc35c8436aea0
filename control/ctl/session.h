/* One run's connection to the broker. */
#pragma once

#include <curl/curl.h>
#include <jansson.h>

#include "control/ctl/invocation.h"
#include "control/socket_path.h"

struct session {
	const struct invocation *invocation;
	struct failure failure; /* The cause of any status but STATUS_OK. */

	CURL *curl;
	const char *where; /* The socket or the URL, as the user knows it. */
	const char *base_url;
	struct socket_path socket;
};

/* Close it whatever this returns. */
enum status session_open(struct session *session, const struct invocation *invocation);
void session_close(struct session *session);

/*
 * Takes `body`, which may be NULL. After STATUS_OK the caller owns `*reply`, in which an answer in
 * plain text is a string and an empty one is null; `reply` may be NULL too.
 */
PRINTF_LIKE(5)
enum status session_request(struct session *session, const char *method, json_t *body,
			    json_t **reply, const char *path_format, ...);

/* "SCHEME/TENANT/NAMESPACE/LOCAL", encoded. */
#define TOPIC_PATH_SIZE (3 * TOPIC_NAME_SIZE)
void topic_path(const struct topic_name *topic, char path[TOPIC_PATH_SIZE]);

enum status status_of_http(long code);
