"""Readers, non-durable subscriptions, the last message id and table views."""

import pytest

from harness import now_ms, wait_until
from harness.cases import with_clients, with_own_broker
from harness.clients import assert_complete_and_ordered, numbered, texts
from harness.keys import HIGH, LOW, by_key, keyed, keys_in


@with_clients()
@pytest.mark.parametrize("batch", [0, 10])
def test_a_reader_starts_anywhere(client, topic, batch):
    client.retain(topic)
    sent = numbered(30)
    client.producer(topic, batch=batch).send(sent)
    everything = client.reader(topic).read_all()
    assert texts(everything) == sent

    for index in (0, 14, 29):
        start = everything[index].id
        assert texts(client.reader(topic, start).read_all()) == sent[index + 1 :]
        assert texts(client.reader(topic, start, inclusive=True).read_all()) == sent[index:]


@with_clients()
def test_a_reader_at_the_latest_gets_only_what_follows(client, topic):
    client.retain(topic)
    producer = client.producer(topic)
    producer.send(["older", "old"])
    reader = client.reader(topic, "latest")
    assert not reader.has_next()
    inclusive = client.reader(topic, "latest", inclusive=True)
    assert texts(inclusive.read_all()) == ["old"]

    producer.send(["new"])
    assert texts(reader.receive(1) + inclusive.receive(1)) == ["new", "new"]


@with_clients()
def test_an_empty_topic_has_nothing_available_until_a_message_comes(client, topic):
    reader = client.reader(topic)
    assert not reader.has_next()
    client.producer(topic).send(["first"])
    assert texts(reader.read_all()) == ["first"]


@with_clients()
def test_a_reader_reads_every_partition(each_broker, client, topic):
    each_broker.create_topic(topic, 4)
    client.retain(topic)
    sent = numbered(200)
    client.producer(topic).send(sent)
    assert_complete_and_ordered(client.reader(topic, queue=10).read_all(), sent)


@with_clients("java")
def test_a_reader_rolls_back_by_a_duration(client, topic):
    client.retain(topic)
    producer = client.producer(topic)
    producer.send(["old"])
    [old] = client.reader(topic, rollback_s=3600).receive(1)
    assert old.data == "old"

    wait_until(lambda: now_ms() > old.publish_ms + 1200, "the message to age")
    reader = client.reader(topic, rollback_s=1)
    producer.send(["new"])
    assert texts(reader.receive(1)) == ["new"]


@with_clients("java")
def test_a_reader_takes_only_its_hash_ranges(client, topic):
    client.retain(topic)
    sent = keyed(numbered(100), keys_in(LOW, 1) + keys_in(HIGH, 1))
    client.producer(topic).send(sent)
    for half, wanted in [(LOW, sent[::2]), (HIGH, sent[1::2])]:
        reader = client.reader(topic, hash_ranges=[half], queue=10)
        assert by_key(reader.receive(50)) == by_key(wanted)


@with_clients("java", "go")
def test_a_non_durable_subscription_goes_with_its_last_consumer(client, topic):
    client.retain(topic)
    client.producer(topic).send(["first", "second"])
    for _ in range(2):
        consumer = client.subscribe(topic, non_durable=True)
        assert texts(consumer.receive(2)) == ["first", "second"]
        consumer.close()


@with_clients()
def test_the_last_message_id_names_the_last_member_of_the_last_entry(client, topic):
    consumer = client.subscribe(topic)
    [none] = consumer.last_message_ids()
    assert none.entry == -1

    ids = client.producer(topic).send(numbered(3))
    assert consumer.last_message_ids() == ids[-1:]
    client.producer(topic, batch=5, batch_delay_ms=200).send(numbered(5))
    wanted = consumer.receive(8, ack=False)[-1].id
    [last] = consumer.last_message_ids()
    assert (last, last.batch_index) == (wanted, wanted.batch_index)


@with_clients("java", "go")
def test_each_partition_has_its_last_message_id(each_broker, client, topic):
    each_broker.create_topic(topic, 3)
    consumer = client.subscribe(topic)
    ids = client.producer(topic).send(numbered(10))
    assert sorted(consumer.last_message_ids()) == sorted(ids[-3:])


@with_clients()
def test_a_table_view_has_the_latest_value_of_each_key(each_broker, client, topic):
    each_broker.create_topic(topic, 3)
    client.retain(topic)
    producer = client.producer(topic)
    producer.send(keyed(["1", "2", "3", "4", "5"], "abc"))
    view = client.table_view(topic)
    assert view.entries() == {"a": "4", "b": "5", "c": "3"}

    producer.send(keyed([None, "6", "7"], "abd"))
    wait_until(lambda: view.entries() == {"b": "6", "c": "3", "d": "7"}, "the view to follow")
    view.close()


@with_own_broker("java", "python")
def test_a_reader_carries_on_after_a_crash(start_broker, connect, language, transport, topic):
    """Not Go's, which on reconnecting drops the entry that it was about to hand over."""
    broker = start_broker(3, transport=transport)
    client = connect(language, broker.url, keep_alive_s=1)
    client.retain(topic)
    sent = numbered(300)
    producer = client.producer(topic, batch=7)
    producer.send(sent[:200])
    reader = client.reader(topic, queue=10)
    before = reader.receive(100)

    broker.crash_and_restart(2)
    producer.send(sent[200:])
    assert texts(before + reader.receive(200)) == sent
    assert texts(client.reader(topic, before[49].id).read_all()) == sent[50:]
    client.close()
