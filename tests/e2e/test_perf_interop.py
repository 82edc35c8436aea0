"""blitzar-perf on one side of a topic, and the stock Python client on the other."""

import itertools

import pulsar
import pytest

from harness import PATIENCE
from harness.perf import Perf, payload, stamp_of

BATCHING = {"batching_enabled": True, "batching_max_messages": 7}


@pytest.fixture
def perf(shared_broker):
    broker = shared_broker("kernel", 3)
    return Perf(broker, "--service-url", broker.url)


@pytest.fixture
def client(perf):
    client = pulsar.Client(perf.broker.url, logger=pulsar.ConsoleLogger(pulsar.LoggerLevel.Error))
    yield client
    client.close()


def publish(client, topic, payloads, **options):
    client.subscribe(topic, "blitzar-perf").close()
    producer = client.create_producer(topic, block_if_queue_full=True, **options)
    for data in payloads:
        producer.send_async(data, None, partition_key="k")
    producer.flush()
    producer.close()


def java_partition(key, partitions):
    units = memoryview(key.encode("utf-16-le")).cast("H")
    return sum(unit * 31**n for n, unit in enumerate(reversed(units))) % 2**31 % partitions


@pytest.mark.parametrize("batching", ["--disable-batching", "--batch-max-messages 7"])
def test_the_stock_client_reads_keyed_messages(perf, client, topic, batching):
    perf.broker.create_topic(topic, 5)
    consumer = client.subscribe(topic, "s")
    perf.passes(
        topic, f"produce --num-messages 600 --size 99 --num-keys 20 --key-prefix é😀 {batching}"
    )

    sequences = [itertools.count() for _ in range(5)]
    keys = []
    for _ in range(600):
        message = consumer.receive(PATIENCE * 1000)
        stamp, key = stamp_of(message.data()), message.partition_key()
        assert message.data() == payload(**stamp)
        assert stamp["size"] == 99
        assert stamp["partition"] == java_partition(key, 5)
        assert message.topic_name() == f"{topic}-partition-{stamp['partition']}"
        assert stamp["sequence"] == next(sequences[stamp["partition"]])
        assert message.publish_timestamp() <= stamp["sent_ns"] // 10**6
        assert (message.message_id().batch_index() >= 0) == ("max" in batching)
        keys.append(key)
    assert sorted(keys) == sorted(f"é😀{n % 20}" for n in range(600))


@pytest.mark.parametrize("options", [{}, BATCHING], ids=["single", "batched"])
def test_consume_checks_the_stock_client_s_messages(perf, client, topic, options):
    publish(client, topic, (payload(n, size=32 + n) for n in range(300)), **options)
    assert perf.passes(topic, "consume --num-messages 300")["delivered"] == 300


def test_other_payloads_are_counted_only_on_request(perf, client, topic):
    lz4 = pulsar.CompressionType.LZ4
    publish(client, topic, [b"hello" * 20] * 50, compression_type=lz4, **BATCHING)
    assert "--any-payload" in perf.fails(topic, "consume --num-messages 50")
    assert perf.passes(topic, "consume --num-messages 50 --any-payload")["delivered"] == 50

    publish(client, topic, [b"hello", payload(5)])
    result = perf.passes(topic, "--num-messages 10")
    assert (result["delivered"], result["ignored"]) == (10, 2)


@pytest.mark.parametrize(
    ("payloads", "reason"),
    [
        ([payload(0), payload(2), payload(3)], "lost: 1 never arrived"),
        ([payload(1), payload(2), payload(3)], "lost: 1 never arrived"),
        ([payload(0), payload(1)], "stalled for 2 s after 2 messages"),
        ([payload(0), payload(2), payload(1)], "reordered"),
        ([payload(0), payload(1), payload(1)], "duplicate"),
        ([payload(0), payload(1)[:-1], payload(2)], "corrupt: message 1"),
        ([payload(0), payload(1)[:92] + bytes(8), payload(2)], "corrupt: message 1"),
        ([payload(0, partition=1)], "misrouted"),
    ],
    ids=["gap", "head", "tail", "swap", "twice", "cut", "changed", "misrouted"],
)
def test_a_planted_fault_fails_the_run(perf, client, topic, payloads, reason):
    publish(client, topic, payloads)
    assert perf.fails(topic, "consume --num-messages 3 --stall-timeout 2").startswith(reason)


def test_key_shared_keeps_each_key_with_one_consumer_in_order(perf, topic):
    result = perf.passes(
        topic,
        "--num-producers 500 --max-outstanding 64 --size 128 --disable-batching"
        " --num-consumers 20 --subscription-type Key_Shared --num-messages 100000",
    )
    assert (result["connections"], result["delivered"]) == (520, 100000)
