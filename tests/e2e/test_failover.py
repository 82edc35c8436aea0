"""Failover subscriptions: one active consumer for each partition."""

import pytest

from harness import wait_until
from harness.cases import with_clients, with_own_broker
from harness.clients import ClientError, by_partition, gather, numbered, texts


def send_to_each(producer, partitions, label):
    producer.send(
        {"data": f"{label}{index}", "properties": {"partition": str(index)}}
        for index in range(partitions)
    )


def wait_until_active(consumer, wanted):
    def is_so():
        return {index for index, is_active in consumer.activity().items() if is_active} == wanted

    wait_until(is_so, f"a consumer to be active on just {wanted}")


@with_clients()
def test_a_standby_takes_over_what_was_not_acknowledged(client, topic):
    consumers = [client.subscribe(topic, type="Failover", name=name) for name in "ab"]
    with pytest.raises(ClientError, match="ConsumerBusy"):
        client.subscribe(topic, type="Shared")
    sent = numbered(20)
    client.producer(topic).send(sent)

    shares = gather(consumers, 20, ack=False)
    active, standby = consumers if shares[0] else reversed(consumers)
    received = shares[0] or shares[1]
    assert texts(received) == sent
    active.ack_cumulative(received[4])
    active.ack([received[10]])
    active.close()
    assert texts(standby.receive(14)) == sent[5:10] + sent[11:]


@with_clients("java", "go")
def test_consumers_are_told_who_is_active(client, topic):
    a, b = (client.subscribe(topic, type="Failover", name=name) for name in "ab")
    wait_until(
        lambda: {a.activity().get(-1), b.activity().get(-1)} == {True, False}, "both to know"
    )
    active, standby = (a, b) if a.activity()[-1] else (b, a)
    active.close()
    wait_until_active(standby, {-1})


@with_clients()
def test_each_partition_chooses_by_the_order_of_names(each_broker, client, topic):
    each_broker.create_topic(topic, 6)
    c, a, b = (client.subscribe(topic, type="Failover", name=name) for name in "cab")
    producer = client.producer(topic, routing="custom")
    send_to_each(producer, 6, "old")
    for consumer, partitions in [(a, (0, 3)), (b, (1, 4)), (c, (2, 5))]:
        received = by_partition(consumer.receive(2, ack=False))
        assert received == {index: [f"old{index}"] for index in partitions}

    # With two left, partitions 2 and 3 also change hands, and start again where they stood.
    b.close()
    assert sorted(texts(a.receive(2))) == ["old2", "old4"]
    assert sorted(texts(c.receive(2))) == ["old1", "old3"]
    send_to_each(producer, 6, "new")
    assert sorted(texts(a.receive(3))) == ["new0", "new2", "new4"]
    assert sorted(texts(c.receive(3))) == ["new1", "new3", "new5"]


@with_clients("java", "go")
def test_the_best_priority_takes_every_partition(each_broker, client, topic):
    each_broker.create_topic(topic, 3)
    fallback = client.subscribe(topic, type="Failover", name="a", priority=1)
    wait_until_active(fallback, {0, 1, 2})
    preferred = client.subscribe(topic, type="Failover", name="b", priority=0)
    wait_until_active(preferred, {0, 1, 2})
    wait_until_active(fallback, set())

    send_to_each(client.producer(topic, routing="custom"), 3, "m")
    assert sorted(texts(preferred.receive(3, ack=False))) == ["m0", "m1", "m2"]
    preferred.close()
    assert sorted(texts(fallback.receive(3))) == ["m0", "m1", "m2"]


@with_own_broker("java", "go")
def test_consumers_find_their_partitions_again_after_a_crash(
    start_broker, connect, language, transport, topic
):
    broker = start_broker(3, transport=transport)
    broker.create_topic(topic, 4)
    client = connect(language, broker.url, keep_alive_s=1)
    options = {"type": "Failover", "ack_receipts": True}
    a, b = (client.subscribe(topic, name=name, **options) for name in "ab")
    producer = client.producer(topic, routing="custom")
    send_to_each(producer, 4, "old")
    for consumer in (a, b):
        consumer.ack(consumer.receive(2, ack=False))

    broker.crash_and_restart(2)
    send_to_each(producer, 4, "new")
    # Whichever comes back first may also be given the other's for a moment.
    for consumer, wanted in [(a, {"new0", "new2"}), (b, {"new1", "new3"})]:
        while wanted:
            [message] = consumer.receive(1, ack=False)
            assert message.data.startswith("new")
            wanted.discard(message.data)
    client.close()
