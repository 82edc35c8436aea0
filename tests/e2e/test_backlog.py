"""Memory stays bounded when consumers fall behind."""

import random

import pytest

pytestmark = pytest.mark.blitzar_only

SMALL_CACHES = {"tailCacheSizeMB": 16, "readCacheSizeMB": 16, "logSegmentSizeMB": 32}
ENTRY_BYTES = 64 * 1024
ENTRIES_PER_MB = 2**20 // ENTRY_BYTES
NOISE = random.Random(3).randbytes(2 * ENTRY_BYTES)


def payload(number):
    return NOISE[number % ENTRY_BYTES :][:ENTRY_BYTES]


def expect_entries(client, numbers):
    for number in numbers:
        is_right = client.expect("message").payload == payload(number)
        assert is_right, f"entry {number} is wrong"


@pytest.mark.heavy
def test_a_backlog_far_beyond_the_caches_is_read_from_disk(start_broker, raw, topic):
    backlog_mb = 640
    entries = range(backlog_mb * ENTRIES_PER_MB)
    broker = start_broker(2, **SMALL_CACHES)
    idle_mb = broker.peak_memory_mb()
    client = raw(broker)
    client.publish(client.producer(topic), map(payload, entries))

    for subscription in ("before a kill", "after it"):
        # All the permits at once: the broker must pace itself.
        client.subscribe(topic, subscription, permits=len(entries))
        expect_entries(client, entries)
        assert broker.counters()["log_disk_reads"] > 0
        assert broker.peak_memory_mb() - idle_mb < backlog_mb / 3
        broker.kill()
        client = raw(broker.restart(3))


def test_a_small_backlog_is_read_from_disk_too(start_broker, transport, raw, topic):
    """Takes the same paths as the large one, and is cheap enough for the sanitizers."""
    entries = range(48 * ENTRIES_PER_MB)
    broker = start_broker(3, transport=transport, **SMALL_CACHES)
    client = raw(broker)
    client.publish(client.producer(topic), map(payload, entries))

    client.subscribe(topic, permits=len(entries))
    expect_entries(client, entries)
    assert broker.counters()["log_disk_reads"] > 0


@pytest.mark.heavy
@pytest.mark.parametrize("scheme", ["persistent", "non-persistent"])
def test_a_consumer_that_stops_reading_holds_up_no_one(start_broker, transport, raw, topic, scheme):
    topic = topic.replace("persistent", scheme)
    total_mb = 128
    entries = range(total_mb * ENTRIES_PER_MB)
    broker = start_broker(3, transport=transport, keepAliveIntervalSeconds=300, **SMALL_CACHES)
    idle_mb = broker.peak_memory_mb()
    stalled, lively, publisher = raw(broker), raw(broker), raw(broker)
    for client, subscription in [(stalled, "stalled"), (lively, "lively")]:
        client.subscribe(topic, subscription, permits=2**30)
        client.ping()
    producer = publisher.producer(topic)

    for first in entries[::4]:
        publisher.publish(producer, map(payload, range(first, first + 4)))
        expect_entries(lively, range(first, first + 4))
    assert broker.peak_memory_mb() - idle_mb < total_mb * 0.75

    # Its window was shut all along. Only a non-persistent topic may drop what did not fit.
    expect_entries(stalled, entries if scheme == "persistent" else range(4))
