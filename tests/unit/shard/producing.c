#include "tests/unit/shard/producing.h"

#include <errno.h>

Pb__Producer producer_request(const char *name, enum access_mode mode)
{
	Pb__Producer request = PB__PRODUCER__INIT;

	request.topic = (ProtobufCBinaryData){ strlen(TOPIC), (uint8_t *)TOPIC };
	request.producer_id = request.request_id = 1;
	PB_SET(&request, producer_name, ((ProtobufCBinaryData){ strlen(name), (uint8_t *)name }));
	PB_SET(&request, access_mode, (int32_t)mode);
	return request;
}

struct peer *rig_request_producer(struct rig *rig, unsigned shard, Pb__Producer request)
{
	struct peer *peer = rig_connect(rig, shard);

	PEER_REQUEST(peer, COMMAND_PRODUCER, producer, &request);
	return peer;
}

const Pb__ProducerSuccess *peer_expect_ready(struct rig *rig, struct peer *peer)
{
	const Pb__ProducerSuccess *success =
		peer_expect(rig, peer, COMMAND_PRODUCER_SUCCESS)->producer_success;

	assert_true(success->producer_ready);
	return success;
}

const char *peer_expect_error(struct rig *rig, struct peer *peer, enum server_error error)
{
	const Pb__Error *refusal = peer_expect(rig, peer, COMMAND_ERROR)->error;

	assert_int_equal(refusal->error, error);
	return refusal->message;
}

int64_t peer_expect_receipt(struct rig *rig, struct peer *peer, uint64_t sequence_id)
{
	const Pb__SendReceipt *receipt = peer_expect(rig, peer, COMMAND_SEND_RECEIPT)->send_receipt;
	int64_t entry_id = (int64_t)receipt->message_id->entry_id;

	assert_int_equal(receipt->sequence_id, sequence_id);
	assert_int_equal(receipt->message_id->ledger_id, entry_id < 0 ? UINT64_MAX : RIG_LEDGER);
	return entry_id;
}

void rig_hang_up(struct rig *rig, struct peer *peer)
{
	peer->hung_up = true;
	rig_settle(rig);
}

void rig_unload(struct rig *rig)
{
	rig_order(rig, rig_owner(rig, TOPIC), MAIL_UNLOAD_TOPIC, TOPIC, true);
	rig_settle(rig);
}

void rig_crash(struct rig *rig)
{
	rig->disk.loses_unsynced = true;
	rig->disk.error = -EIO;
	rig_settle(rig);
	rig->disk.error = 0;
	rig->disk.holds_syncs = false;
}
