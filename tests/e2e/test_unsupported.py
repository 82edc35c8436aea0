"""What Blitzar lacks is refused with NotAllowedError and by name, never ignored."""

import re

import pytest

from harness import wire
from harness.clients import ClientError, texts
from harness.raw import payloads
from harness.wire import Error

STRING_SCHEMA = {1: "name", 3: b"", 4: 1}
CONSUMER = 7

# A pattern for the feature's name, and the attempt.
STOCK_ATTEMPTS = {
    "failover": lambda client, topic: client.subscribe(topic, type="Failover"),
    "key.shared": lambda client, topic: client.subscribe(topic, type="Key_Shared"),
    "reader": lambda client, topic: client.reader(topic),
    "seek": lambda client, topic: client.subscribe(topic, "seeker").seek("earliest"),
    "last.message": lambda client, topic: client.subscribe(topic, "asker").last_message_ids(),
    "schema": lambda client, topic: client.producer(topic, schema="string"),
    "pattern": lambda client, topic: client.subscribe(f"{topic}-.*", pattern=True),
    "exclusive|access.mode": lambda client, topic: client.producer(topic, access_mode="Exclusive"),
}


def raw_attempts(topic):
    subscribe = {"topic": topic, "subscription": "other", "consumer": 8, "type": wire.EXCLUSIVE}
    producer = {"topic": topic, "producer": 8}
    return [
        ("failover", "subscribe", subscribe | {"type": wire.FAILOVER}),
        ("key.shared", "subscribe", subscribe | {"type": wire.KEY_SHARED}),
        ("reader", "subscribe", subscribe | {"durable": False}),
        ("schema", "subscribe", subscribe | {"schema": STRING_SCHEMA}),
        ("schema", "producer", producer | {"schema": STRING_SCHEMA}),
        ("schema", "get_schema", {"topic": topic}),
        ("schema", "get_or_create_schema", {"topic": topic, "schema": STRING_SCHEMA}),
        *(("exclusive|access.mode", "producer", producer | {"access_mode": n}) for n in (1, 2, 3)),
        ("seek", "seek", {"consumer": CONSUMER, "id": (0, 0)}),
        ("last.message", "last_message_id", {"consumer": CONSUMER}),
        ("pattern", "topics_of_namespace", {"namespace": "public/default"}),
        ("transaction", "new_transaction", {}),
        ("transaction", "end_transaction", {}),
        ("transaction", "connect_to_coordinator", {"coordinator": 0}),
    ]


def assert_refused(reply, feature):
    assert reply.error == Error.NOT_ALLOWED, reply
    assert re.search(feature, reply.text, re.IGNORECASE), reply


@pytest.mark.parametrize("feature", STOCK_ATTEMPTS)
def test_a_stock_client_is_told(shared_broker, connect, language, topic, feature):
    # Go repeats these two requests, whatever the error, until the operation times out.
    is_retried = language == "go" and feature in ("last.message", "pattern")
    options = {"timeout_ms": 3000} if is_retried else {}
    client = connect(language, shared_broker("af_packet", 3).url, **options)
    log_start = len(client.log())
    with pytest.raises(ClientError) as refusal:
        STOCK_ATTEMPTS[feature](client, topic)

    # The Python client raises only a code, not always ours, and logs what the broker said.
    told = client.log()[log_start:] if language == "python" else str(refusal.value)
    assert re.search(f"(?is)NotAllowed.*({feature})", told), told

    client.producer(topic).send(["still usable"])
    assert texts(client.subscribe(topic).receive(1)) == ["still usable"]


def test_each_request_is_refused_by_name(each_broker, raw, topic):
    client = raw(each_broker)
    assert client.try_subscribe(topic, consumer=CONSUMER).kind == "success"
    for feature, kind, fields in raw_attempts(topic):
        assert_refused(client.request(kind, **fields), feature)
    client.ping()


@pytest.mark.parametrize(
    ("feature", "fields", "metadata"),
    [
        ("chunk", {"is_chunk": True}, {26: "uuid", 27: 2, 28: 10, 29: 0}),
        ("delay", {}, {19: 4_000_000_000_000}),
        ("transaction", {"txn_low": 1, "txn_high": 1}, {22: 1, 23: 1}),
    ],
)
def test_a_message_is_refused_and_not_stored(each_broker, raw, topic, feature, fields, metadata):
    client = raw(each_broker)
    producer = client.producer(topic)
    entry = wire.entry(b"refused", metadata=metadata)
    client.send("send", producer=producer, sequence=0, entry=entry, **fields)
    assert_refused(client.expect("send_error"), feature)

    client.publish(producer, [b"plain"])
    assert payloads(client.backlog(topic)) == [b"plain"]


def test_a_transactional_ack_is_refused_and_not_applied(shared_broker, raw, topic):
    client = raw(shared_broker("kernel", 3))
    ids = client.publish(client.producer(topic), [b"kept"])
    consumer = client.subscribe(topic)
    ack = {"consumer": consumer, "cumulative": False, "id": ids, "txn_low": 1, "txn_high": 1}
    assert_refused(client.request("ack", **ack), "transaction")

    client.request("close_consumer", consumer=consumer)
    assert payloads(client.backlog(topic)) == [b"kept"]


def test_java_fails_a_delayed_message(shared_broker, connect, topic):
    client = connect("java", shared_broker("af_packet", 3).url)
    producer = client.producer(topic)
    with pytest.raises(ClientError, match=r"(?i)NotAllowed.*delay"):
        producer.send([{"data": "later", "delay_ms": 60_000}])

    producer.send(["now"])
    assert texts(client.subscribe(topic).receive(1)) == ["now"]


@pytest.mark.parametrize("language", ["python", "go"])
def test_a_delayed_message_fences_a_client_that_cannot_fail_it(
    shared_broker, connect, raw, topic, language
):
    """Left to themselves they would resend for ever, storing what follows on each round."""
    broker = shared_broker("af_packet", 3)
    producer = connect(language, broker.url).producer(topic)
    with pytest.raises(ClientError, match=r"(?i)fenced"):
        producer.send(["before", {"data": "later", "delay_ms": 60_000}, "after"])

    assert payloads(raw(broker).backlog(topic)) == [b"before"]
