"""All chunks of a message reach one consumer, however many share the subscription."""

import pytest

from harness.cases import with_clients
from harness.clients import gather, numbered, texts
from harness.keys import keyed

CHUNKED = {"chunking": True, "chunk_size": 1000}
KEYS = [f"key{number}" for number in range(10)]


def assert_same_texts(messages, sent):
    is_complete = sorted(texts(messages)) == sent
    assert is_complete


@with_clients("java", "go")
@pytest.mark.parametrize("kind", ["Shared", "Key_Shared"])
def test_interleaved_chunks_are_put_together(each_broker, client, topic, kind):
    each_broker.create_topic(topic, 2)
    # Each has fewer permits than a message has chunks.
    consumers = [client.subscribe(topic, type=kind, name=name, queue=4) for name in "abc"]
    sent = numbered(60, size=10_000)
    producers = [client.producer(topic, **CHUNKED) for _ in range(3)]
    for sending in [each.start_send(keyed(sent[n::3], KEYS)) for n, each in enumerate(producers)]:
        sending.result()

    shares = gather(consumers, len(sent))
    assert sum(map(bool, shares)) > 1
    assert_same_texts([message for share in shares for message in share], sent)


@with_clients("java")
@pytest.mark.parametrize("kind", ["Shared", "Key_Shared"])
def test_a_leavers_chunks_go_whole_to_the_others(client, topic, kind):
    leaver, sent = client.subscribe(topic, type=kind), numbered(20, size=10_000)
    client.producer(topic, **CHUNKED).send(keyed(sent, KEYS))
    leaver.ack(leaver.receive(20, ack=False)[:5])
    stayers = [client.subscribe(topic, type=kind, queue=4) for _ in range(2)]
    leaver.close()

    first, second = gather(stayers, 15)
    assert_same_texts(first + second, sent[5:])


@with_clients("java")
def test_a_negative_ack_brings_back_every_chunk(client, topic):
    consumers = [client.subscribe(topic, type="Shared") for _ in range(2)]
    sent = numbered(6, size=10_000)
    client.producer(topic, **CHUNKED).send(sent)
    for consumer, received in zip(consumers, gather(consumers, 6, ack=False), strict=True):
        consumer.nack(received)

    first, second = gather(consumers, 6)
    assert_same_texts(first + second, sent)
