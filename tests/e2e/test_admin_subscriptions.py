"""The routes for subscriptions and stored messages, beyond what the stock admin clients show."""

import base64
import json
import random
import threading
import zlib
from concurrent.futures import ThreadPoolExecutor

import pytest

from harness import wait_until, wire
from harness.raw import payloads

pytestmark = pytest.mark.blitzar_only

NAMESPACE = "/admin/v2/namespaces/public/default"
EARLIEST = {"ledgerId": -1, "entryId": -1}


class Routes:
    """One topic's. A call must give the status that it names."""

    def __init__(self, broker, topic):
        self.broker, self.path = broker, "/admin/v2/" + topic.replace("://", "/")

    def __call__(self, method, route, body=None, status=204):
        reply = self.broker.http(method, f"{self.path}/{route}", body)
        assert reply.status == status, (method, route, reply.text)
        return reply

    def get(self, route):
        return self("GET", route, status=200)

    def backlog(self, subscription="test"):
        texts = []
        route = f"{self.path}/subscription/{subscription}/position/"
        while (reply := self.broker.http("GET", f"{route}{len(texts) + 1}")).status == 200:
            texts.append(reply.text)
        assert "Message not found" in reply.text
        return texts


def numbers(count):
    return [str(number).encode() for number in range(count)]


def id_fields(position, **more):
    return {"ledgerId": position[0], "entryId": position[1], **more}


@pytest.fixture
def broker(shared_broker):
    return shared_broker("kernel", 3)


@pytest.fixture
def routes(broker, topic):
    return Routes(broker, topic)


def test_each_answered_change_survives_a_kill(start_broker, raw, topic):
    broker = start_broker(3, allowAutoSubscriptionCreation=False)
    routes = Routes(broker, topic)
    for name in ("skipped", "cleared", "expired", "reset", "deleted"):
        routes("PUT", f"subscription/{name}", EARLIEST | {"properties": {"old": name}})
    client = raw(broker)
    ids = client.publish(client.producer(topic), numbers(4))
    routes("PUT", "subscription/late", id_fields(ids[3]))
    routes("POST", "subscription/cleared/skip_all")
    routes("POST", "subscription/expired/expireMessages", id_fields(ids[1], excluded=True))
    routes("POST", "subscription/reset/skip_all")
    routes("POST", "subscription/reset/resetcursor", id_fields(ids[2]))
    routes("PUT", "subscription/reset/properties", {"new": "é"})
    routes("DELETE", "subscription/deleted")
    routes("POST", "subscription/skipped/skip/3")
    broker.crash_and_restart(shards=2)

    backlogs = {name: "".join(routes.backlog(name)) for name in routes.get("subscriptions").json()}
    assert backlogs == {"skipped": "3", "cleared": "", "expired": "123", "reset": "23", "late": "3"}
    assert routes.get("subscription/reset/properties").json() == {"new": "é"}
    assert routes.get("subscription/cleared/properties").json() == {"old": "cleared"}
    routes("PUT", "subscription/deleted")
    assert routes.get("subscription/deleted/properties").json() == {}

    # From a cold start, so that the topic is not in memory and the search reads the disk.
    broker.crash_and_restart()
    routes("POST", "subscription/cleared/resetcursor/1700000000000")
    assert routes.backlog("cleared") == list("0123")
    broker.crash_and_restart()
    assert broker.http("POST", f"{NAMESPACE}/clearBacklog").status == 204
    broker.crash_and_restart()
    assert routes.backlog("cleared") == routes.backlog("expired") == []


@pytest.mark.parametrize("kind", [wire.SHARED, wire.KEY_SHARED])
def test_skip_and_peek_count_only_what_is_unacknowledged(broker, routes, raw, topic, kind):
    chance, client = random.Random(kind), raw(broker)
    consumer = client.subscribe(topic, type=kind)
    ids = client.publish(client.producer(topic), numbers(120))
    client.send("flow", consumer=consumer, permits=120)
    client.receive(120)
    left = sorted(chance.sample(range(120), 30))
    client.send(
        "ack", consumer=consumer, cumulative=False, id=[ids[i] for i in range(120) if i not in left]
    )
    client.stats(consumer)

    while left:
        assert routes.backlog() == list(map(str, left))
        count = chance.randrange(12)
        routes("POST", f"subscription/test/skip/{count}")
        left = left[count:]
    assert routes.backlog() == []
    assert client.stats(consumer).unacked == 0


