"""Key_Shared: a key is unacknowledged at one consumer at a time, and keeps its order."""

import random

import pytest

from harness import wait_until
from harness.cases import with_clients, with_own_broker
from harness.clients import ClientError, gather, numbered, texts
from harness.keys import HIGH, LOW, by_key, keyed, keys_in

KEYS = [f"key{number}" for number in range(60)]


def join(client, topic, name, **options):
    return client.subscribe(topic, type="Key_Shared", name=name, **options)


@with_clients()
@pytest.mark.parametrize("batch", [0, 20])
def test_each_key_goes_to_one_consumer_in_order(each_broker, client, topic, batch):
    each_broker.create_topic(topic, 3)
    consumers = [join(client, topic, name) for name in "abc"]
    sent = keyed(numbered(1200), KEYS)
    client.producer(topic, batch=batch, batch_by_key=batch > 0).send(sent)

    shares = [by_key(received) for received in gather(consumers, len(sent))]
    assert all(shares)
    assert sum(map(len, shares)) == len(KEYS)
    assert shares[0] | shares[1] | shares[2] == by_key(sent)


@with_clients()
def test_sticky_ranges_go_by_pulsars_hash(each_broker, client, topic):
    each_broker.create_topic(topic, 2)
    middle, ends = (20000, 39999), [(0, 19999), (40000, 65535)]
    inner = join(client, topic, "inner", sticky_ranges=[middle])
    outer = join(client, topic, "outer", sticky_ranges=ends)
    inner_keys, outer_keys = keys_in(middle, 20), keys_in(ends[0], 10) + keys_in(ends[1], 10)
    client.producer(topic).send(keyed(numbered(80), inner_keys + outer_keys))

    assert by_key(inner.receive(40)).keys() == set(inner_keys)
    assert by_key(outer.receive(40)).keys() == set(outer_keys)


@with_clients()
def test_the_ordering_key_wins_over_the_key(client, topic):
    low, high = (join(client, topic, None, sticky_ranges=[half]) for half in (LOW, HIGH))
    [low_key], [high_key] = keys_in(LOW, 1), keys_in(HIGH, 1)
    client.producer(topic).send(
        [
            {"data": "to high", "key": low_key, "ordering_key": high_key},
            {"data": "to low", "key": high_key, "ordering_key": low_key},
        ]
    )
    assert texts(low.receive(1) + high.receive(1)) == ["to low", "to high"]


@with_clients()
def test_a_range_without_a_consumer_waits_for_one(client, topic):
    low = join(client, topic, "low", sticky_ranges=[LOW])
    sent = keyed(numbered(200), keys_in(HIGH, 1) + keys_in(LOW, 1))
    client.producer(topic).send(sent)

    assert by_key(low.receive(100)) == by_key(sent[1::2])
    assert by_key(join(client, topic, "high", sticky_ranges=[HIGH]).receive(100)) == by_key(
        sent[::2]
    )


@with_clients()
def test_a_clashing_policy_is_refused(client, topic):
    holder = join(client, topic, "holder", sticky_ranges=[LOW])
    with pytest.raises(ClientError, match="ConsumerAssign"):
        join(client, topic, "overlapping", sticky_ranges=[(LOW[1], HIGH[1])])
    with pytest.raises(ClientError, match="ConsumerBusy"):
        join(client, topic, "splitting")

    # The policy belongs to the consumers, and goes with the last.
    holder.close()
    client.producer(topic).send(keyed(["high"], keys_in(HIGH, 1)))
    assert texts(join(client, topic, "splitting").receive(1)) == ["high"]


