#include "dataplane/route/producer_mail.h"

const char *send_refusal_text(enum send_outcome outcome)
{
	static const char *const texts[] = {
		[SEND_BAD_CHECKSUM] = "the message does not match its checksum",
		[SEND_TOO_LARGE] = "the message is larger than maxMessageSize",
		[SEND_TRANSACTIONAL] = TRANSACTIONS_REFUSAL,
		[SEND_CHUNKED] = "chunked messages are not supported",
		[SEND_DELAYED] = "delayed delivery is not supported",
		[SEND_REPLICATED] = "geo-replication markers are not supported",
	};

	return texts[outcome];
}
