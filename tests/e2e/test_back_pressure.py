"""Consumers that stop reading, and publishers that never stop."""

import socket

import pytest

from harness import wait_until
from harness.clients import assert_complete_and_ordered, numbered
from harness.perf import Perf
from harness.raw import payloads

pytestmark = pytest.mark.blitzar_only

BUDGET_MB = 16
STALLED = 300
MESSAGE_BYTES = 10_000
FLOOD = (
    "--quiet --disable-batching --size 200 --num-producers 8"
    " --num-messages 10000000 --test-duration 50"
)


def stall(raw, broker, topic, subscription):
    """A consumer that grants permits without end and never reads."""
    client = raw(broker)
    client.socket.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, 4096)
    client.subscribe(topic, subscription, permits=2**30)


@pytest.mark.heavy  # The sanitizer holds on to freed memory.
def test_stalled_consumers_share_a_budget(start_broker, transport, connect, raw, topic):
    """Each could hold 4 MiB by its own bound."""
    broker = start_broker(3, transport=transport, sendBufferSizeMB=BUDGET_MB)
    client = connect("java", broker.url)
    consumer, producer = client.subscribe(topic), client.producer(topic)
    for number in range(STALLED):
        stall(raw, broker, topic, f"stalled{number}")
    before_mb = broker.peak_memory_mb()

    sent = numbered(500, size=MESSAGE_BYTES)
    producer.send(sent)
    assert_complete_and_ordered(consumer.receive(len(sent)), sent)
    for shard in broker.shard_counters():
        assert shard["send_buffer_bytes"] < (BUDGET_MB + 4) * 2**20
    assert broker.counters()["connection_congestions"] > STALLED // 4
    assert broker.peak_memory_mb() - before_mb < 300


@pytest.mark.parametrize("language", ["java", "python", "go"])
def test_a_consumer_that_answers_the_roll_call_carries_on(
    start_broker, connect, raw, topic, language
):
    broker = start_broker(sendBufferSizeMB=BUDGET_MB)
    client = connect(language, broker.url)
    consumer, producer = client.subscribe(topic), client.producer(topic)
    for number in range(STALLED):
        stall(raw, broker, topic, f"stalled{number}")

    sent = numbered(100, size=10 * MESSAGE_BYTES)
    producer.send(sent)
    assert_complete_and_ordered(consumer.receive(len(sent)), sent)
    assert broker.counters()["send_buffer_roll_calls"] > 0


def test_only_those_that_stall_are_reset(start_broker, transport, connect, raw, topic):
    broker = start_broker(transport=transport, sendBufferSizeMB=2)
    client = connect("java", broker.url)
    consumer, producer = client.subscribe(topic), client.producer(topic)
    stall(raw, broker, topic, "stalled")

    sent = numbered(3, size=4_000_000)
    producer.send(sent)
    assert_complete_and_ordered(consumer.receive(len(sent)), sent)
    broker.wait_for_log("stopped reading.*sendBufferSizeMB")
    counters = broker.counters()
    assert counters["connections_stalled"] == 1
    assert counters["send_buffer_exhaustions"] > 0

    is_intact = payloads(raw(broker).backlog(topic, "stalled")) == [each.encode() for each in sent]
    assert is_intact


def test_a_flood_of_publishes_starves_no_consumer(start_broker, connect, topic):
    """With a queue of ten, every few messages wait for a FLOW, and each for its ack's receipt."""
    broker = start_broker(3, maxMessagePublishBufferSizeInMB=3)
    flooded = f"{topic}-flooded"
    broker.create_topic(topic, 6)
    broker.create_topic(flooded, 6)
    clients = {language: connect(language, broker.url) for language in ("java", "python", "go")}
    receipts = {"ack_receipts": True, "ack_group_ms": 0}
    consumers = [
        client.subscribe(topic, language, queue=10, **({} if language == "python" else receipts))
        for language, client in clients.items()
    ]
    sent = numbered(60)

    flood = Perf(broker, "produce", "--service-url", broker.url).start(flooded, FLOOD)
    try:
        wait_until(lambda: broker.counters()["connection_pauses"], "the flood to be held back")
        clients["java"].producer(topic).send(sent)
        for consumer in consumers:
            assert_complete_and_ordered(consumer.receive(len(sent)), sent)
        assert flood.poll() is None, "the flood ended first"
    finally:
        flood.kill()
        flood.communicate()
