"""Namespace and topic policies over HTTP, and unloading."""

import contextlib
import itertools
import time

import pytest

from harness.clients import ClientError, assert_complete_and_ordered, numbered

ADMIN = "/admin/v2/"

RETENTION = {"retentionTimeInMinutes": 10, "retentionSizeInMB": 20}
QUOTA = {"limit": 1000, "limitSize": 1000, "limitTime": -1, "policy": "producer_exception"}
AGE_QUOTA = {"limit": -1, "limitSize": -1, "limitTime": 30, "policy": "consumer_backlog_eviction"}
INACTIVE = {
    "inactiveTopicDeleteMode": "delete_when_subscriptions_caught_up",
    "maxInactiveDurationSeconds": 3600,
    "deleteWhileInactive": True,
}
DELAY = {"tickTime": 5, "active": False, "maxDeliveryDelayInMillis": 9}
AUTO_TOPICS = {
    "allowAutoTopicCreation": True,
    "topicType": "partitioned",
    "defaultNumPartitions": 3,
}
NO_SUBSCRIPTIONS = {"allowAutoSubscriptionCreation": False}
PUBLISH_RATE = {"publishThrottlingRateInMsg": 100, "publishThrottlingRateInByte": 2**40}
DISPATCH_RATE = {
    "dispatchThrottlingRateInMsg": 100,
    "dispatchThrottlingRateInByte": -1,
    "ratePeriodInSecond": 1,
    "relativeToPublishRate": False,
}
SUBSCRIBE_RATE = {"subscribeThrottlingRatePerConsumer": 3, "ratePeriodInSecond": 60}
PERSISTENCE = {
    "bookkeeperEnsemble": 3,
    "bookkeeperWriteQuorum": 2,
    "bookkeeperAckQuorum": 1,
    "managedLedgerMaxMarkDeleteRate": 0.1,
}

# A namespace's route, a topic's, the key in the policies object, and a value that is no default.
POLICIES = [
    ("retention", "retention", "retention_policies", RETENTION),
    ("messageTTL", "messageTTL", "message_ttl_in_seconds", 70),
    ("deduplication", "deduplicationEnabled", "deduplicationEnabled", True),
    ("inactiveTopicPolicies", "inactiveTopicPolicies", "inactive_topic_policies", INACTIVE),
    (*["subscriptionExpirationTime"] * 2, "subscription_expiration_time_minutes", 8),
    ("compactionThreshold", "compactionThreshold", "compaction_threshold", 2**40),
    ("delayedDelivery", "delayedDelivery", "delayed_delivery_policies", DELAY),
    (
        "maxUnackedMessagesPerConsumer",
        "maxUnackedMessagesOnConsumer",
        "max_unacked_messages_per_consumer",
        0,
    ),
    (
        "maxUnackedMessagesPerSubscription",
        "maxUnackedMessagesOnSubscription",
        "max_unacked_messages_per_subscription",
        12,
    ),
    ("autoTopicCreation", None, "autoTopicCreationOverride", AUTO_TOPICS),
    (*["autoSubscriptionCreation"] * 2, "autoSubscriptionCreationOverride", NO_SUBSCRIPTIONS),
    (*["schemaCompatibilityStrategy"] * 2, "schema_compatibility_strategy", "FORWARD"),
    ("isAllowAutoUpdateSchema", None, "is_allow_auto_update_schema", False),
    (*["schemaValidationEnforced"] * 2, "schema_validation_enforced", True),
    (*["publishRate"] * 2, "publishMaxMessageRate", PUBLISH_RATE),
    (*["dispatchRate"] * 2, "topicDispatchRate", DISPATCH_RATE),
    (*["subscriptionDispatchRate"] * 3, DISPATCH_RATE | {"ratePeriodInSecond": 2}),
    (*["subscribeRate"] * 2, "clusterSubscribeRate", SUBSCRIBE_RATE),
    ("maxProducersPerTopic", "maxProducers", "max_producers_per_topic", 21),
    ("maxConsumersPerTopic", "maxConsumers", "max_consumers_per_topic", 22),
    (*["maxConsumersPerSubscription"] * 2, "max_consumers_per_subscription", 23),
    (*["maxSubscriptionsPerTopic"] * 2, "max_subscriptions_per_topic", 24),
    ("maxTopicsPerNamespace", None, "max_topics_per_namespace", 25),
    (*["subscriptionTypesEnabled"] * 2, "subscription_types_enabled", ["Shared", "Failover"]),
    ("encryptionRequired", None, "encryption_required", True),
    (*["persistence"] * 3, PERSISTENCE),
]
OBJECT = {
    key: {"standalone": value} if key.endswith("Rate") else value for _, _, key, value in POLICIES
} | {"backlog_quota_map": {"destination_storage": QUOTA, "message_age": AGE_QUOTA}}