@with_clients()
def test_a_stalled_key_holds_back_only_itself(client, topic):
    busy_keys, idle_keys = KEYS[:30], KEYS[30:]
    producer, old = client.producer(topic), join(client, topic, "old")
    producer.send(keyed(["first"] * 30, busy_keys))
    unacknowledged = {message.key: message for message in old.receive(30, ack=False)}

    new = join(client, topic, "new")
    producer.send(keyed(["second"] * 30, busy_keys) + keyed(["idle"] * 30, idle_keys))
    at_old, at_new = [], []

    def idle_keys_have_come():
        at_old.extend(old.poll(60, timeout=0.01))
        at_new.extend(new.poll(60, timeout=0.01))
        return texts(at_old + at_new).count("idle") == 30

    wait_until(idle_keys_have_come, "the keys that nobody holds")
    assert set(texts(at_new)) == {"idle"}
    stalled, *released = sorted(set(busy_keys) - by_key(at_old).keys())
    assert released

    old.ack(unacknowledged[key] for key in released)
    assert by_key(new.receive(len(released))) == {key: ["second"] for key in released}
    producer.send(keyed(["third", "third"], [stalled, released[0]]))
    assert by_key(new.receive(1)) == {released[0]: ["third"]}

    old.ack([unacknowledged[stalled]])
    assert by_key(new.receive(2)) == {stalled: ["second", "third"]}


@with_clients()
def test_out_of_order_delivery_does_not_wait_for_the_old_owner(client, topic):
    producer, old = client.producer(topic), join(client, topic, "old", out_of_order=True)
    producer.send(keyed(["first"] * 60, KEYS))
    old.receive(60, ack=False)

    new = join(client, topic, "new", out_of_order=True)
    producer.send(keyed(["second"] * 60, KEYS))
    for received in gather([old, new], 60):
        assert set(texts(received)) == {"second"}


@with_clients()
def test_a_consumer_without_permits_holds_back_only_its_own_keys(client, topic):
    slow = join(client, topic, "slow", sticky_ranges=[LOW], queue=2)
    quick = join(client, topic, "quick", sticky_ranges=[HIGH])
    low_keys, high_keys = keys_in(LOW, 5), keys_in(HIGH, 5)
    for_slow, for_quick = keyed(numbered(500), low_keys), keyed(numbered(500), high_keys)
    client.producer(topic).send(for_slow + for_quick)

    assert by_key(quick.receive(500)) == by_key(for_quick)
    assert by_key(slow.receive(500)) == by_key(for_slow)


@with_clients()
def test_a_negative_ack_returns_to_the_keys_consumer(client, topic):
    consumers = [join(client, topic, name) for name in "ab"]
    client.producer(topic).send(keyed(numbered(60), KEYS))

    for consumer, received in zip(consumers, gather(consumers, 60, ack=False), strict=True):
        consumer.nack(received)
        again = consumer.receive(len(received))
        assert by_key(again) == by_key(received)
        assert {message.redeliveries for message in again} == {1}


@with_clients("java", "go")
def test_order_holds_while_consumers_come_and_go(each_broker, client, topic):
    each_broker.create_topic(topic, 3)
    choice = random.Random(4)
    # With receipts nothing that was acknowledged comes again, so the order must be exact.
    options = {"queue": 10, "ack_receipts": True, "ack_group_ms": 0}
    consumers = [join(client, topic, f"first{number}", **options) for number in range(3)]
    sent, handled = keyed(numbered(500), KEYS), []
    client.producer(topic).send(sent)

    def work():
        for consumer in consumers:
            messages = consumer.poll(choice.randint(1, 10), timeout=0.01, ack=False)
            consumer.ack(messages)
            handled.extend(messages)
        return len(handled) >= len(sent)

    for turn in range(16):
        work()
        if len(consumers) > choice.randint(1, 4):
            consumers.pop(choice.randrange(len(consumers))).close()
        else:
            consumers.append(join(client, topic, f"later{turn}", **options))
    wait_until(work, "the backlog to drain")
    assert by_key(handled) == by_key(sent)


@with_own_broker("java", "go")
def test_keys_carry_on_in_order_after_a_crash(start_broker, connect, language, transport, topic):
    broker = start_broker(3, transport=transport)
    broker.create_topic(topic, 3)
    client = connect(language, broker.url)
    options = {"ack_receipts": True, "ack_group_ms": 0}
    low = join(client, topic, "low", sticky_ranges=[LOW], **options)
    sent = keyed(numbered(200), keys_in(LOW, 10) + keys_in(HIGH, 10))
    client.producer(topic).send(sent)
    before = low.receive(100, ack=False)[:50]
    low.ack(before)
    client.close()

    client = connect(language, broker.crash_and_restart(2).url)
    assert by_key(before + join(client, topic, "all").receive(150)) == by_key(sent)
    client.close()
