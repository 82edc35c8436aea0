"""Chooses fewer than all twelve combinations of client, transport and shard count."""

import pytest

# Java uses the most of the protocol, so it gets both transports.
_PAIRS = [("java", "af_packet"), ("java", "kernel"), ("python", "kernel"), ("go", "af_packet")]


def with_clients(*languages):
    """For a test that takes `client`. With no language named, it runs for all three."""
    cases = [
        pytest.param(language, (transport, 3), id=f"{language}-{transport}")
        for language, transport in _PAIRS
        if language in languages or not languages
    ]
    return pytest.mark.parametrize(("language", "each_broker"), cases, indirect=True)


def with_own_broker(*languages):
    """Likewise for a test that takes `language` and `transport`, but once for each language."""
    pairs = [pair for pair in _PAIRS if pair != ("java", "kernel")]
    cases = [pair for pair in pairs if pair[0] in languages or not languages]
    return pytest.mark.parametrize(("language", "transport"), cases)
