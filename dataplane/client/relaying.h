/* A connection's end of relay_mail.h. */
#pragma once

#include "dataplane/client/model.h"
#include "dataplane/wire/frame.h"

/*
 * Connections pause at these. They are low because a request or its answer may be as large as a
 * message. One request always fits the bytes.
 */
#define MAX_RELAYED_PER_CONNECTION 4
#define MAX_RELAYED_PER_SHARD 64
#define MAX_RELAYED_BYTES (4 * MIB)

/* frame_unpack() has accepted the frame. */
enum frame_result relaying_forward(struct connection *connection, const struct frame *frame);

/* Takes MAIL_RELAY_ANSWER and MAIL_RELAY_PUSH. */
void relaying_receive(struct clients *clients, const struct mail *mail);

/* Just before the connection is freed. */
void relaying_end(struct connection *connection);
