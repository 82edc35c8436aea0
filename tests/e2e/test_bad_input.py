"""Bad input is refused by name, harms no other connection, and stores nothing."""

import contextlib
import random
import struct

import pytest

from harness import wait_until, wire
from harness.clients import ClientError
from harness.raw import payloads
from harness.wire import Error, command, encode, frame

FRAME_LIMIT = 5 * 2**20 + 10240
CONNECT = command("connect", client_version="raw", protocol_version=21)
PRODUCER = 1  # The id of a connection's first producer.


def send_of(entry):
    return command("send", producer=PRODUCER, sequence=0, entry=entry)


# What is sent on a connection that has producer 1 and consumer 1, and how the broker must class it.
BAD_FRAMES = {
    "empty frame": (bytes(4), "malformed"),
    "no room for a command size": (struct.pack(">I", 2) + bytes(2), "malformed"),
    "command overruns frame": (struct.pack(">II", 9, 6) + bytes(5), "malformed"),
    "empty command": (frame(b""), "malformed"),
    "endless varint": (frame(b"\x08" + b"\xff" * 20), "malformed"),
    "body overruns command": (frame(b"\x08\x17\xba\x01\x7f"), "malformed"),
    "type without body": (frame(encode({1: 23})), "malformed"),
    "lookup without request id": (command("lookup", topic="topic"), "malformed"),
    "flow without permits": (command("flow", consumer=1), "malformed"),
    "ack with half an id": (command("ack", consumer=1, cumulative=0, id={1: 1}), "malformed"),
    "send without entry": (send_of(b""), "malformed"),
    "metadata overruns entry": (send_of(wire.seal(struct.pack(">I", 99) + b"x")), "malformed"),
    "metadata is garbage": (send_of(wire.seal(struct.pack(">I", 2) + b"\xff\xff")), "malformed"),
    "just over the limit": (struct.pack(">I", FRAME_LIMIT + 1), "oversized"),
    "size would wrap": (b"\xff" * 8, "oversized"),
    "an HTTP request": (b"GET / HTTP/1.1\r\n\r\n", "oversized"),
    "second connect": (CONNECT, "out_of_order"),
    "send without producer": (
        command("send", producer=99, sequence=0, entry=wire.entry(b"stray")),
        "out_of_order",
    ),
}
BAD_NAMES = [
    "",
    "tenant/topic",
    "a/b/c/d/e",
    "queue://public/default/topic",
    "persistent://public/default/",
    "persistent://public/default",
    "persistent://pub lic/default/topic",
    "persistent://public/default/nul\0inside",
]


@contextlib.contextmanager
def closes_one_connection(broker, reason):
    """The block's bad frame is counted once, under `reason` alone, and logged."""
    before, log_start = broker.counters(), len(broker.log())
    yield
    after = broker.counters()
    for kind in ("malformed", "oversized", "out_of_order"):
        assert after[f"frames_{kind}"] - before[f"frames_{kind}"] == (kind == reason), kind
    broker.wait_for_log("(?i)" + reason.replace("_", "."), log_start)


@pytest.mark.blitzar_only
@pytest.mark.parametrize("case", BAD_FRAMES)
def test_a_bad_frame_closes_that_connection_alone(shared_broker, transport, raw, topic, case):
    data, reason = BAD_FRAMES[case]
    broker = shared_broker(transport, 3)
    bystander, offender = raw(broker), raw(broker)
    producer = bystander.producer(topic)
    assert offender.producer(topic) == PRODUCER
    assert offender.try_subscribe(topic, "offender", consumer=1).kind == "success"

    with closes_one_connection(broker, reason):
        # What follows the bad frame must not be acted on.
        offender.write(data + send_of(wire.entry(b"too late")))
        assert "send_receipt" not in [reply.kind for reply in offender.read_until_closed()]

    bystander.publish(producer, [b"unharmed"])
    assert payloads(bystander.backlog(topic)) == [b"unharmed"]


@pytest.mark.blitzar_only
@pytest.mark.parametrize("kind", ["producer", "lookup"])
def test_a_command_before_connect(each_broker, raw, topic, kind):
    client = raw(each_broker, handshake=False)
    fields = {"producer": 1} if kind == "producer" else {}
    with closes_one_connection(each_broker, "out_of_order"):
        client.send(kind, topic=topic, request=1, **fields)
        assert {reply.kind for reply in client.read_until_closed()} <= {"error"}
    assert topic not in each_broker.topics()


