"""Every route that Go's pulsaradmin package has a method for, driven through that method."""

import base64
import functools

import pytest

from harness import admin as given
from harness import now_ms, wait_until
from harness.admin import failed_round_trips, record_schema, refused

pytestmark = pytest.mark.blitzar_only

EARLIEST = {"ledgerId": -1, "entryId": -1, "partitionIndex": -1}
policy = functools.partial(given.policy, verbs=("Set", "Get", "Remove"))


@pytest.fixture
def broker(shared_broker):
    return shared_broker("kernel", 3, **given.ADMIN_SETTINGS)


@pytest.fixture
def admin(connect_admin, broker):
    return connect_admin("go", broker)


@pytest.fixture
def client(connect, broker):
    return connect("go", broker.url)


@pytest.fixture
def namespace(admin):
    name = given.new_namespace_name()
    admin.Namespaces.CreateNsWithNumBundles(name, 2)
    return name


@pytest.fixture
def topic(namespace):
    return f"persistent://{namespace}/topic"


def id_fields(message_id):
    return {"ledgerId": message_id.ledger, "entryId": message_id.entry, "partitionIndex": -1}


def data(messages):
    return [base64.b64decode(message["Payload"]).decode() for message in messages]


def test_brokers_and_clusters(admin, broker):
    brokers, clusters = admin.Brokers, admin.Clusters
    brokers.HealthCheck()
    [name] = brokers.GetListActiveBrokers()
    assert brokers.GetActiveBrokers("standalone") == [name]
    assert brokers.GetLeaderBroker()["brokerId"] == name
    assert "zookeeperServers" in brokers.GetInternalConfigurationData()

    key = "maxUnackedMessagesPerConsumer"
    assert key in brokers.GetDynamicConfigurationNames()
    brokers.UpdateDynamicConfiguration(key, "77")
    assert brokers.GetAllDynamicConfigurations()[key] == "77"
    wait_until(lambda: brokers.GetRuntimeConfigurations()[key] == "77", "the new value")
    brokers.DeleteDynamicConfiguration(key)

    assert clusters.Get("standalone")["brokerServiceUrl"].endswith(f":{broker.port}")
    clusters.Create({"name": "go", "serviceUrl": "http://127.0.0.1:1"})
    clusters.Update({"name": "go", "serviceUrl": "http://127.0.0.1:2"})
    assert clusters.Get("go")["serviceUrl"] == "http://127.0.0.1:2"
    clusters.Delete("go")
    assert clusters.List() == ["standalone"]


def test_tenants_and_namespaces(admin):
    tenants, namespaces, name = admin.Tenants, admin.Namespaces, "go/space"
    tenants.Create({"name": "go", "allowedClusters": ["standalone"]})
    tenants.Update({"name": "go", "adminRoles": ["b"], "allowedClusters": ["standalone"]})
    assert "go" in tenants.List()
    assert tenants.Get("go")["adminRoles"] == ["b"]

    namespaces.CreateNamespace(name)
    assert namespaces.GetNamespaces("go") == [name]
    namespaces.SetNamespaceReplicationClusters(name, ["standalone"])
    assert namespaces.GetNamespaceReplicationClusters(name) == ["standalone"]
    assert namespaces.GetNamespacePermissions(name) == namespaces.GetSubPermissions(name) == {}
    namespaces.UpdateProperties(name, {"a": "1"})
    assert namespaces.GetProperties(name) == {"a": "1"}
    namespaces.RemoveProperties(name)
    with refused(409):
        tenants.Delete("go")
    namespaces.DeleteNamespace(name)
    tenants.Delete("go")
    assert "go" not in tenants.List()


def test_bundles(admin, broker, namespace, topic):
    admin.Topics.Create(topic, 0)
    assert admin.Topics.Lookup(topic)["brokerUrl"].endswith(f":{broker.port}")
    bundle = admin.Topics.GetBundleRange(topic)
    [name] = admin.Brokers.GetListActiveBrokers()
    assert f"{namespace}/{bundle}" in admin.Brokers.GetOwnedNamespaces("standalone", name)
    admin.Namespaces.UnloadNamespaceBundle(namespace, bundle)
    admin.Topics.Lookup(topic)
    admin.Namespaces.SplitNamespaceBundle(namespace, bundle, False)
    assert admin.Namespaces.GetPolicies(namespace)["bundles"]["numBundles"] == 3
    admin.Namespaces.Unload(namespace)