def test_an_unload_never_makes_a_change_happen_twice(broker, routes, raw, topic):
    routes("PUT", "subscription/test")
    client = raw(broker)
    client.publish(client.producer(topic), numbers(16))
    client.close()
    is_done = threading.Event()

    def unload():
        for _ in range(5000):
            if not is_done.wait(0.001):
                broker.http("PUT", routes.path + "/unload")

    def change(method, route):
        """503 says that unloads came too fast for anything to happen."""

        def attempt():
            reply = broker.http(method, f"{routes.path}/{route}")
            return reply.status != 503 and reply

        assert wait_until(attempt, "a turn between the unloads").status == 204, route

    unloader = threading.Thread(target=unload)
    unloader.start()
    try:
        for _ in range(15):
            change("POST", "subscription/test/skip/1")
            change("PUT", "subscription/brief")
            change("DELETE", "subscription/brief")
    finally:
        is_done.set()
        unloader.join()
    assert routes.backlog() == ["15"]


def test_a_reset_or_a_forced_deletion_closes_the_consumers(shared_broker, transport, raw, topic):
    broker = shared_broker(transport, 3)
    routes, client = Routes(broker, topic), raw(broker)
    durable, reader = client.subscribe(topic), client.subscribe(topic, "reader", durable=False)
    ids = client.publish(client.producer(topic), numbers(3))
    assert sorted(routes.get("subscriptions").json()) == ["reader", "test"]

    for name, consumer, options in (("test", durable, {}), ("reader", reader, {"durable": False})):
        routes("POST", f"subscription/{name}/resetcursor", id_fields(ids[1], excluded=True))
        assert client.expect("close_consumer").consumer == consumer
        consumer = client.subscribe(topic, name, permits=10, **options)
        assert payloads(client.receive(1)) == [b"2"]
        routes("DELETE", f"subscription/{name}", status=412)
        routes("DELETE", f"subscription/{name}?force=true")
        assert client.expect("close_consumer").consumer == consumer
    assert routes.get("subscriptions").json() == []


def test_an_id_can_name_a_member_of_a_batch(broker, routes, raw, topic):
    routes("PUT", "subscription/test")
    client = raw(broker)
    producer = client.producer(topic)
    client.send("send", producer=producer, sequence=0, count=70, entry=wire.batch(numbers(70)))
    batch = client.expect("send_receipt").id
    client.publish(producer, [b"after"])

    def members_left():
        consumer = client.subscribe(topic, permits=1)
        [message] = client.receive(1)
        assert client.request("close_consumer", consumer=consumer).kind == "success"
        if message.id != batch:
            return 0
        return sum((word % 2**64).bit_count() for word in message.ack_set or []) or 70

    for route, index, excluded, left in (
        ("resetcursor", 65, False, 5),
        ("resetcursor", 69, True, 0),
        ("resetcursor", 0, False, 70),
        ("expireMessages", 2, True, 68),
        ("expireMessages", 2, False, 67),
        ("expireMessages", 69, False, 0),
    ):
        body = id_fields(batch, batchIndex=index, excluded=excluded)
        routes("POST", f"subscription/test/{route}", body)
        assert members_left() == left, (route, body)


def test_a_partitioned_topic_acts_on_the_partitions_that_have_it(broker, routes, raw, topic):
    broker.create_topic(topic, 5)
    names = [f"{topic}-partition-{index}" for index in range(5)]
    partitions, client = [Routes(broker, name) for name in names], raw(broker)
    partitions[3]("PUT", "subscription/some")
    partitions[1]("PUT", "subscription/test")
    routes("PUT", "subscription/test")
    routes("PUT", "subscription/test", status=409)
    assert sorted(routes.get("subscriptions").json()) == ["some", "test"]
    for name in names:
        client.publish(client.producer(name), [b"message"])

    routes("POST", "subscription/some/skip_all")
    routes("POST", "all_subscription/expireMessages/3600")
    assert partitions[3].backlog("some") == []
    assert [each.backlog() for each in partitions] == [["message"]] * 5
    routes("POST", "subscription/test/expireMessages/0")
    assert [each.backlog() for each in partitions] == [[]] * 5
    routes("POST", "subscription/test/resetcursor/0")
    assert [each.backlog() for each in partitions] == [["message"]] * 5
    routes("PUT", "subscription/test/properties", {"a": "1"})
    assert partitions[4].get("subscription/test/properties").json() == {"a": "1"}
    routes("DELETE", "subscription/some")
    routes("DELETE", "subscription/some", status=404)


