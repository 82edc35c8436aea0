"""Adding partitions to a topic."""

import socket
from concurrent.futures import ThreadPoolExecutor

import pytest

from harness.raw import payloads

pytestmark = pytest.mark.blitzar_only


def grow(broker, topic, count):
    reply = broker.http("POST", f"/admin/v2/{topic.replace('://', '/')}/partitions", count)
    assert reply.status == 204, reply.text


def subscribe_and_leave(client, partitions, subscription):
    for partition in partitions:
        consumer = client.subscribe(partition, subscription)
        assert client.request("close_consumer", consumer=consumer).kind == "success"


def backlog_from_latest(client, partition, subscription):
    """What the subscription holds, which is nothing if this has to create it."""
    consumer = client.subscribe(partition, subscription, earliest=False)
    assert client.request("close_consumer", consumer=consumer).kind == "success"
    return payloads(client.backlog(partition, subscription))


def test_new_partitions_have_the_subscriptions_across_a_kill(start_broker, raw, transport, topic):
    broker = start_broker(3, transport=transport)
    broker.create_topic(topic, 2)
    partitions = [f"{topic}-partition-{i}" for i in range(7)]
    client = raw(broker)
    for subscription in ["kept", "dropped"]:
        subscribe_and_leave(client, partitions[:2], subscription)
    client.subscribe(partitions[0], "reader", durable=False)
    for count in [4, 7, 7]:
        grow(broker, topic, count)
    for partition in partitions:
        client.publish(client.producer(partition), [b"early"])
    consumer = client.subscribe(partitions[6], "dropped")
    assert client.request("unsubscribe", consumer=consumer).kind == "success"

    broker.kill()
    broker.restart(1)
    client = raw(broker)
    assert client.request("metadata", topic=topic).partitions == 7
    assert backlog_from_latest(client, partitions[6], "dropped") == []
    assert backlog_from_latest(client, partitions[5], "reader") == []
    for partition in partitions[:5]:
        assert backlog_from_latest(client, partition, "kept") == [b"early"]
    path = f"/admin/v2/{topic.replace('://', '/')}/createMissedPartitions"
    assert broker.http("POST", path).status == 204


def test_a_kill_before_the_new_partitions_load_loses_nothing(start_broker, raw, topic):
    broker = start_broker(3)
    broker.create_topic(topic, 1)
    client, last = raw(broker), f"{topic}-partition-99999"
    subscribe_and_leave(client, [f"{topic}-partition-0"], "kept")
    request = f"POST /admin/v2/{topic.replace('://', '/')}/partitions HTTP/1.1\r\n"
    with socket.create_connection(("127.0.0.1", broker.web_port)) as unanswered:
        unanswered.sendall(f"{request}Content-Length: 6\r\n\r\n100000".encode())
        broker.wait_for_log("has grown")
        broker.kill()

    broker.restart()
    client = raw(broker)
    client.publish(client.producer(last), [b"early"])
    assert backlog_from_latest(client, last, "kept") == [b"early"]


def test_many_growths_at_once_all_finish(start_broker, topic):
    """Together they ask for more partitions to load than there is room for errands."""
    broker = start_broker(3)
    topics = [f"{topic}-{i}" for i in range(40)]
    for name in topics:
        broker.create_topic(name, 1)
    with ThreadPoolExecutor(len(topics)) as pool:
        list(pool.map(lambda name: grow(broker, name, 130), topics))
    assert len(broker.topics()) == 40 * 130


def test_a_stock_consumer_gets_what_came_before_it_noticed(shared_broker, connect, language, topic):
    broker = shared_broker("kernel", 3)
    broker.create_topic(topic, 2)
    client = connect(language, broker.url)
    client.subscribe(topic, "early").close()
    grow(broker, topic, 5)
    sent = [f"m{i}" for i in range(20)]
    client.producer(topic).send(sent)

    received = client.subscribe(topic, "early", position="Latest").receive(len(sent))
    assert sorted(message.data for message in received) == sorted(sent)
    assert {message.partition for message in received} == set(range(5))


def test_a_watcher_hears_of_the_new_partitions(shared_broker, raw, topic):
    broker = shared_broker("kernel", 3)
    broker.create_topic(topic, 1)
    client = raw(broker)
    reply = client.request("watch_topics", watcher=1, namespace="public/default", pattern=topic)
    assert reply.topics == [f"{topic}-partition-0"]
    grow(broker, topic, 3)
    assert client.expect("watch_topics_update").added == [f"{topic}-partition-{i}" for i in (1, 2)]