_namespace_numbers = itertools.count()


class Scope:
    """A namespace or a topic, whose policies are set as Pulsar's admin client does it."""

    def __init__(self, broker, name):
        self.broker, self.name, self.is_topic = broker, name, "://" in name
        self.path = ADMIN + (name.replace("://", "/") if self.is_topic else "namespaces/" + name)

    def call(self, method, suffix="", body=None, status=204):
        reply = self.broker.http(method, self.path + suffix, body)
        assert reply.status == status, (method, suffix, reply.text)
        return reply

    def get(self, suffix=""):
        reply = self.broker.http("GET", self.path + suffix)
        assert reply.status in (200, 204), reply.text
        return reply.json() if reply.text else None

    def set(self, route, value, status=204):
        if self.is_topic and route in ("messageTTL", "subscriptionExpirationTime"):
            return self.call("POST", f"/{route}?{route}={value}", status=status)
        by_put = route == "schemaCompatibilityStrategy" or (
            route == "compactionThreshold" and not self.is_topic
        )
        return self.call("PUT" if by_put else "POST", "/" + route, value, status)

    def set_all(self):
        for routes in POLICIES:
            if routes[self.is_topic]:
                self.set(routes[self.is_topic], routes[3])
        self.set("backlogQuota", QUOTA)
        self.set("backlogQuota?backlogQuotaType=message_age", AGE_QUOTA)

    def check_all(self, query=""):
        for routes in POLICIES:
            if routes[self.is_topic]:
                assert self.get(f"/{routes[self.is_topic]}{query}") == routes[3], routes
        assert self.get("/backlogQuotaMap" + query) == OBJECT["backlog_quota_map"]

    def topic(self, local, partitions=0):
        topic = Scope(self.broker, f"persistent://{self.name}/{local}")
        topic.call("PUT", *(["/partitions", partitions] if partitions else []))
        return topic


def new_namespace(broker, policies=None):
    namespace = Scope(broker, f"public/policies{next(_namespace_numbers)}")
    namespace.call("PUT", body=policies or {})
    return namespace


@pytest.fixture
def broker(shared_broker):
    return shared_broker("kernel", 3)


@pytest.fixture
def namespace(broker):
    return new_namespace(broker)


def test_every_policy_survives_a_crash_and_goes_with_its_topic(start_broker):
    broker = start_broker(3)
    namespace, born_with = new_namespace(broker), new_namespace(broker, OBJECT)
    topic = new_namespace(broker).topic("t", 2)
    namespace.set_all()
    topic.set_all()
    broker.kill()
    broker.restart(2)

    for scope in namespace, born_with, topic:
        scope.check_all()
    assert OBJECT.items() <= namespace.get().items()
    topic.call("DELETE", "/partitions")
    topic.call("PUT")
    assert topic.get("/retention") is None


def test_a_topic_overrides_its_namespace_which_overrides_the_broker(namespace):
    topic = namespace.topic("t", 2)
    assert topic.get("/maxUnackedMessagesOnSubscription?applied=true") == 200_000
    assert topic.get("/schemaCompatibilityStrategy?applied=true") == "FULL"
    assert topic.get("/backlogQuotaMap?applied=true")["message_age"]["limitTime"] == -1
    assert namespace.get("/retention") is None
    assert namespace.get("/schemaCompatibilityStrategy") == "UNDEFINED"
    assert namespace.get("/isAllowAutoUpdateSchema") is True

    namespace.set_all()
    topic.check_all("?applied=true")
    assert topic.get("/messageTTL") is None
    assert topic.get("/backlogQuotaMap") == {}
    assert topic.get("/schemaValidationEnforced") is False

    topic.set("messageTTL", 0)
    assert topic.get("/messageTTL?applied=true") == 0
    topic.call("DELETE", "/messageTTL")
    assert topic.get("/messageTTL?applied=true") == 70
    namespace.call("DELETE", "/messageTTL")
    namespace.call("DELETE", "/backlogQuota?backlogQuotaType=message_age")
    assert topic.get("/messageTTL?applied=true") == 0
    assert namespace.get("/backlogQuotaMap") == {"destination_storage": QUOTA}


def test_a_namespace_can_be_made_from_anothers_policies_object(broker, namespace):
    namespace.set_all()
    assert new_namespace(broker, namespace.get()).get() == namespace.get()


