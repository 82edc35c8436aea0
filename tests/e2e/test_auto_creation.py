"""Topics that come into being on first use, or must not."""

import pytest

from harness.clients import ClientError, assert_complete_and_ordered, numbered, texts
from harness.wire import Error

NOT_FOUND = r"TopicNotFound|TopicDoesNotExist"


def test_by_default_a_new_topic_has_no_partitions(shared_broker, connect, language, topic):
    broker = shared_broker("kernel", 3)
    client = connect(language, broker.url)
    client.producer(topic).send(["first"])

    assert client.partitions(topic) == [topic]
    assert topic in broker.topics()


@pytest.mark.parametrize("count", [1, 3])
def test_partitioned_auto_creation(start_broker, connect, language, count):
    broker = start_broker(3, allowAutoTopicCreationType="partitioned", defaultNumPartitions=count)
    for url, scheme in [
        (broker.url, "persistent"),
        (broker.url, "non-persistent"),
        (broker.http_url, "persistent"),
    ]:
        client = connect(language, url)
        topic = f"{scheme}://public/default/by-{url[:4]}"
        consumer = client.subscribe(topic)
        sent = numbered(30)
        client.producer(topic).send(sent)

        received = consumer.receive(len(sent))
        assert_complete_and_ordered(received, sent)
        assert {message.partition for message in received} == set(range(count))
        client.close()


def test_without_auto_creation_only_created_topics_work(start_broker, connect, language, topic):
    broker = start_broker(3, allowAutoTopicCreation=False)
    client = connect(language, broker.url)
    for attempt in (client.producer, client.subscribe):
        with pytest.raises(ClientError, match=NOT_FOUND):
            attempt(topic)
    assert broker.topics() == []

    broker.create_topic(topic)
    client.producer(topic).send(["first"])
    assert texts(client.subscribe(topic).receive(1)) == ["first"]
    client.close()


def test_a_topic_keeps_its_kind_when_the_default_changes(start_broker, raw, topic):
    broker = start_broker()
    raw(broker).producer(topic)
    broker.restart(allowAutoTopicCreationType="partitioned", defaultNumPartitions=2)
    client = raw(broker)
    assert client.request("metadata", topic=topic).partitions == 0
    # The scheme is part of the name, so this is another topic, and a new one.
    assert client.request("metadata", topic=f"non-{topic}").partitions == 2
    assert client.request("metadata", topic=f"{topic}-new").partitions == 2

    broker.restart(allowAutoTopicCreationType="non-partitioned")
    assert raw(broker).request("metadata", topic=f"{topic}-new").partitions == 2


def test_requests_that_must_create_nothing(shared_broker, raw, topic):
    broker = shared_broker("kernel", 3)
    client = raw(broker)
    broker.create_topic(f"{topic}-parts", 2)
    before = broker.topics()

    assert client.request("metadata", topic=topic).partitions == 0
    assert client.request("metadata", topic=topic, auto_create=0).error == Error.TOPIC_NOT_FOUND
    assert client.try_subscribe(topic, force_topic_creation=0).error == Error.TOPIC_NOT_FOUND
    assert client.request("producer", topic=f"{topic}-parts", producer=1).error == Error.NOT_ALLOWED
    assert broker.topics() == before


@pytest.mark.pulsar_differs("it answers TopicNotFound")
def test_a_partition_beyond_the_count_is_not_allowed(shared_broker, raw, topic):
    broker = shared_broker("kernel", 3)
    broker.create_topic(topic, 2)
    name = f"{topic}-partition-2"
    assert raw(broker).request("producer", topic=name, producer=1).error == Error.NOT_ALLOWED
    assert name not in broker.topics()


@pytest.mark.pulsar_differs("it asks for another lookup")
def test_a_producer_in_a_missing_namespace_finds_no_topic(shared_broker, raw):
    client = raw(shared_broker("kernel", 3))
    reply = client.request("producer", topic="persistent://public/missing/topic", producer=1)
    assert reply.error == Error.TOPIC_NOT_FOUND


def test_without_subscription_auto_creation(start_broker, raw, topic):
    broker = start_broker()
    raw(broker).subscribe(topic, "known")
    client = raw(broker.restart(allowAutoSubscriptionCreation=False))

    assert client.try_subscribe(topic, "new").error == Error.SUBSCRIPTION_NOT_FOUND
    assert client.try_subscribe(topic, "known").kind == "success"