def test_topics(admin, client, namespace, topic):
    topics, parted = admin.Topics, topic + "s"
    topics.CreateWithProperties(topic, 0, {"a": "1"})
    topics.UpdateProperties(topic, {"b": "2"})
    topics.RemoveProperty(topic, "a")
    assert topics.GetProperties(topic) == {"b": "2"}
    assert topics.GetPermissions(topic) == {}
    topics.Create(parted, 1)
    topics.Update(parted, 2)
    assert topics.GetMetadata(parted) == {"partitions": 2}
    names = sorted([topic, parted + "-partition-0", parted + "-partition-1"])
    assert list(map(sorted, topics.List(namespace))) == [[parted], names]
    assert sorted(admin.Namespaces.GetTopics(namespace)) == names

    ids = client.producer(topic).send([{"data": "old", "key": "k"}, {"data": "new", "key": "k"}])
    assert topics.GetLastMessageID(topic) == id_fields(ids[-1])
    topics.Compact(topic)
    wait_until(lambda: topics.CompactStatus(topic)["status"] == "SUCCESS", "the compaction")
    topics.Unload(topic)
    assert topics.Terminate(topic) == id_fields(ids[-1])
    topics.Delete(topic, True, True)
    topics.Delete(parted, False, False)
    with refused(404):
        topics.GetMetadata(parted)


def test_statistics(admin, client, topic):
    topics, first = admin.Topics, topic + "-partition-0"
    topics.Create(topic, 2)
    client.subscribe(topic, name="reader")
    ids = client.producer(first, name="writer").send(["a", "b", "c"])

    stats = topics.GetStats(first)
    assert (stats["msgInCounter"], stats["publishers"][0]["producerName"]) == (3, "writer")
    subscription = stats["subscriptions"]["test"]
    assert (subscription["msgBacklog"], subscription["type"]) == (3, "Exclusive")
    assert subscription["consumers"][0]["consumerName"] == "reader"
    assert topics.GetPartitionedStats(topic, True)["partitions"][first]["msgInCounter"] == 3
    assert topics.GetInternalStats(first)["lastConfirmedEntry"] == ids[-1]
    assert "test" in topics.GetInternalInfo(first)["cursors"]
    client.subscribe("non-" + topic)
    assert len(topics.GetStats("non-" + topic)["subscriptions"]["test"]["consumers"]) == 1


def test_schemas(admin, topic):
    schemas, first, second = admin.Schemas, record_schema("a"), record_schema("a", "b")
    admin.Topics.Create(topic, 0)
    schemas.CreateSchemaByPayload(topic, first)
    assert schemas.TestCompatibilityWithPostSchemaPayload(topic, second)["compatibility"]
    schemas.CreateSchemaByPayload(topic, second)
    assert schemas.GetVersionByPayload(topic, second) == 1
    assert schemas.GetSchemaInfoWithVersion(topic)["version"] == 1
    assert schemas.GetSchemaInfoByVersion(topic, 0)["type"] == "AVRO"
    assert len(schemas.GetAllSchemas(topic)) == 2
    schemas.ForceDeleteSchema(topic)
    with refused(404):
        schemas.GetSchemaInfo(topic)


def test_namespace_policies(admin, namespace):
    def without_removal(name, value):
        return f"Set{name}", f"Get{name}", None, value

    namespaces = admin.Namespaces
    namespaces.SetBacklogQuota(namespace, given.QUOTA, "destination_storage")
    assert namespaces.GetBacklogQuotaMap(namespace)["destination_storage"]["limitSize"] == 4096
    namespaces.RemoveBacklogQuota(namespace)
    policies = [
        policy("Retention", given.RETENTION),
        policy("NamespaceMessageTTL", 70),
        policy("SubscriptionExpirationTime", 70),
        policy("InactiveTopicPolicies", given.INACTIVITY),
        policy("TopicAutoCreation", given.AUTO_TOPICS),
        policy("MaxProducersPerTopic", 7),
        policy("MaxConsumersPerTopic", 7),
        policy("MaxConsumersPerSubscription", 7),
        policy("MaxTopicsPerNamespace", 7),
        policy("Persistence", given.PERSISTENCE),
        without_removal("CompactionThreshold", 7000),
        without_removal("PublishRate", given.PUBLISH_RATE),
        without_removal("DispatchRate", given.DISPATCH_RATE),
        without_removal("SubscriptionDispatchRate", given.DISPATCH_RATE),
        without_removal("SubscribeRate", given.SUBSCRIBE_RATE),
        without_removal("SchemaCompatibilityStrategy", "BACKWARD"),
        without_removal("IsAllowAutoUpdateSchema", False),
        without_removal("SchemaValidationEnforced", True),
        ("SetDeduplicationStatus", None, None, True),
        ("SetEncryptionRequiredStatus", None, None, True),
    ]
    assert failed_round_trips(namespaces, namespace, policies) == []

    # The whole object has its own form of each.
    kept = [(setter, None, None, value) for setter, _, _, value in policies]
    assert failed_round_trips(namespaces, namespace, kept) == []
    whole = namespaces.GetPolicies(namespace)
    assert whole["deduplicationEnabled"] is whole["encryption_required"] is True