def test_a_namespace_is_swept_past_a_page_of_topics_and_one_in_use(broker, raw):
    namespace = "/admin/v2/namespaces/public/swept"
    assert broker.http("PUT", namespace).status == 204
    names = [f"persistent://public/swept/{number:03d}" for number in range(260)]
    with ThreadPoolExecutor(16) as pool:
        list(pool.map(broker.create_topic, names, [0, 40] + [0] * 258))
    names = names[:2] + names[-2:]
    for name in names:
        Routes(broker, name)("PUT", "subscription/test")
    client = raw(broker)
    client.subscribe(names[0])

    reply = broker.http("POST", f"{namespace}/unsubscribe/test")
    assert (reply.status, names[0] in reply.text) == (412, True)
    kept = [name for name in names if Routes(broker, name).get("subscriptions").json()]
    assert kept == names[:1]


def test_more_subscriptions_than_one_step_takes_all_expire(broker, routes, raw, topic):
    client, count = raw(broker), 1100
    for number in range(count):
        fields = {"type": wire.EXCLUSIVE, "consumer": 1000 + number, "request": 1000 + number}
        client.send("subscribe", topic=topic, subscription=f"s{number}", **fields)
    assert {client.read().kind for _ in range(count)} == {"success"}
    client.publish(client.producer(topic), [b"message"])
    assert routes.backlog(f"s{count - 1}") == ["message"]
    routes("POST", "all_subscription/expireMessages/0")
    assert routes.backlog("s0") == routes.backlog(f"s{count - 1}") == []


def test_any_metadata_gives_a_well_formed_reply(broker, routes, raw, topic):
    client, packed = raw(broker), zlib.compress(b"plain" * 100)
    unruly = b"a\r\nInjected: \xff"
    ids = client.publish(
        client.producer(topic),
        [
            (b"x", {1: unruly, 3: 2**63, 4: [{1: unruly, 2: "é\x00"}], 6: unruly, 16: b"\x01"}),
            (packed, {8: 2, 9: 500}),
            (b"sealed", {8: 2, 9: 500, 13: [{1: "name", 2: "key"}]}),
            (b"part", {8: 2, 9: 500, 26: "uuid", 27: 2, 28: 8, 29: 1}),
            (packed, {8: 2, 9: 499}),
            (packed, {8: 2, 9: 2**31 - 1}),
            (packed, {8: 77}),
        ],
    )
    replies = [broker.http("GET", routes.path + "/ledger/{}/entry/{}".format(*at)) for at in ids]
    assert [reply.status for reply in replies] == [200] * 4 + [500] * 3
    assert [reply.text for reply in replies[:4]] == ["x", "plain" * 100, "sealed", "part"]

    headers = replies[0].headers
    assert "Injected" not in headers
    assert headers["X-Pulsar-producer-name"] == "a??Injected: ?"
    assert headers["X-Pulsar-publish-time"] == "9999-12-31T23:59:59.999Z"
    assert json.loads(headers["X-Pulsar-PROPERTY"]) == {"a??Injected: ?": "é\x00"}
    assert base64.b64decode(headers["X-Pulsar-partition-key"]) == unruly
    assert headers["X-Pulsar-Base64-schema-version"] == "AQ=="
    assert replies[2].headers["X-Pulsar-Is-Encrypted"] == "true"
    assert replies[3].headers["X-Pulsar-chunk-id"] == "1"


def test_ids_are_found_by_time_and_from_either_end(broker, routes, raw, topic):
    broker.create_topic(topic)
    routes("GET", "examinemessage", status=412)
    client = raw(broker)
    ids = client.publish(client.producer(topic), [(b"%d" % ms, {3: ms}) for ms in (10, 20, 30)])
    found = [routes.get(f"messageid/{ms}").json()["entryId"] for ms in (-1, 10, 11, 30, 31)]
    assert found == [0, 0, 1, 2, 3]
    for end, expected in (("earliest", ["10", "20", "30"]), ("latest", ["30", "20", "10"])):
        query = f"examinemessage?initialPosition={end}&messagePosition="
        assert [routes.get(f"{query}{count}").text for count in (1, 2, 9)] == expected
    for ledger, entry in ((ids[0][0], 3), (ids[0][0], -1), (ids[0][0] + 1, 0)):
        routes("GET", f"ledger/{ledger}/entry/{entry}", status=404)


