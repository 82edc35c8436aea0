/* Three real shards in one thread, with the test as their clients, disk, clock and control plane.
 */
#pragma once

#include "tests/unit/testing.h"

#include "dataplane/route/consumer_mail.h"
#include "dataplane/route/producer_mail.h"
#include "dataplane/shard/shard.h"
#include "dataplane/wire/frame.h"
#include "tests/unit/shard/memory_store.h"
#include "tests/unit/shard/memory_transport.h"

#define RIG_SHARDS 3
#define RIG_SHARD_PORT_BASE 9999
#define RIG_PENDING_SENDS 100
#define RIG_UNACKED_PER_CONSUMER 500
#define RIG_PUBLISH_BUFFER (8 * MIB)
#define RIG_PARKED_ENTRIES 256
#define RIG_DELAYED_ENTRIES 64
#define RIG_FAILOVER_DELAY_US SECOND_US
#define RIG_IDLE_US (60 * SECOND_US)
#define RIG_KEEP_ALIVE_US (1000 * SECOND_US)

/* Every name exists. Each scheme's "t" is the only topic that most tests need. */
#define TOPIC "persistent://public/default/t"
#define LIVE_TOPIC "non-persistent://public/default/t"
#define RIG_LEDGER 7

struct rig {
	uint64_t now_us;
	struct topic_policy policy; /* What a topic gets when it loads. */
	void (*configure)(struct shard_config *config);
	/* Sees all mail to the control plane first, and returns whether it took it. */
	bool (*on_other_mail)(struct rig *rig, unsigned from, const struct mail *mail);
	void *context; /* The test's. */
	struct memory_disk disk;
	struct mail_network *mail;
	struct bundle_directory bundles;
	struct mailbox *control;
	struct shard *shards[RIG_SHARDS];
	struct memory_store stores[RIG_SHARDS];
	struct memory_transport transports[RIG_SHARDS];

	unsigned orders_done;
	bool last_order_found_use;
	struct counter_probe probe;
	struct {
		bool is_done;
		enum server_error error;
		size_t tail_len;
		_Alignas(uint64_t) char tail[1024];
	} errand;

	/* What peer_next() returned last. */
	Pb__Command *command;
	uint8_t *frame_bytes;
	struct frame frame;
};

/* cmocka fixtures. The teardown shuts the shards down in order, and so checks their accounts. */
int rig_set_up(void **state);
int rig_set_up_with(void **state, void (*configure)(struct shard_config *config));
int rig_set_up_with_shard_ports(void **state);
int rig_tear_down(void **state);
#define RIG_TEST(name) cmocka_unit_test_setup_teardown(name, rig_set_up, rig_tear_down)

/* Node RIG_SHARDS is the control plane. */
bool rig_step(struct rig *rig, unsigned node);

/* Steps everyone until nobody has work. */
void rig_settle(struct rig *rig);

unsigned rig_owner(struct rig *rig, const char *topic);
void rig_order(struct rig *rig, unsigned shard, enum mail_type type, const char *topic, bool force);

/* Both settle. The first sends `rig->policy`; the second's answer goes to `rig->errand`. */
void rig_set_policy(struct rig *rig, const char *topic);
void rig_errand(struct rig *rig, const char *topic, enum errand_kind kind, const void *argument,
		size_t argument_len);

uint64_t rig_counter(struct rig *rig, const char *name);

/* A connection to that shard, after its handshake. */
struct peer *rig_connect(struct rig *rig, unsigned shard);

#define PEER_REQUEST(peer, command_type, field, body) \
	peer_command(peer, PB_COMMAND(command_type, field, body))

/* From the earliest entry. */
Pb__Subscribe subscribe_request(uint64_t id, const char *topic, const char *subscription,
				enum subscription_type type);

/* These only write. A request's id is the producer's or consumer's. */
void peer_command(struct peer *peer, const Pb__Command *command);
void peer_open_producer(struct peer *peer, uint64_t id, const char *topic, const char *name);
void peer_subscribe(struct peer *peer, uint64_t id, const char *topic, const char *subscription,
		    enum subscription_type type);
void peer_close(struct peer *peer, enum command_type type, uint64_t id);
void peer_flow(struct peer *peer, uint64_t id, uint32_t permits);
void peer_redeliver(struct peer *peer, uint64_t id, const uint64_t *entry_id);
/* With a request id, which is the entry's. */
void peer_ack(struct peer *peer, uint64_t id, Pb__MessageId message_id, bool cumulative);
Pb__MessageId id_of_entry(uint64_t entry_id);

struct test_message {
	uint64_t sequence_id;
	size_t payload_len;
	int32_t batch_size;
	bool corrupt, without_checksum;
	/* Optional: a start for the entry's metadata, with a producer's name. */
	const Pb__Metadata *metadata;
	const void *payload; /* Optional. */
	size_t withheld;     /* Bytes at the frame's end that are not sent. */
};

void peer_send(struct peer *peer, uint64_t id, struct test_message message);

/* Takes the next command that the broker has written, or NULL. Lent until the next call. */
const Pb__Command *peer_next(struct rig *rig, struct peer *peer);

/* These settle first. */
const Pb__Command *peer_expect(struct rig *rig, struct peer *peer, enum command_type type);
void peer_expect_nothing(struct rig *rig, struct peer *peer);

/* On a new connection, with id 1, and open. A consumer starts at the earliest entry. */
struct peer *rig_producer(struct rig *rig, unsigned shard, const char *topic);
struct peer *rig_consumer(struct rig *rig, unsigned shard, const char *topic,
			  const char *subscription, enum subscription_type type);
