"""Schemas through stock clients: versions, evolution, refusals and the policies."""

import itertools
import json

import pytest

from harness import wire
from harness.clients import LANGUAGES, ClientError, avro_schema, json_schema, key_value_schema


def user(*fields):
    return {
        "type": "record",
        "name": "User",
        "fields": [{"name": "name", "type": "string"}, *fields],
    }


NAMED = user()
WITH_CITY = user({"name": "city", "type": "string", "default": "nowhere"})
NEEDS_AGE = user({"name": "age", "type": "int"})
INCOMPATIBLE = "IncompatibleSchema"

_namespace_numbers = itertools.count()


@pytest.fixture
def broker(shared_broker):
    return shared_broker("kernel", 3)


@pytest.fixture
def java(broker, connect):
    return connect("java", broker.url)


@pytest.fixture
def namespace(broker):
    """A namespace of this test's own, whose policies it may change."""
    name = f"public/schemas{next(_namespace_numbers)}"
    assert broker.http("PUT", f"/admin/v2/namespaces/{name}").status == 204
    return name


def set_policy(broker, namespace, policy, value):
    method = "PUT" if policy == "schemaCompatibilityStrategy" else "POST"
    reply = broker.http(method, f"/admin/v2/namespaces/{namespace}/{policy}", value)
    assert reply.status == 204, reply.text
    if not broker.is_blitzar:
        # Pulsar answers before its loaded topics have the policy.
        assert broker.http("PUT", f"/admin/v2/namespaces/{namespace}/unload").status == 204


def stored(broker, topic):
    """[(version, type)]"""
    reply = broker.http("GET", f"/admin/v2/schemas/{topic.split('://')[1]}/schemas")
    assert reply.status == 200, reply.text
    return [(each["version"], each["type"]) for each in reply.json()["getSchemaResponses"]]


def send(client, topic, schema, values):
    # Go's producer gives only batches a schema version.
    producer = client.producer(topic, schema=schema, batch=2)
    producer.send([{"value": value} for value in values])
    producer.close()


def on_the_wire(definition):
    return {1: "", 3: json.dumps(definition), 4: 4}


@pytest.mark.parametrize("kind", [avro_schema, json_schema])
def test_a_schema_evolves_across_partitions(broker, connect, language, topic, kind):
    client = connect(language, broker.url)
    broker.create_topic(topic, 4)
    consumer = client.subscribe(topic, schema=kind(NAMED))
    send(client, topic, kind(NAMED), [{"name": "old"}] * 8)
    send(client, topic, kind(WITH_CITY), [{"name": "new", "city": "Oslo"}] * 8)
    send(client, topic, kind(NAMED), [{"name": "old"}] * 8)

    received = [(each.value["name"], each.schema_version) for each in consumer.receive(24)]
    assert sorted(received) == [("new", 1)] * 8 + [("old", 0)] * 16
    assert [version for version, _ in stored(broker, f"{topic}-partition-3")] == [0, 1]


@pytest.mark.parametrize("scheme", ["pulsar", "http"])
def test_a_newer_reader_fetches_each_writers_schema(
    shared_broker, transport, connect, topic, scheme
):
    broker = shared_broker(transport, 3)
    broker.create_topic(topic, 2)
    url = broker.url if scheme == "pulsar" else broker.http_url
    clients = {language: connect(language, url) for language in LANGUAGES}
    clients["java"].subscribe(topic, "keeper").close()
    for language, client in clients.items():
        send(client, topic, avro_schema(NAMED), [{"name": language}])

    for language in ("java", "python"):
        consumer = clients[language].subscribe(topic, language, schema=avro_schema(WITH_CITY))
        values = sorted((each.value for each in consumer.receive(3)), key=lambda v: v["name"])
        assert values == [{"name": name, "city": "nowhere"} for name in sorted(LANGUAGES)]
    assert stored(broker, topic) == [(0, "AVRO")]


def test_an_incompatible_client_is_refused(broker, connect, language, topic):
    client = connect(language, broker.url)
    broker.create_topic(topic, 2)
    send(client, topic, avro_schema(NAMED), [{"name": "a"}])
    for schema in (avro_schema(NEEDS_AGE), json_schema(NAMED), "string"):
        with pytest.raises(ClientError, match=INCOMPATIBLE):
            client.producer(topic, schema=schema)
        with pytest.raises(ClientError, match=INCOMPATIBLE):
            client.subscribe(topic, schema=schema)
    assert stored(broker, topic) == [(0, "AVRO")]


@pytest.mark.blitzar_only
def test_a_refusal_names_the_field_and_the_cause(java, topic):
    java.producer(topic, schema=avro_schema(NAMED))
    with pytest.raises(ClientError, match=r"version 0 under FULL.*field 'age'.*has no default"):
        java.producer(topic, schema=avro_schema(NEEDS_AGE))


