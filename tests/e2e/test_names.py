"""A name either works everywhere or is refused everywhere, with the reason."""

from urllib.parse import quote_plus

import pytest

from harness.raw import payloads

pytestmark = pytest.mark.blitzar_only

PREFIX = "persistent://public/default/"
AWKWARD = [
    *["a b+c", " padded ", "100%25?#&=;", "%", "'\"\\{}", "é漢🙂", "...", ".x", "-x", "<b>*"],
    *["partitioned", "partitions", "stats", "subscription", "schema", "x-partition-01"],
]
CTL_NAMES = ["a b+c", "100%25?#&=;", "é漢🙂", "-x"]
SUBSCRIPTIONS = [*AWKWARD, "a/b", "../..", "skip_all", "s" * 511]


def rest(local, scheme="persistent"):
    return f"/admin/v2/{scheme}/public/default/{quote_plus(local)}"


def encode_twice(subscription):
    """As the Java admin client does, and Pulsar expects."""
    return quote_plus(quote_plus(subscription))


def get(broker, path):
    reply = broker.http("GET", path)
    assert reply.status == 200, (path, reply.text)
    return reply.json()


def label(name):
    return name.replace("\\", "\\\\").replace('"', '\\"')


def test_awkward_names_work_everywhere(start_broker, raw):
    broker = start_broker(3)
    client = raw(broker)
    names = [*AWKWARD, "t" * (480 - len("non-" + PREFIX))]
    for name in names:
        assert broker.http("PUT", rest(name)).status == 204, name
        if "-partition-" not in name:
            assert broker.http("PUT", rest(name, "non-persistent") + "/partitions", 2).status == 204
            assert client.request("metadata", topic=f"non-{PREFIX}{name}").partitions == 2
        client.publish(client.producer(PREFIX + name), [name.encode()])
    for subscription in SUBSCRIPTIONS:
        client.subscribe(PREFIX + "stats", subscription)
    metrics = broker.http("GET", "/metrics").text
    for name in names:
        assert f'topic="{label(PREFIX + name)}"' in metrics
    broker.kill()
    broker.restart()

    client = raw(broker)
    assert set(get(broker, rest("stats") + "/subscriptions")) == set(SUBSCRIPTIONS)
    assert set(get(broker, rest("stats") + "/stats")["subscriptions"]) == set(SUBSCRIPTIONS)
    for subscription in SUBSCRIPTIONS:
        path = f"{rest('stats')}/subscription/{encode_twice(subscription)}"
        assert broker.http("POST", path + "/skip_all").status == 204, subscription
        assert broker.http("DELETE", path).status == 204, subscription
    assert get(broker, rest("stats") + "/subscriptions") == []
    assert set(get(broker, "/admin/v2/persistent/public/default")) == {PREFIX + n for n in names}
    client.ignored.add("close_producer")
    for name in names:
        assert payloads(client.backlog(PREFIX + name)) == [name.encode()]
        assert "test" in get(broker, rest(name) + "/stats")["subscriptions"]
        assert get(broker, rest(name).replace("/admin/v2/", "/lookup/v2/topic/"))["brokerUrl"]
        if name in CTL_NAMES:
            broker.ctl("topics", "delete", "--force", "--", name)
        else:
            assert broker.http("DELETE", rest(name) + "?force=true").status == 204
        if "-partition-" not in name:
            path = rest(name, "non-persistent")
            assert len(get(broker, path + "/partitioned-stats")["partitions"]) == 2
            assert broker.http("DELETE", path + "/partitions").status == 204
    assert broker.topics() == []


def test_stock_clients_reach_awkward_names(shared_broker, connect, language, topic):
    broker = shared_broker("kernel", 3)
    local = topic.removeprefix(PREFIX) + ' a+b%25é".'
    assert broker.http("PUT", rest(local) + "/partitions", 2).status == 204
    client = connect(language, broker.url)
    consumer = client.subscribe(PREFIX + local, local)
    client.producer(PREFIX + local).send(["hello"])
    assert consumer.receive(1)[0].data == "hello"
    assert get(broker, rest(local) + "/subscriptions") == [local]


def test_other_names_are_refused_over_http_and_on_the_wire(shared_broker, raw, topic):
    broker = shared_broker("kernel", 3)
    client = raw(broker)
    for name, cause in [
        (".", "'.'"),
        ("..", "'..'"),
        (" ", "blank"),
        ("-partition-0", "blank"),
        ("a\nb", "control"),
        ("\x1b[2J", "control"),
        ("a/b", "'/'"),
        ("t" * 480, "480"),
    ]:
        reply = broker.http("PUT", rest(name))
        assert (reply.status, cause in reply.json()["reason"]) == (412, True), name
        assert cause in client.request("producer", topic=PREFIX + name, producer=1).text

    broker.create_topic(topic)
    path = rest(topic.removeprefix(PREFIX))
    for name, cause in [
        (".", "'.'"),
        ("..", "'..'"),
        (" ", "blank"),
        ("a\tb", "control"),
        ("pulsar.repl.west", "pulsar.repl"),
        ("s" * 512, "511"),
    ]:
        reply = broker.http("PUT", f"{path}/subscription/{encode_twice(name)}")
        assert (reply.status, cause in reply.json()["reason"]) == (412, True), name
        assert cause in client.try_subscribe(topic, name).text
    assert get(broker, path + "/subscriptions") == []
