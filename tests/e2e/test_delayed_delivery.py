"""Messages that must not be delivered before their time."""

import pytest

from harness import now_ms
from harness.cases import with_clients, with_own_broker
from harness.clients import texts

HOUR_MS = 3_600_000


@with_clients()
@pytest.mark.parametrize("kind", ["Shared", "Key_Shared"])
def test_a_message_waits_for_its_time_and_holds_up_no_other(each_broker, client, topic, kind):
    each_broker.create_topic(topic, 2)
    consumer, producer = client.subscribe(topic, type=kind), client.producer(topic)
    start = now_ms()
    due = {"never": start + HOUR_MS, "later": start + 600, "soon": start + 300, "past": start - 1}
    producer.send({"data": text, "key": "key", "deliver_at_ms": at} for text, at in due.items())

    arrivals = {consumer.receive(1)[0].data: now_ms() for _ in range(3)}
    assert arrivals.keys() == {"past", "soon", "later"}
    assert all(at >= due[text] for text, at in arrivals.items())
    producer.send([{"data": "next", "key": "key"}])
    assert texts(consumer.receive(1)) == ["next"]


@with_clients()
@pytest.mark.parametrize("kind", ["Exclusive", "Failover"])
def test_ordered_subscriptions_ignore_a_delay(client, topic, kind):
    consumer = client.subscribe(topic, type=kind)
    client.producer(topic).send([{"data": "delayed", "delay_ms": HOUR_MS}, "plain"])
    assert texts(consumer.receive(2)) == ["delayed", "plain"]


@with_own_broker("java", "go")
def test_a_delay_survives_a_crash(start_broker, connect, language, transport, topic):
    broker = start_broker(3, transport=transport)
    client = connect(language, broker.url)
    consumer, producer = client.subscribe(topic, type="Shared"), client.producer(topic)
    producer.send([{"data": "never", "delay_ms": HOUR_MS}, "plain"])
    assert texts(consumer.receive(1)) == ["plain"]
    consumer.close()
    due = now_ms() + 1500
    producer.send([{"data": "soon", "deliver_at_ms": due}])
    client.close()

    client = connect(language, broker.crash_and_restart(2).url)
    assert texts(client.subscribe(topic, type="Shared").receive(1)) == ["soon"]
    assert now_ms() >= due
    client.close()