def test_values_that_pulsar_refuses_are_refused(namespace):
    topic = namespace.topic("t", 2)
    namespace.set("retention", RETENTION)
    topic.set("backlogQuota", QUOTA | {"limit": 2**21, "limitSize": 2**21})
    before = namespace.get()

    for scope, route, value, status in [
        (namespace, "retention", RETENTION | {"retentionSizeInMB": 0}, 400),
        (topic, "retention", RETENTION | {"retentionTimeInMinutes": -2}, 400),
        (topic, "retention", RETENTION | {"retentionSizeInMB": 2}, 412),
        (namespace, "backlogQuota", {"limit": 20 * 2**20, "policy": "producer_exception"}, 412),
        (topic, "backlogQuota?backlogQuotaType=message_age", AGE_QUOTA | {"limitTime": 600}, 412),
        (namespace, "backlogQuota", {"limitSize": 1}, 400),
        (namespace, "messageTTL", -1, 412),
        (topic, "messageTTL", -1, 412),
        (topic, "maxUnackedMessagesOnConsumer", -1, 412),
        (namespace, "compactionThreshold", -1, 412),
        (namespace, "maxProducersPerTopic", -1, 412),
        (topic, "maxMessageSize", 5 * 2**20 + 1, 412),
        (namespace, "persistence", PERSISTENCE | {"bookkeeperAckQuorum": 3}, 400),
        (namespace, "autoTopicCreation", AUTO_TOPICS | {"defaultNumPartitions": 0}, 412),
        (namespace, "autoTopicCreation", AUTO_TOPICS | {"topicType": "non-partitioned"}, 412),
        (Scope(topic.broker, topic.name + "-partition-0"), "messageTTL", 1, 412),
        (Scope(topic.broker, topic.name + "-missing"), "messageTTL", 1, 404),
        (Scope(topic.broker, "public/missing"), "messageTTL", 1, 404),
    ]:
        scope.set(route, value, status)
    assert namespace.get() == before
    assert topic.get("/retention") is None


@pytest.mark.blitzar_only
def test_what_would_not_be_enforced_is_refused_by_name(broker, namespace):
    topic, unborn = namespace.topic("t"), Scope(broker, "public/unborn")
    namespace.set("retention", RETENTION)
    before = namespace.get()

    for scope, method, suffix, body, status, cause in [
        (namespace, "POST", "/retention", None, 400, "DELETE removes"),
        (namespace, "POST", "/retention", {"minutes": 5}, 400, "no field minutes"),
        (namespace, "POST", "/backlogQuota", {"policy": "producer_exception"}, 400, "limitSize"),
        (namespace, "POST", "/backlogQuota?backlogQuotaType=x", QUOTA, 400, "message_age"),
        (topic, "POST", "/messageTTL?messageTTL=soon", None, 400, "whole number"),
        (namespace, "PUT", "/schemaCompatibilityStrategy", "SIDEWAYS", 400, "FORWARD"),
        (topic, "POST", "/messageTTL", 5, 400, "query parameter messageTTL"),
        (topic, "POST", "/retention?isGlobal=true", RETENTION, 501, "geo-replication"),
        (topic, "POST", "/s/dispatchRate", DISPATCH_RATE, 501, "dispatchRate"),
        (namespace, "POST", "/clusterDispatchRate", {}, 501, "clusterDispatchRate"),
        (namespace, "POST", "/replication", ["standalone", "west"], 412, "geo-replication"),
        (topic, "GET", "/subscription/s/replicatedSubscriptionStatus", None, 501, "geo-repl"),
        (namespace, "PUT", "/offloadThreshold", 5, 501, "tiered storage"),
        (unborn, "PUT", "", {"maxMessageSize": 1}, 501, "maxMessageSize"),
        (unborn, "PUT", "", {"topicDispatchRate": {"west": DISPATCH_RATE}}, 412, "only cluster"),
        (unborn, "PUT", "", {"message_ttl_in_seconds": -5}, 412, "message_ttl_in_seconds"),
        (unborn, "GET", "", None, 404, "does not exist"),
    ]:
        assert cause in scope.call(method, suffix, body, status).json()["reason"]
    namespace.call("POST", "/replication", ["standalone"])
    assert namespace.get() == before


def test_a_namespace_chooses_how_its_topics_are_created(broker, namespace, raw):
    client, prefix = raw(broker), f"persistent://{namespace.name}/"
    namespace.set("autoTopicCreation", AUTO_TOPICS)
    assert client.request("metadata", topic=prefix + "a").partitions == 3

    namespace.set("autoTopicCreation", {"allowAutoTopicCreation": False})
    Scope(broker, prefix + "b").call("GET", "/partitions?checkAllowAutoCreation=true", status=404)


