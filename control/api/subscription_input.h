/* What the routes for subscriptions and messages read from a call. Each is false once it has
 * refused. */
#pragma once

#include "control/api/call.h"
#include "dataplane/base/byte_buffer.h"
#include "dataplane/route/subscription_mail.h"

bool call_take_subscription_name(struct call *call, const char *text, char name[HANDLE_NAME_SIZE]);

/* A topic's routes carry the name in `argument`, and Pulsar's clients encode it twice there. */
bool call_read_subscription_name(struct call *call, char name[HANDLE_NAME_SIZE]);

/* A decimal from `least` to INT64_MAX. `what` names it in the refusal. */
bool call_take_number(struct call *call, const char *text, const char *what, int64_t least,
		      int64_t *number);

/* The body's message id, as the gap before it or, if it is excluded, after it. */
bool call_read_boundary(struct call *call, struct message_boundary *boundary);

/* Appends a map of strings, or nothing for NULL or null, in subscription_mail.h's form. */
bool call_take_properties(struct call *call, json_t *map, struct byte_buffer *properties);

/* `action` completes "cannot ...". */
bool call_needs_persistent_topic(struct call *call, const char *action);

/* Also checks that the topic was found. */
bool call_needs_one_partition(struct call *call, const struct topic_result *topic);

/* As call_check_errand(), with the statuses of subscription_mail.h's errors. */
bool call_check_subscription_errand(struct call *call, const struct errand_result *result);
