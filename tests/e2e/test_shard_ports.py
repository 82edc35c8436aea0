"""With a port per shard, stock clients reach each partition's owner and no message changes core."""

import socket

import pytest

from harness import free_port
from harness.clients import assert_complete_and_ordered, numbered
from harness.perf import Perf, memif_settings

pytestmark = pytest.mark.blitzar_only

SHARDS = 3
PARTITIONS = 12
MESSAGES = 3000


def exchange(broker, client, topic):
    """Returns how far each counter rose while messages flowed, once everything was open."""
    broker.create_topic(topic, PARTITIONS)
    consumer, producer = client.subscribe(topic), client.producer(topic)
    sent = numbered(MESSAGES)
    before = broker.counters()
    producer.send(sent)
    assert_complete_and_ordered(consumer.receive(len(sent)), sent)
    return {name: value - before[name] for name, value in broker.counters().items()}


@pytest.mark.parametrize("way_in", ["url", "http_url"])
def test_no_message_crosses_a_ring(start_broker, transport, connect, language, topic, way_in):
    # The balancer's samples would be counted too.
    broker = start_broker(
        SHARDS, transport=transport, shardPortBase=free_port(), loadBalancerEnabled=False
    )
    rise = exchange(broker, connect(language, getattr(broker, way_in)), topic)

    assert broker.counters()["ring_entries_sent"] == 0
    # What is left is the answers to our own requests for the counters.
    assert rise["ring_messages_sent"] <= 2 * SHARDS
    assert all(shard["producers_and_consumers_open"] for shard in broker.shard_counters())
    assert (rise.get("port_frames_steered", 0) > 0) == (transport == "af_packet")


def test_with_one_port_they_do_cross(start_broker, connect, topic):
    broker = start_broker(SHARDS)
    rise = exchange(broker, connect("python", broker.url), topic)
    assert rise["ring_entries_sent"] > MESSAGES // 2
    assert rise["ring_messages_sent"] > MESSAGES


def test_a_device_that_refuses_flow_rules_is_steered_in_software(
    start_broker, veth, connect, topic
):
    device = veth.settings(f"net_af_packet0,iface={veth.dpdk_end},qpairs={SHARDS}")
    broker = start_broker(SHARDS, shardPortBase=free_port(), **device)
    broker.wait_for_log("3 queue pairs, software steering, shard ports in software")
    assert exchange(broker, connect("python", broker.url), topic)["ring_entries_sent"] == 0


def test_lookups_name_the_owners_port_on_the_listener_concerned(start_broker, veth, raw, topic):
    base = free_port()
    broker = start_broker(SHARDS, veth, shardPortBase=base)
    hosts = {"kernel": "localhost", "bypass": broker.host}
    clients = {"kernel": raw(broker, "127.0.0.1"), "bypass": raw(broker)}
    owners = set()

    for name in (f"{topic}-{number}" for number in range(30)):
        path = "/lookup/v2/topic/" + name.replace("://", "/")
        for listener, host in hosts.items():
            answer = broker.http("GET", f"{path}?listenerName={listener}").json()
            url = f"pulsar://{host}:{base + answer['shard']}"
            assert answer["brokerUrl"] == answer["nativeUrl"] == url
            owners.add(answer["shard"])
            replies = [
                each.request("lookup", topic=name, listener=listener) for each in clients.values()
            ]
            replies.append(clients[listener].request("lookup", topic=name))
            assert {(reply.url, reply.keep_service_url) for reply in replies} == {(url, 0)}
    assert len(owners) == SHARDS


def test_perf_over_memif(start_broker, tmp_path_factory, topic):
    path = tmp_path_factory.mktemp("memif") / "socket"
    broker = start_broker(
        SHARDS, shardPortBase=free_port(), loadBalancerEnabled=False, **memif_settings(path)
    )
    broker.create_topic(topic, PARTITIONS)
    perf = Perf(broker, "--service-url", broker.url, "--memif", path)
    result = perf.passes(topic, "--num-messages 50000 --size 128 --disable-batching")

    counters = broker.counters()
    assert result["delivered"] == 50000
    assert counters["ring_entries_sent"] == 0
    assert counters["ring_messages_sent"] < 100
    assert counters["port_frames_steered"] > 0


def test_a_taken_shard_port_stops_start_up(make_broker):
    base = free_port()
    # With SO_REUSEPORT, as another broker has, the shard's own bind would succeed.
    with socket.create_server(("127.0.0.1", base + 2), reuse_port=True):
        [line] = make_broker(SHARDS, shardPortBase=base).fail_to_start().stderr.splitlines()
    assert line.startswith("blitzar: shardPortBase: ")
    assert str(base + 2) in line


def test_a_range_that_includes_another_port_stops_start_up(make_broker):
    base = free_port()
    broker = make_broker(SHARDS, shardPortBase=base, webServicePort=base + 2)
    assert broker.fail_to_start().stderr == (
        f"blitzar: shardPortBase: the shards' ports, {base} to {base + 2}, include webServicePort\n"
    )
