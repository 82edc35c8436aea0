"""Details of the wire protocol that stock clients depend on but do not show."""

import random

import pytest

from harness import wait_until, wire
from harness.clients import texts
from harness.raw import payloads
from harness.wire import Error, command

BATCH_SIZE_FIELD = 11


def test_the_handshake_settles_on_the_lower_version(each_broker, raw):
    for offered, agreed in [(15, 15), (99, 21)]:
        client = raw(each_broker, handshake=False)
        client.send("connect", client_version="raw", protocol_version=offered)
        connected = client.expect("connected")
        assert (connected.protocol_version, connected.max_message_size) == (agreed, 5 * 2**20)


def test_entries_come_back_byte_for_byte(each_broker, raw, topic):
    """The broker opens neither a batch nor a compressed payload, so noise will do for both."""
    noise = random.Random(5).randbytes
    entries = [
        wire.entry(b""),
        wire.entry(noise(1000), metadata={8: 3, 9: 4000, BATCH_SIZE_FIELD: 7}),
        wire.entry(noise(10), metadata={999: "a field from the future"}),
        wire.entry(noise(5 * 2**20 - 100)),
    ]
    client = raw(each_broker)
    producer = client.producer(topic)
    for sequence, entry in enumerate(entries):
        client.send("send", producer=producer, sequence=sequence, highest=sequence + 6, entry=entry)
    receipts = [client.expect("send_receipt") for _ in entries]
    assert [(each.sequence, each.highest, each.id[1]) for each in receipts] == [
        (number, number + 6, number) for number in range(4)
    ]

    is_untouched = [message.entry for message in client.backlog(topic)] == entries
    assert is_untouched


@pytest.mark.pulsar_differs("it delivers the entry without one")
def test_a_send_without_checksum_is_delivered_with_one(each_broker, raw, topic):
    """The Go client discards a message that has none."""
    client, entry = raw(each_broker), wire.entry(b"bare")
    client.send("send", producer=client.producer(topic), sequence=0, entry=entry[6:])
    client.expect("send_receipt")
    assert [message.entry for message in client.backlog(topic)] == [entry]


def test_a_frame_may_arrive_a_byte_at_a_time(each_broker, raw, topic):
    client = raw(each_broker)
    producer = client.producer(topic)
    bystander = raw(each_broker)
    for byte in command("send", producer=producer, sequence=0, entry=wire.entry(b"slow")):
        client.write(bytes([byte]))
        bystander.ping()
    client.expect("send_receipt")
    assert payloads(client.backlog(topic)) == [b"slow"]


def test_permits_count_the_messages_inside_a_batch(each_broker, raw, topic):
    client = raw(each_broker)
    producer = client.producer(topic)
    for sequence in range(3):
        entry = wire.entry(b"batch", sequence, {BATCH_SIZE_FIELD: 5})
        client.send("send", producer=producer, sequence=sequence, count=5, entry=entry)
    ids = [client.expect("send_receipt").id for _ in range(3)]

    # One permit fetches a whole batch and leaves a debt of four. Each confirmed ack is a round
    # trip to the partition, which would fail on meeting a message sent too soon.
    consumer = client.subscribe(topic, permits=1)
    assert client.expect("message").id == ids[0]
    client.send("flow", consumer=consumer, permits=4)
    client.ack(consumer, ids[:1])
    client.send("flow", consumer=consumer, permits=1)
    assert client.expect("message").id == ids[1]
    client.ack(consumer, ids[1:2])


def test_closing_a_producer_waits_for_its_receipts(each_broker, raw, topic):
    client = raw(each_broker)
    producer = client.producer(topic)
    for _ in range(50):
        client.send_message(producer, b"entry")
    client.send("close_producer", producer=producer, request=100)
    assert [client.read().kind for _ in range(51)] == ["send_receipt"] * 50 + ["success"]


def test_a_producer_name_is_held_until_its_producer_closes(each_broker, raw, topic):
    holder, rival = raw(each_broker), raw(each_broker)
    producer = holder.producer(topic, name="one")
    rival.send("producer", request=9, topic=topic, producer=9, name="one")
    assert holder.read_any().kind == "ping"
    holder.send("pong")
    assert rival.expect("error").error == Error.PRODUCER_BUSY
    assert holder.request("close_producer", producer=producer).kind == "success"
    rival.producer(topic, name="one")


def test_a_shared_subscription_ignores_cumulative_acks(each_broker, raw, topic):
    client = raw(each_broker)
    ids = client.publish(client.producer(topic), [b"first", b"second"])
    consumer = client.subscribe(topic, type=wire.SHARED)
    client.send("ack", consumer=consumer, cumulative=True, id=ids[1])
    client.request("close_consumer", consumer=consumer)
    assert payloads(client.backlog(topic)) == [b"first", b"second"]


def test_an_ack_for_a_future_entry_does_not_swallow_it(each_broker, raw, topic):
    client = raw(each_broker)
    producer, consumer = client.producer(topic), client.subscribe(topic)
    [(ledger, entry)] = client.publish(producer, [b"first"])
    client.send("ack", consumer=consumer, cumulative=False, id=(ledger, entry + 1))
    client.request("close_consumer", consumer=consumer)
    client.publish(producer, [b"second"])
    assert payloads(client.backlog(topic)) == [b"first", b"second"]


def test_keep_alive_closes_only_silent_connections(start_broker, transport, raw, connect, topic):
    broker = start_broker(3, transport=transport, keepAliveIntervalSeconds=1)
    stock = connect("go", broker.url)
    producer, consumer = stock.producer(topic), stock.subscribe(topic)
    silent, unintroduced, polite = raw(broker), raw(broker, handshake=False), raw(broker)

    for _ in range(3):
        assert polite.read_any().kind == "ping"
        polite.send("pong")
    assert {frame.kind for frame in silent.read_until_closed()} == {"ping"}
    assert unintroduced.read_until_closed() == []
    wait_until(lambda: broker.counters()["keep_alive_timeouts"] == 2, "two timeouts")
    broker.wait_for_log(r"(?i)keep.?alive")

    polite.ping()
    producer.send(["still here"])
    assert texts(consumer.receive(1)) == ["still here"]
    stock.close()
