/* PRODUCER, SEND and the answers to SEND. */
#pragma once

#include "dataplane/client/handle.h"
#include "dataplane/wire/frame.h"

enum frame_result producing_open(struct connection *connection, const Pb__Producer *request);
enum frame_result producing_send(struct connection *connection, const struct frame *frame);

/* MAIL_RECEIPT or MAIL_PRODUCER_NOTICE. */
void producing_receive(struct handle *producer, const struct mail *mail);