def test_a_bad_checksum_is_refused_in_its_turn_and_not_stored(each_broker, raw, topic):
    client = raw(each_broker)
    producer = client.producer(topic)
    errors_before = each_broker.counters()["checksum_errors"]
    entries = [wire.entry(b"first"), wire.entry(b"right")[:-5] + b"wrong", wire.entry(b"last")]
    client.write(
        b"".join(
            command("send", producer=producer, sequence=sequence, entry=entry)
            for sequence, entry in enumerate(entries)
        )
    )

    replies = [client.read() for _ in entries]
    assert [(reply.kind, reply.sequence) for reply in replies] == [
        ("send_receipt", 0),
        ("send_error", 1),
        ("send_receipt", 2),
    ]
    assert replies[1].error == Error.CHECKSUM
    assert each_broker.counters()["checksum_errors"] == errors_before + 1
    assert payloads(client.backlog(topic)) == [b"first", b"last"]


@pytest.mark.pulsar_differs("it takes a NUL", name=BAD_NAMES[-1])
@pytest.mark.parametrize("name", BAD_NAMES)
def test_a_bad_name_is_refused_and_creates_nothing(shared_broker, raw, name):
    broker = shared_broker("kernel", 3)
    client, before = raw(broker), broker.topics()
    for reply in (
        client.request("metadata", topic=name),
        client.request("lookup", topic=name),
        client.request("producer", topic=name, producer=1),
        client.try_subscribe(name),
    ):
        assert reply.error == Error.INVALID_TOPIC_NAME, reply
        assert reply.text
    assert broker.topics() == before


@pytest.mark.pulsar_differs("it does not call that an invalid name")
def test_a_name_that_is_not_utf8_is_refused(shared_broker, raw):
    reply = raw(shared_broker()).request("producer", topic=b"caf\xe9", producer=1)
    assert reply.error == Error.INVALID_TOPIC_NAME


def test_max_message_size(start_broker, connect, language, raw, topic):
    broker = start_broker(maxMessageSize=100_000)
    client = connect(language, broker.url)
    producer = client.producer(topic)
    producer.send(["x" * 99_000])
    with pytest.raises(ClientError, match=r"(?i)TooBig|exceeds|size"):
        producer.send(["x" * 101_000])
    client.close()

    offender = raw(broker)
    assert offender.connected.max_message_size == 100_000
    with closes_one_connection(broker, "oversized"):
        offender.write(struct.pack(">I", 100_000 + 10240 + 1))
        offender.read_until_closed()
    assert [len(payload) for payload in payloads(raw(broker).backlog(topic))] == [99_000]


def test_half_a_frame_stores_nothing_and_frees_the_subscription(each_broker, raw, topic):
    client = raw(each_broker)
    client.producer(topic)
    client.subscribe(topic)
    client.write(send_of(wire.entry(bytes(200_000)))[:-1])
    client.close()

    other = raw(each_broker)
    wait_until(lambda: other.try_subscribe(topic).kind == "success", "the subscription to be free")
    assert other.backlog(topic, "other") == []


@pytest.mark.blitzar_only
def test_damaged_conversations_never_harm_the_broker(start_broker, transport, raw, topic):
    """A valid conversation with a few bytes changed, 300 times from a fixed seed."""
    broker = start_broker(3, transport=transport)
    target = f"{topic}-target"
    conversation = [
        command("metadata", topic=target, request=1),
        command("lookup", topic=target, request=2),
        command("producer", topic=target, producer=1, request=3),
        command("subscribe", topic=target, subscription="s", type=1, consumer=1, request=4),
        command("flow", consumer=1, permits=10),
        send_of(wire.entry(b"payload")),
        command("ack", consumer=1, cumulative=0, id=[(1, 0), (1, 5)], request=5),
        command("redeliver", consumer=1, id=(1, 1)),
        command("unsubscribe", consumer=1, request=6),
        command("close_producer", producer=1, request=7),
    ]
    choices = random.Random(4)
    for _ in range(300):
        data = bytearray(b"".join(conversation))
        for _ in range(choices.randint(0, 3)):
            data[choices.randrange(len(data))] = choices.choice([0, 1, 127, 128, 255])
        client = raw(broker)
        client.write(data)
        client.close()

    wait_until(lambda: broker.counters()["connections_open"] == 0, "all connections to go")
    assert broker.counters()["frames_malformed"] > 0
    client = raw(broker)
    client.publish(client.producer(topic), [b"unharmed"])
    assert payloads(client.backlog(topic)) == [b"unharmed"]