def test_bad_requests_are_refused_and_change_nothing(broker, routes, raw, topic):
    routes("PUT", "subscription/test", {"properties": {"a": "1"}})
    routes("POST", "maxSubscriptionsPerTopic", 1)
    client = raw(broker)
    [first] = client.publish(client.producer(topic), [b"kept"])
    broker.create_topic(topic + "s", 2)
    client.subscribe("non-" + topic)
    parted, live, missing = (
        Routes(broker, name) for name in (topic + "s", "non-" + topic, topic + "x")
    )
    parted("PUT", "subscription/test")
    test = "subscription/test"

    for where, method, route, body, status in (
        (routes, "PUT", "subscription/second", None, 412),
        (routes, "PUT", "subscription/test", None, 409),
        (parted, "PUT", "subscription/%20", None, 412),
        (parted, "PUT", "subscription/a%2500b", None, 412),
        (parted, "PUT", "subscription/pulsar.repl.a", None, 412),
        (parted, "PUT", "subscription/" + "n" * 512, None, 412),
        (routes, "PUT", "subscription/new?replicated=true", None, 501),
        (routes, "PUT", "subscription/new", [], 400),
        (routes, "PUT", "subscription/new", {"ledgerId": 1}, 400),
        (routes, "PUT", "subscription/new", {"properties": {"a": 1}}, 400),
        (routes, "PUT", f"{test}/properties", {"a": "v" * 8192}, 400),
        (routes, "PUT", f"{test}/properties", ["a"], 400),
        (routes, "DELETE", f"{test}?force=perhaps", None, 400),
        (routes, "POST", "subscription//skip_all", None, 412),
        (routes, "POST", "subscription/other/skip_all", None, 404),
        (routes, "POST", f"{test}/skip/-1", None, 400),
        (routes, "POST", f"{test}/skip/1x", None, 400),
        (routes, "POST", f"{test}/skip/{2**63}", None, 400),
        (routes, "POST", f"{test}/expireMessages/-1", None, 400),
        (routes, "POST", f"{test}/expireMessages/{2**63 - 1}", None, 204),
        (routes, "POST", f"{test}/expireMessages", id_fields((first[0] + 1, 0)), 409),
        (routes, "POST", f"{test}/expireMessages", id_fields((first[0], 1)), 409),
        (routes, "POST", f"{test}/expireMessages", id_fields(first, partitionIndex=3), 412),
        (routes, "POST", f"{test}/resetcursor", None, 400),
        (routes, "POST", f"{test}/resetcursor", id_fields(("1", 0)), 400),
        (routes, "POST", f"{test}/resetcursor", id_fields(first, batchIndex=2**31), 400),
        (routes, "GET", f"{test}/position/0", None, 400),
        (routes, "GET", f"{test}/position/{2**63 - 1}", None, 404),
        (routes, "GET", "subscription/other/position/1", None, 404),
        (routes, "GET", "examinemessage?initialPosition=middle", None, 400),
        (parted, "POST", f"{test}/skip/1", None, 405),
        (parted, "POST", f"{test}/resetcursor", EARLIEST, 405),
        (parted, "POST", f"{test}/expireMessages", EARLIEST, 405),
        (parted, "GET", f"{test}/position/1", None, 405),
        (parted, "GET", "messageid/0", None, 405),
        (live, "PUT", "subscription/new", None, 400),
        (live, "DELETE", test, None, 412),
        (live, "POST", f"{test}/skip_all", None, 405),
        (live, "POST", f"{test}/resetcursor/0", None, 405),
        (live, "GET", f"{test}/position/1", None, 405),
        (missing, "GET", "subscriptions", None, 404),
        (missing, "POST", f"{test}/skip_all", None, 404),
    ):
        where(method, route, body, status)
    assert broker.http("POST", f"{NAMESPACE}/0x00000000_0x00000001/clearBacklog").status == 412
    assert broker.http("POST", f"{NAMESPACE}x/clearBacklog").status == 404

    assert routes.get("subscriptions").json() == live.get("subscriptions").json() == ["test"]
    assert routes.get(f"{test}/properties").json() == {"a": "1"}
    assert routes.backlog() == ["kept"]
    live("DELETE", f"{test}?force=true")
    assert live.get("subscriptions").json() == []
