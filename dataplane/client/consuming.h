/* SUBSCRIBE, a consumer's requests, and the messages that it is sent. */
#pragma once

#include "dataplane/client/handle.h"
#include "dataplane/wire/frame.h"

#define UNKNOWN_CONSUMER_TEXT "this connection has no such consumer"

enum frame_result consuming_open(struct connection *connection, const Pb__Subscribe *request);
enum frame_result consuming_flow(struct connection *connection, const struct frame *frame);
enum frame_result consuming_acknowledge(struct connection *connection, const struct frame *frame);
void consuming_output_ack_response(struct connection *connection, uint64_t consumer_id,
				   uint64_t request_id, enum server_error error, const char *text);

/* REDELIVER, UNSUBSCRIBE, SEEK, GET_LAST_MESSAGE_ID or CONSUMER_STATS. */
enum frame_result consuming_request(struct connection *connection, const Pb__Command *command);

void consuming_receive_entry(struct handle *consumer, const struct deliver *head,
			     const uint8_t *entry, size_t len);

/* An answer to one of those requests or to an ACK, or MAIL_CONSUMER_NOTICE. */
void consuming_receive(struct handle *consumer, const struct mail *mail);
