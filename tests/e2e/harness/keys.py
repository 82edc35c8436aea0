"""Keyed messages, and the hash by which Pulsar's sticky ranges divide them."""

import itertools
from collections import defaultdict

import mmh3

LOW, HIGH = (0, 32767), (32768, 65535)


def slot_of(key):
    return mmh3.hash(key, signed=False) % 65536


def keys_in(hash_range, count):
    candidates = (f"key{number}" for number in itertools.count())
    first, last = hash_range
    return list(
        itertools.islice((key for key in candidates if first <= slot_of(key) <= last), count)
    )


def keyed(texts, keys):
    """Messages that take the keys in turn."""
    return [{"data": text, "key": key} for text, key in zip(texts, itertools.cycle(keys))]


def by_key(messages):
    """{key: [text]}, of sent or of received messages, each in its order."""
    groups = defaultdict(list)
    for each in messages:
        key, text = (each["key"], each["data"]) if isinstance(each, dict) else (each.key, each.data)
        groups[key].append(text)
    return dict(groups)
