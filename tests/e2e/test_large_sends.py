"""TCP segmentation offload against Linux, through the one virtual device that offers it."""

import socket

import pytest

from harness import PATIENCE, run
from harness.clients import assert_complete_and_ordered, numbered

pytestmark = pytest.mark.blitzar_only

KERNEL_ERRORS = ("TcpInCsumErrors", "IpInHdrErrors")


@pytest.fixture
def start_on_tap(start_broker):
    def start(shards):
        broker = start_broker(shards, dpdkDevice="net_tap0,iface=tap0", dpdkAddress="10.90.0.2/24")
        run("ip", "address", "add", "10.90.0.1/24", "dev", "tap0")
        broker.wait_for_log(", TSO")
        return broker

    return start


def kernel_errors():
    lines = run("nstat", "--ignore", "--noupdate", "--zeros", *KERNEL_ERRORS).stdout.splitlines()
    counts = {line.split()[0]: int(line.split()[1]) for line in lines[1:]}
    return [counts[name] for name in KERNEL_ERRORS]


def assert_large_sends_carried(broker, payload_bytes):
    """Retransmission would hide large sends that are lost or garbled, so it must be rare."""
    counters = broker.counters()
    segments = payload_bytes // 1448
    assert counters["tcp_large_sends"] > payload_bytes // 2**17
    assert counters["tcp_retransmits"] < segments // 10
    # The device counts a large send as one frame.
    assert counters["tcp_segments_sent"] - counters["port_frames_sent"] > segments // 2
    assert counters["port_frames_dropped_stalled"] == 0


@pytest.mark.parametrize("shards", [1, 3])
def test_a_stock_client_receives_five_megabyte_messages(start_on_tap, connect, topic, shards):
    broker, errors = start_on_tap(shards), kernel_errors()
    client = connect("python", broker.url)
    sent = numbered(4, size=5_000_000)
    client.producer(topic).send(sent)
    assert broker.counters()["tcp_large_sends"] == 0

    assert_complete_and_ordered(client.subscribe(topic).receive(len(sent)), sent)
    assert_large_sends_carried(broker, 20_000_000)
    assert kernel_errors() == errors


def test_a_peer_with_a_small_odd_segment_size(start_on_tap, raw, topic, monkeypatch):
    def connect_with_small_segments(address, timeout=PATIENCE):
        connection = socket.socket()
        connection.settimeout(timeout)
        connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_MAXSEG, 537)
        connection.connect(address)
        return connection

    broker, errors = start_on_tap(1), kernel_errors()
    with monkeypatch.context() as patch:
        patch.setattr(socket, "create_connection", connect_with_small_segments)
        client = raw(broker)
    [text] = numbered(1, size=2_000_001)
    client.publish(client.producer(topic), [text.encode()])
    client.subscribe(topic, permits=1)

    is_intact = client.expect("message").payload == text.encode()
    assert is_intact
    assert_large_sends_carried(broker, len(text))
    assert kernel_errors() == errors
