"""What a consumer is given when it has room, and when it has none; and its statistics."""

import pytest

from harness import wait_until, wire
from harness.cases import with_clients
from harness.clients import gather, numbered, texts
from harness.keys import keyed
from harness.raw import payloads
from harness.wire import Error

LIMITS = {"maxUnackedMessagesPerConsumer": 20, "maxUnackedMessagesPerSubscription": 50}
TYPES = {"Exclusive": 0, "Shared": 1, "Failover": 2, "Key_Shared": 3}


@with_clients("java", "go")
def test_a_lower_priority_gets_only_the_overflow(client, topic):
    fallback = client.subscribe(topic, type="Shared", priority=1)
    preferred = client.subscribe(topic, type="Shared", priority=0, queue=10)
    producer = client.producer(topic)
    # Once a message has come, the broker has that consumer's permits.
    wait_until(lambda: producer.send(["probe"]) and preferred.poll(1, timeout=0.1), "permits")
    sent = numbered(100)
    producer.send(sent)

    overflow = []
    while sent[-1] not in overflow:
        overflow += [text for text in texts(fallback.receive(1)) if text != "probe"]
    taken = sorted(set(sent) - set(overflow))
    assert taken[:5] == sent[:5]
    assert len(taken) < 50


@pytest.mark.parametrize("kind", ["Shared", "Key_Shared"])
@pytest.mark.parametrize("language", ["java", "go"])
def test_a_consumer_at_its_unacked_limit_waits_for_its_acks(
    shared_broker, connect, language, topic, kind
):
    client = connect(language, shared_broker("af_packet", 3, **LIMITS).url)
    consumer, producer = client.subscribe(topic, type=kind), client.producer(topic)
    sent = keyed(numbered(30), ["key"])
    for message in sent:
        producer.send([message])
    held = consumer.receive(20, ack=False)
    assert consumer.poll(1, timeout=0.2) == []

    consumer.ack(held)
    assert texts(held + consumer.receive(10)) == numbered(30)


def test_a_subscription_at_its_unacked_limit_waits_for_acks(
    shared_broker, connect, topic, language
):
    client = connect(language, shared_broker("af_packet", 3, **LIMITS).url)
    consumers = [client.subscribe(topic, type="Shared") for _ in range(4)]
    producer = client.producer(topic)
    sent = numbered(70)
    for text in sent:
        producer.send([text])
    held = gather(consumers, 50, ack=False)
    # What was on its way at that moment may still come.
    for consumer, messages in zip(consumers, held, strict=True):
        messages += consumer.poll(20, timeout=0.05, ack=False)
    count = sum(map(len, held))
    assert count < 70

    for consumer, messages in zip(consumers, held, strict=True):
        consumer.ack(messages)
    everything = held + gather(consumers, 70 - count)
    assert sorted(text for messages in everything for text in texts(messages)) == sent


@with_clients()
@pytest.mark.parametrize("kind", TYPES)
def test_a_non_persistent_topic_drops_nothing_while_there_is_room(each_broker, client, topic, kind):
    topic = f"non-{topic}"
    each_broker.create_topic(topic, 3)
    consumer = client.subscribe(topic, type=kind)
    producer = client.producer(topic)
    keys = [f"key{number}" for number in range(30)]
    heard_from = set()

    def all_partitions_have_permits():
        producer.send(keyed(["probe"] * 30, keys))
        heard_from.update(message.partition for message in consumer.poll(30, 0.1, ack=False))
        return len(heard_from) == 3

    wait_until(all_partitions_have_permits, "permits")
    sent, received = numbered(300), []
    producer.send(keyed(sent, keys))
    while len(received) < len(sent):
        # All ids are alike here, so after an ack Go would take the next message for a duplicate.
        received += [text for text in texts(consumer.receive(1, ack=False)) if text != "probe"]
    assert sorted(received) == sent


@pytest.mark.parametrize("kind", TYPES)
def test_every_non_persistent_drop_is_counted(shared_broker, transport, raw, topic, kind):
    broker, topic = shared_broker(transport, 3), f"non-{topic}"
    receiver, sender = raw(broker), raw(broker)
    receiver.ignored.add("active_consumer_change")
    consumer = receiver.subscribe(topic, type=TYPES[kind], permits=10)
    receiver.wait_for_permits(consumer, 10)
    before = broker.is_blitzar and broker.counters()["non_persistent_drops"]
    producer = sender.producer(topic)
    sent = [text.encode() for text in numbered(25)]
    sender.publish(producer, sent)
    assert payloads(receiver.receive(10)) == sent[:10]

    receiver.send("flow", consumer=consumer, permits=1)
    receiver.wait_for_permits(consumer, 1)
    sender.publish(producer, [b"next"])
    assert payloads(receiver.receive(1)) == [b"next"]
    if broker.is_blitzar:
        wait_until(lambda: broker.counters()["non_persistent_drops"] == before + 15, "15 drops")


def test_consumer_statistics(each_broker, raw, topic):
    client = raw(each_broker)
    ids = client.publish(client.producer(topic), [b"message"] * 10)
    consumer = client.subscribe(topic, type=wire.SHARED, name="counted", permits=14)
    client.receive(10)
    client.ack(consumer, ids[2:5])

    stats = client.stats(consumer)
    assert (stats.name, stats.type, stats.blocked) == ("counted", "Shared", False)
    assert (stats.permits, stats.unacked, stats.backlog) == (4, 7, 7)
    assert stats.address.endswith("{}:{}".format(*client.socket.getsockname()))
    assert stats.connected_since


@pytest.mark.pulsar_differs("it closes the connection")
def test_an_unknown_consumer_has_no_statistics(shared_broker, raw):
    client = raw(shared_broker("kernel", 3))
    assert client.request("consumer_stats", consumer=99).error == Error.CONSUMER_NOT_FOUND