def test_each_language_reads_the_others_strings(broker, connect, topic):
    clients = [connect(language, broker.url) for language in LANGUAGES]
    consumers = [client.subscribe(topic, client.language, schema="string") for client in clients]
    for client in clients:
        send(client, topic, "string", [client.language])
    for consumer in consumers:
        assert [message.value for message in consumer.receive(3)] == LANGUAGES


@pytest.mark.parametrize("domain", ["persistent", "non-persistent"])
def test_auto_consume_and_auto_produce_learn_the_schema(java, topic, domain):
    topic = topic.replace("persistent", domain)
    consumer = java.subscribe(topic, schema="auto_consume")
    send(java, topic, json_schema(NAMED), [{"name": "a"}])
    send(java, topic, json_schema(WITH_CITY), [{"name": "b", "city": "Oslo"}])
    java.producer(topic, schema="auto_produce").send(['{"name": "c", "city": "Rome"}'])

    assert [(each.schema_version, each.value) for each in consumer.receive(3)] == [
        (0, {"name": "a"}),
        (1, {"name": "b", "city": "Oslo"}),
        (1, {"name": "c", "city": "Rome"}),
    ]


def test_only_an_idle_topic_takes_a_consumers_schema(broker, java, topic):
    java.subscribe(topic, "any", schema="auto_consume")
    java.subscribe(topic, "typed", schema=avro_schema(NAMED))
    assert stored(broker, topic) == [(0, "AVRO")]

    java.producer(f"{topic}-bytes")
    with pytest.raises(ClientError, match=INCOMPATIBLE):
        java.subscribe(f"{topic}-bytes", schema=avro_schema(NAMED))
    assert stored(broker, f"{topic}-bytes") == []


@pytest.mark.parametrize("language", ["java", "go"])
def test_a_message_brings_its_own_schema(broker, connect, java, language, topic):
    consumer = java.subscribe(topic, schema="auto_consume")
    producer = connect(language, broker.url).producer(topic, schema=avro_schema(NAMED), batch=2)
    evolved = {"name": "b", "city": "Oslo"}
    producer.send([{"value": evolved, "schema": avro_schema(WITH_CITY)}])
    [message] = consumer.receive(1)
    assert (message.schema_version, message.value) == (1, evolved)

    with pytest.raises(ClientError, match=r"(?i)incompatible|compatibility"):
        producer.send([{"value": {"name": "c", "age": 1}, "schema": avro_schema(NEEDS_AGE)}])


@pytest.mark.parametrize(("encoding", "url"), [("INLINE", "url"), ("SEPARATED", "http_url")])
def test_a_key_value_evolves_by_its_halves(broker, connect, topic, encoding, url):
    def pair(key, value):
        return key_value_schema(key, avro_schema(value), encoding)

    java = connect("java", getattr(broker, url))
    consumer = java.subscribe(topic, schema="auto_consume")
    values = [["a", {"name": "a"}], ["b", {"name": "b", "city": "Oslo"}]]
    send(java, topic, pair("string", NAMED), values[:1])
    send(java, topic, pair("string", WITH_CITY), values[1:])
    assert [message.value for message in consumer.receive(2)] == values

    for schema in (pair("string", NEEDS_AGE), pair("int64", NAMED | {"doc": "By number"})):
        with pytest.raises(ClientError, match=INCOMPATIBLE):
            java.producer(topic, schema=schema)


def test_the_namespaces_strategy_applies_at_once(broker, java, namespace):
    topic = f"persistent://{namespace}/topic"
    java.producer(topic, schema=avro_schema(NAMED))
    set_policy(broker, namespace, "schemaCompatibilityStrategy", "FORWARD")
    java.producer(topic, schema=avro_schema(NEEDS_AGE))

    set_policy(broker, namespace, "schemaCompatibilityStrategy", "ALWAYS_INCOMPATIBLE")
    java.producer(topic, schema=avro_schema(NAMED))
    with pytest.raises(ClientError, match=INCOMPATIBLE):
        java.producer(topic, schema=avro_schema(WITH_CITY))

    set_policy(broker, namespace, "schemaCompatibilityStrategy", "ALWAYS_COMPATIBLE")
    java.producer(topic, schema="string")
    assert stored(broker, topic) == [(0, "AVRO"), (1, "AVRO"), (2, "STRING")]