# Pulsar applies a policy some time after it answers.
@pytest.mark.blitzar_only
@pytest.mark.parametrize("level", ["namespace", "topic"])
def test_loaded_partitions_have_a_policy_when_it_is_answered(broker, namespace, raw, level):
    topic, client = namespace.topic("t", 6), raw(broker)
    scope = topic if level == "topic" else namespace
    partitions = [f"{topic.name}-partition-{i}" for i in range(6)]
    consumers = itertools.count(100)
    for partition in partitions:
        client.producer(partition)

    def subscribe_to_all(name):
        return {client.try_subscribe(each, name, next(consumers)).kind for each in partitions}

    scope.set("autoSubscriptionCreation", NO_SUBSCRIPTIONS)
    assert subscribe_to_all("refused") == {"error"}
    scope.call("DELETE", "/autoSubscriptionCreation")
    assert subscribe_to_all("created") == {"success"}


def test_clients_carry_on_across_an_unload(broker, namespace, connect, raw):
    topic, client, witness = namespace.topic("t", 3), connect("java", broker.url), raw(broker)
    consumer, producer = client.subscribe(topic.name, "s"), client.producer(topic.name)
    sent = [f"m{i}" for i in range(12)]
    evicted = witness.producer(topic.name + "-partition-1")

    producer.send(sent[:4])
    Scope(broker, topic.name + "-partition-1").call("PUT", "/unload")
    assert witness.expect("close_producer").producer == evicted
    producer.send(sent[4:8])
    topic.call("PUT", "/unload")
    producer.send(sent[8:])

    missing = set(sent)
    while missing:
        missing.discard(consumer.receive(1)[0].data)
    Scope(broker, topic.name + "-missing").call("PUT", "/unload", status=404)


# Pulsar counts a period at a time, and so can be a period ahead.
@pytest.mark.blitzar_only
@pytest.mark.parametrize(
    ("transport", "language", "route"),
    [
        ("kernel", "java", "publishRate"),
        ("af_packet", "python", "publishRate"),
        ("kernel", "go", "dispatchRate"),
        ("af_packet", "java", "subscriptionDispatchRate"),
    ],
)
def test_a_rate_slows_clients_and_loses_nothing(shared_broker, connect, transport, language, route):
    broker = shared_broker(transport, 3)
    namespace, client = new_namespace(broker), connect(language, broker.url)
    topic, sent = namespace.topic("t", 2), numbered(300)
    consumer, producer = client.subscribe(topic.name), client.producer(topic.name)
    namespace.set(route, PUBLISH_RATE if route == "publishRate" else DISPATCH_RATE)

    began = time.monotonic()
    producer.send(sent)
    assert_complete_and_ordered(consumer.receive(len(sent)), sent)
    # A partition has at least 150: 100 at once, and the rest at 100 a second.
    assert time.monotonic() - began > 0.45


@pytest.mark.blitzar_only
def test_clients_are_told_which_limit_refuses_them(broker, namespace, connect, language):
    topic, client = namespace.topic("t", 2), connect(language, broker.url)
    for route in "maxProducers", "maxConsumersPerSubscription", "maxSubscriptionsPerTopic":
        topic.set(route, 1)
    topic.set("maxMessageSize", 1000)
    topic.set("subscriptionTypesEnabled", ["Shared"])
    namespace.set("maxTopicsPerNamespace", 2)
    consumer, producer = client.subscribe(topic.name, type="Shared"), client.producer(topic.name)

    # Python's client gives only the error's name.
    for attempt, cause in [
        (lambda: client.producer(topic.name), "ProducerBusy|max producers"),
        (lambda: client.subscribe(topic.name, type="Shared"), "ConsumerBusy|max consumers"),
        (lambda: client.subscribe(topic.name, "b", type="Shared"), "NotAllowed|of subscriptions"),
        (lambda: client.subscribe(topic.name), "NotAllowed|subscriptionTypesEnabled"),
        (lambda: client.producer(topic.name + "2"), "NotAllowed|number of topics"),
    ]:
        with pytest.raises(ClientError, match=cause):
            attempt()

    producer.send(["small"])
    assert consumer.receive(1)[0].data == "small"
    assert isinstance(producer.try_send(["x" * 1001])[0], ClientError)
    # libpulsar's producer is fenced for that, and closing its client then reports so.
    with contextlib.suppress(ClientError):
        client.close()


@pytest.mark.blitzar_only
def test_partitions_count_towards_a_namespaces_topics(namespace):
    topic, other = (
        namespace.topic("t", 3),
        Scope(namespace.broker, f"persistent://{namespace.name}/u"),
    )
    assert namespace.get("/maxTopicsPerNamespace") == 0
    namespace.set("maxTopicsPerNamespace", 4)

    assert "maximum number of topics" in other.call("PUT", "/partitions", 2, 412).json()["reason"]
    topic.call("POST", "/partitions", 5, 412)
    topic.call("POST", "/partitions", 4)
    other.call("PUT", status=412)
    topic.call("DELETE", "/partitions")
    other.call("PUT", "/partitions", 4)
