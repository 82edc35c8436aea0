"""What Blitzar lacks is refused at once and by name, never ignored."""

import re

import pytest

from harness import wire
from harness.clients import ClientError, texts
from harness.raw import payloads
from harness.wire import Error

pytestmark = pytest.mark.blitzar_only

SCALABLE = "topic://public/default/scalable"
NAMESPACE = "/admin/v2/namespaces/public/default"


def assert_refused(reply, feature):
    assert reply.error == Error.NOT_ALLOWED, reply
    assert re.search(feature, reply.text, re.IGNORECASE), reply


def test_a_replicated_subscription_is_refused(shared_broker, connect, language, topic):
    client = connect(language, shared_broker("af_packet", 3).url)
    log_start = len(client.log())
    with pytest.raises(ClientError) as refusal:
        client.subscribe(topic, replicated=True)

    # The Python client raises only a code, not always ours, and logs what the broker said.
    told = client.log()[log_start:] if language == "python" else str(refusal.value)
    assert re.search("(?s)NotAllowed.*geo-replication", told), told

    client.producer(topic).send(["still usable"])
    assert texts(client.subscribe(topic).receive(1)) == ["still usable"]


@pytest.mark.parametrize("language", ["java", "go"])
def test_a_client_with_transactions_cannot_start(shared_broker, connect, language):
    # Go passes on only the code.
    told = "NotAllowedError" if language == "go" else "transactions are not supported"
    with pytest.raises(ClientError, match=told):
        connect(language, shared_broker("af_packet", 3).url, transactions=True, timeout_ms=3000)


def test_each_request_is_refused_by_name(each_broker, raw):
    client = raw(each_broker)
    for feature, kind, fields in [
        ("transaction", "new_transaction", {}),
        ("transaction", "end_transaction", {}),
        ("transaction", "connect_to_coordinator", {"coordinator": 0}),
        ("topic://", "metadata", {"topic": SCALABLE}),
        ("topic://", "lookup", {"topic": SCALABLE}),
        ("topic://", "producer", {"topic": SCALABLE, "producer": 1}),
        (
            "topic://",
            "subscribe",
            {"topic": SCALABLE, "subscription": "s", "consumer": 1, "type": 0},
        ),
    ]:
        assert_refused(client.request(kind, **fields), feature)
    client.ping()


def test_each_admin_route_is_refused_by_name(shared_broker, topic):
    broker = shared_broker("kernel", 3)
    broker.create_topic(topic)
    path = "/admin/v2/" + topic.replace("://", "/")
    for feature, status, *request in [
        ("transactions", 501, "GET", "/admin/v3/transactions/coordinators"),
        ("geo-replication", 412, "POST", f"{NAMESPACE}/replication", ["standalone", "other"]),
        ("geo-replication", 501, "POST", f"{path}/replication", ["standalone", "other"]),
        ("tiered storage", 501, "PUT", f"{path}/offload", {"ledgerId": 1, "entryId": 0}),
        ("tiered storage", 501, "POST", f"{NAMESPACE}/offloadPolicies", {}),
        ("Functions", 501, "GET", "/admin/v3/functions/public/default"),
        ("Functions", 501, "GET", "/admin/v3/sinks/public/default"),
        ("Functions", 501, "GET", "/admin/v3/sources/public/default"),
        ("topic://", 501, "PUT", "/admin/v2/scalable/public/default/scalable"),
    ]:
        reply = broker.http(*request)
        assert reply.status == status, request
        assert feature in reply.json()["reason"], request


@pytest.mark.parametrize(
    ("feature", "fields", "metadata"),
    [
        ("transaction", {"txn_low": 1, "txn_high": 1}, {22: 1, 23: 1}),
        ("geo-replication", {"marker": True}, {20: 10}),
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
