"""blitzarctl's produce and consume."""

import base64
import json
import signal
import subprocess

import pytest

from harness import wire
from harness.system import PATIENCE, program, run, spawn, wait_until

pytestmark = pytest.mark.blitzar_only


@pytest.fixture
def broker(shared_broker):
    return shared_broker("kernel", 3)


def command(broker, line):
    return [program("blitzarctl"), "--socket", broker.control_socket, *line.split()]


def ctl(broker, line, **options):
    return run(*command(broker, line), **options)


def objects(result):
    return [json.loads(line) for line in result.stdout.splitlines()]


def test_messages_go_both_ways_with_javas_client(broker, connect, topic):
    broker.create_topic(topic, 3)
    java = connect("java", broker.url)
    consumer = java.subscribe(topic)
    keys = ["a", "key-two", "caf\u00e9"]
    for key in keys:
        ctl(broker, f"produce {topic} -k {key} -p from=ctl -m {key}")
    ours = {message.key: message for message in consumer.receive(len(keys))}
    assert all((m.data, m.properties) == (key, {"from": "ctl"}) for key, m in ours.items())

    ctl(broker, f"consume {topic} -s s -p Earliest -n 3")
    sent = []
    for codec in ["NONE", "LZ4", "ZLIB", "ZSTD", "SNAPPY"]:
        messages = [
            {"key": key, "data": f"{codec}{i}" * 2000, "properties": {"i": str(i)}}
            for i, key in enumerate(keys * 2)
        ]
        java.producer(topic, batch=10, compression=codec).send(messages)
        sent += [(ours[m["key"]].topic, m["key"], m["data"], m["properties"]) for m in messages]
    shown = objects(ctl(broker, f"--json consume {topic} -s s -n {len(sent)}"))
    assert any(m["id"].count(":") == 2 for m in shown)
    for key in keys:
        assert [
            (m["topic"], m["key"], m["value"], m["properties"]) for m in shown if m["key"] == key
        ] == [message for message in sent if message[1] == key]


def test_only_what_was_shown_is_acknowledged(broker, connect, topic):
    producer = connect("go", broker.url).producer(topic, batch=70, batch_delay_ms=500)
    words = [str(i) for i in range(70)]
    producer.send(words)
    consume = f"consume {topic} -s s -p Earliest"

    with open("/dev/full", "w") as full:
        assert subprocess.run(command(broker, consume), stdout=full, check=False).returncode == 1
    shown = [ctl(broker, f"{consume} -n {count}").stdout.split() for count in (2, 63, 4)]
    assert shown == [words[:2], words[2:65], words[65:69]]
    ctl(broker, f"topics terminate {topic}")
    rest = ctl(broker, f"{consume} -n 2", check=False)
    assert (rest.returncode, rest.stdout) == (4, "69\n")
    assert "1 of 2 messages" in rest.stderr


def test_any_bytes_are_sent_and_stay_text(shared_broker, transport, topic, tmp_path):
    broker, file = shared_broker(transport, 3), tmp_path / "message"
    listener = "--listener-name bypass" if transport == "af_packet" else ""
    file.write_bytes(b"\x1b[2J\xff\n" + bytes(300_000))
    [receipt] = objects(ctl(broker, f"--json produce {topic} -f {file} {listener}"))
    ctl(broker, f"produce {topic} --service-url {broker.url}", input="a\\b\n\n\u009b")

    read = f"consume {topic} -p Earliest -n 4 {listener}"
    assert ctl(broker, read).stdout.split("\n") == [
        r"\x1b[2J\xff\n" + r"\x00" * 300_000,
        r"a\\b",
        "",
        r"\xc2\x9b",
        "",
    ]
    first, *_, last = objects(ctl(broker, "--json " + read))
    assert (first["id"], base64.b64decode(first["valueBase64"])) == (
        receipt["id"],
        file.read_bytes(),
    )
    assert last["value"] == "\u009b"


@pytest.mark.parametrize("subscription", ["", "-s s"], ids=["reader", "durable"])
def test_both_carry_on_through_unloads(broker, topic, tmp_path, subscription):
    broker.create_topic(topic, 2)
    output = tmp_path / "shown"
    with output.open("w") as file:
        line = f"consume {topic} -p Earliest -n 0 {subscription}"
        consumer = spawn(*command(broker, line), stdout=file)
    producer = spawn(*command(broker, f"produce {topic}"), stdin=subprocess.PIPE, bufsize=0)
    for i in range(3):
        producer.stdin.write(f"{i}a\n{i}b\n".encode())
        wait_until(lambda i=i: {f"{i}a", f"{i}b"} <= set(output.read_text().split()), "two more")
        ctl(broker, f"topics unload {topic}")
    producer.stdin.close()
    consumer.send_signal(signal.SIGINT)
    assert (producer.wait(PATIENCE), consumer.wait(PATIENCE)) == (0, 0)
    shown = output.read_text().split()
    # An unload may overtake an acknowledgment, but a reader knows what it has shown.
    assert len(set(shown) if subscription else shown) == 6


@pytest.mark.parametrize("scheme", ["", "non-"])
def test_by_default_the_next_message_is_shown(broker, topic, scheme):
    topic = scheme + topic
    ctl(broker, f"produce {topic} -m old")
    consumer = spawn(*command(broker, f"consume {topic}"), stdout=subprocess.PIPE, text=True)
    send = f"produce {topic} -m new"
    wait_until(lambda: ctl(broker, send) and consumer.poll() is not None, "a message")
    assert (consumer.communicate()[0], consumer.returncode) == ("new\n", 0)
    assert ctl(broker, f"topics subscriptions {topic}").stdout == ""


def test_refusals_name_their_cause(broker, raw, topic, tmp_path):
    client, large = raw(broker), tmp_path / "large"
    large.write_bytes(bytes(6 * 2**20))
    chunk = {26: b"uuid", 27: 2, 28: 2, 29: 0}
    for name, metadata in {"sealed": {13: b"key"}, "chunked": chunk}.items():
        client.publish(client.producer(topic + name), [b"plain", (b"x", metadata)])
    client.subscribe(topic, "taken", type=wire.SHARED)
    for line, status, shown, cause in [
        (f"consume {topic}sealed -s s -p Earliest -n 2", 7, "plain\n", "is encrypted"),
        (f"consume {topic}sealed -s s", 7, "", "is encrypted"),
        (f"consume {topic}chunked -p Earliest -n 2", 7, "plain\n", "is a chunk"),
        (f"consume {topic} -s taken", 5, "", "different type"),
        (f"produce {topic} -m a -f {large}", 6, "", "after 1 receipts: a message is larger"),
        (f"consume {topic} --timeout 1", 4, "", "0 of 1 messages came before the timeout"),
        ("produce no/such/topic -m a", 4, "", "no/such"),
        (f"produce {topic} -m a --service-url {broker.http_url}", 2, "", "pulsar://"),
    ]:
        result = ctl(broker, line, check=False)
        assert (result.returncode, result.stdout) == (status, shown), line
        assert cause in result.stderr