def test_without_auto_update_only_uploaded_schemas_serve(broker, java, namespace):
    topic = f"persistent://{namespace}/topic"
    set_policy(broker, namespace, "isAllowAutoUpdateSchema", False)
    with pytest.raises(ClientError, match="auto updating is disabled"):
        java.producer(topic, schema=avro_schema(NAMED))

    body = {"type": "AVRO", "schema": json.dumps(NAMED, indent=2), "properties": {}}
    assert broker.http("POST", f"/admin/v2/schemas/{namespace}/topic/schema", body).status == 200
    java.producer(topic, schema=avro_schema(NAMED))
    assert stored(broker, topic) == [(0, "AVRO")]


def test_enforcement_refuses_a_producer_without_a_schema(broker, java, namespace):
    topic = f"persistent://{namespace}/topic"
    java.producer(topic, schema="string")
    java.producer(topic)
    set_policy(broker, namespace, "schemaValidationEnforced", True)
    with pytest.raises(ClientError, match=INCOMPATIBLE):
        java.producer(topic)
    java.subscribe(topic)
    java.producer(f"{topic}-bytes")


def test_the_commands_for_versions(broker, raw, topic):
    client = raw(broker)
    creation = {"topic": topic, "schema": on_the_wire(NAMED) | {5: [("owner", "Åse")]}}
    assert client.request("get_or_create_schema", **creation).error == wire.Error.TOPIC_NOT_FOUND
    client.producer(topic)
    assert client.request("get_schema", topic=topic).error == wire.Error.TOPIC_NOT_FOUND

    assert client.request("get_or_create_schema", **creation).version == bytes(8)
    reply = client.request("producer", topic=topic, producer=99, schema=on_the_wire(WITH_CITY))
    assert reply.schema_version == (1).to_bytes(8)
    assert client.request("get_schema", topic=topic).version == (1).to_bytes(8)
    assert wire.decode(client.request("get_schema", topic=topic, version=bytes(8)).schema) == {
        1: topic.split("://")[1].encode(),
        3: json.dumps(NAMED).encode(),
        4: 4,
        5: wire.encode({1: "owner", 2: "Åse"}),
    }
    for version, error in ((b"", "INCOMPATIBLE_SCHEMA"), (b"\xff" * 8, "TOPIC_NOT_FOUND")):
        assert client.request("get_schema", topic=topic, version=version).error == wire.Error[error]


@pytest.mark.blitzar_only
def test_a_bad_schema_is_refused_with_its_cause(broker, raw, topic):
    client = raw(broker)
    client.producer(topic)
    for schema, cause in (
        ({3: b"\xff{", 4: 4}, "not JSON"),
        ({3: b"[" * 100_000, 4: 2}, "not JSON"),
        ({3: b" " * 2**21, 4: 4}, "at most 1 MiB"),
        ({3: b"", 4: 77}, "type 77 is unknown"),
        ({3: b"", 4: 21}, "only inside clients"),
        ({3: b"\0\0\0\x09", 4: 15}, "key is cut short"),
        ({3: b"", 4: 1, 5: [("key", b"\xff")]}, "UTF-8"),
        # Go's client would take the name as written for the error's.
        ({3: b'"TopicNotFound"', 4: 4}, "type 'topicNotFound' is not defined"),
    ):
        for kind, fields in (("producer", {"producer": 99}), ("get_or_create_schema", {})):
            reply = client.request(kind, topic=topic, schema={1: ""} | schema, **fields)
            assert reply.error == wire.Error.INCOMPATIBLE_SCHEMA
            assert cause in reply.text
    assert stored(broker, topic) == []


def test_schemas_go_with_their_topic(broker, java, topic):
    broker.create_topic(topic, 2)
    send(java, topic, avro_schema(NAMED), [{"name": "a"}])
    path = f"/admin/v2/{topic.replace('://', '/')}/partitions?force=true"
    assert broker.http("DELETE", path).status == 204

    assert stored(broker, topic) == []
    send(java, topic, "string", ["b"])
    assert stored(broker, topic) == [(0, "STRING")]


@pytest.mark.blitzar_only
def test_versions_survive_a_kill(start_broker, connect, topic):
    broker = start_broker(shards=3)
    broker.create_topic(topic, 3)
    java = connect("java", broker.url)
    java.subscribe(topic).close()
    send(java, topic, avro_schema(NAMED), [{"name": "a"}])
    send(java, topic, avro_schema(WITH_CITY), [{"name": "b", "city": "Oslo"}])
    java.close()

    broker.kill()
    broker.restart(shards=1)
    java = connect("java", broker.url)
    with pytest.raises(ClientError, match=INCOMPATIBLE):
        java.producer(topic, schema=avro_schema(NEEDS_AGE))
    send(java, topic, avro_schema(NAMED), [{"name": "c"}])
    messages = java.subscribe(topic, schema="auto_consume").receive(3)
    assert {each.value["name"]: each.schema_version for each in messages} == {
        "a": 0,
        "b": 1,
        "c": 0,
    }