def test_topic_policies(admin, topic):
    def read_with_flag(name, value):
        return f"Set{name}", (f"Get{name}", False), f"Remove{name}", value

    topics = admin.Topics
    topics.Create(topic, 0)
    topics.SetBacklogQuota(topic, given.QUOTA, "destination_storage")
    assert topics.GetBacklogQuotaMap(topic, False)["destination_storage"]["limitSize"] == 4096
    topics.RemoveBacklogQuota(topic, "destination_storage")
    policies = [
        read_with_flag("Retention", given.RETENTION),
        read_with_flag("CompactionThreshold", 7000),
        read_with_flag("InactiveTopicPolicies", given.INACTIVITY),
        policy("MessageTTL", 70),
        policy("DeduplicationStatus", True),
        policy("DelayedDelivery", {"active": True, "tickTime": 700}),
        policy("MaxUnackMessagesPerConsumer", 7),
        policy("MaxUnackMessagesPerSubscription", 7),
        policy("MaxProducers", 7),
        policy("MaxConsumers", 7),
        policy("MaxConsumersPerSubscription", 7),
        policy("MaxSubscriptionsPerTopic", 7),
        policy("MaxMessageSize", 7000),
        policy("PublishRate", given.PUBLISH_RATE),
        policy("DispatchRate", given.DISPATCH_RATE),
        policy("SubscriptionDispatchRate", given.DISPATCH_RATE),
        policy("SubscribeRate", given.SUBSCRIBE_RATE),
        policy("Persistence", given.PERSISTENCE),
        policy("AutoSubscriptionCreation", given.AUTO_SUBSCRIPTIONS),
        policy("SchemaCompatibilityStrategy", "BACKWARD"),
        policy("SchemaValidationEnforced", True),
    ]
    assert failed_round_trips(topics, topic, policies) == []


def test_subscriptions(admin, client, topic):
    subscriptions, name = admin.Subscriptions, "a b/c%é"
    subscriptions.Create(topic, name, EARLIEST)
    assert subscriptions.List(topic) == [name]

    def next_in_line():
        return data(subscriptions.PeekMessages(topic, name, 1))[0]

    ids = client.producer(topic).send(list("abcd"))
    subscriptions.SkipMessages(topic, name, 2)
    assert next_in_line() == "c"
    subscriptions.ResetCursorToMessageID(topic, name, id_fields(ids[1]))
    assert next_in_line() == "b"
    subscriptions.ClearBacklog(topic, name)
    with refused(404):
        next_in_line()
    subscriptions.ResetCursorToTimestamp(topic, name, 0)
    subscriptions.ExpireMessages(topic, name, 3600)
    subscriptions.ExpireAllMessages(topic, 3600)
    assert next_in_line() == "a"

    consumer = client.subscribe(topic, name)
    with refused(412):
        subscriptions.Delete(topic, name)
    consumer.close()
    subscriptions.ForceDelete(topic, name)
    assert subscriptions.List(topic) == []


def test_looking_at_messages(admin, client, topic):
    subscriptions = admin.Subscriptions
    subscriptions.Create(topic, "test", EARLIEST)
    [first] = client.producer(topic).send([{"data": "single", "properties": {"a: b": "é\n"}}])
    batcher = client.producer(topic, batch=3, batch_delay_ms=300, compression="LZ4")
    batch = batcher.send(list("xyz"))

    messages = subscriptions.PeekMessages(topic, "test", 4)
    assert data(messages) == ["single", "x", "y", "z"]
    assert messages[0]["MessageID"] == id_fields(first)
    assert messages[0]["Properties"]["a: b"] == "é\n"
    assert data(subscriptions.GetMessagesByID(topic, first.ledger, batch[0].entry)) == list("xyz")
    assert admin.Topics.GetMessageID(topic, now_ms() + 1)["entryId"] == 2


def test_a_namespace_s_subscriptions(admin, client, namespace, topic):
    subscriptions, namespaces = admin.Subscriptions, admin.Namespaces
    for name in "abc":
        subscriptions.Create(topic, name, EARLIEST)
    producer, bundle = client.producer(topic), admin.Topics.GetBundleRange(topic)

    for clear, *arguments in (
        (namespaces.ClearNamespaceBacklog,),
        (namespaces.ClearNamespaceBacklogForSubscription, "a"),
        (namespaces.ClearNamespaceBundleBacklog, bundle),
        (namespaces.ClearNamespaceBundleBacklogForSubscription, bundle, "a"),
    ):
        producer.send(["message"])
        clear(namespace, *arguments)
        with refused(404):
            subscriptions.PeekMessages(topic, "a", 1)
    namespaces.UnsubscribeNamespace(namespace, "a")
    namespaces.UnsubscribeNamespaceBundle(namespace, bundle, "b")
    assert subscriptions.List(topic) == ["c"]
