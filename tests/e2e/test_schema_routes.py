"""The REST routes under /admin/v2/schemas."""

import json

import pytest


def compact(value):
    return json.dumps(value, separators=(",", ":"))


def avro(*fields, **properties):
    definition = {"type": "record", "name": "Row", "fields": list(fields)}
    return {"type": "AVRO", "schema": compact(definition), "properties": properties}


ID = {"name": "id", "type": "long"}
FIRST = avro(ID, owner="Åse")
SECOND = avro(ID, {"name": "rate", "type": "double", "default": 0.1})
BROKEN = avro(ID, {"name": "age", "type": "int"})


@pytest.fixture
def broker(shared_broker):
    return shared_broker("kernel", 3)


@pytest.fixture
def ask(broker, topic):
    """ask(method, route, body) about a topic that does not exist: (status, JSON or None)."""

    def request(method, route, body=None):
        reply = broker.http(method, f"/admin/v2/schemas/{topic.split('://')[1]}/{route}", body)
        return reply.status, reply.json() if reply.status in (200, 202) else None

    return request


def uploaded(version):
    return 200, {"version": {"version": version}}


def test_versions_are_uploaded_found_and_listed(ask):
    assert ask("GET", "schema") == (404, None)
    assert ask("GET", "schemas") == (200, {"getSchemaResponses": []})
    assert ask("GET", "metadata") == (204, None)
    for body, version in ((FIRST, 0), (SECOND, 1), (FIRST | {"schema": FIRST["schema"] + " "}, 0)):
        assert ask("POST", "schema", body) == uploaded(version)

    first, second = ask("GET", "schemas")[1]["getSchemaResponses"]
    assert ask("GET", "schema") == ask("GET", "schema/1") == (200, second)
    assert ask("GET", "schema/0") == (200, first)
    assert ask("GET", "schema/2") == ask("GET", "schema/-1") == (404, None)
    assert first.pop("timestamp") > 1_600_000_000_000
    assert first == {
        "version": 0,
        "type": "AVRO",
        "data": FIRST["schema"],
        "properties": {"owner": "Åse"},
    }
    assert ask("POST", "version", SECOND) == (200, {"version": 1})
    assert ask("POST", "version", BROKEN) == (200, {"version": -1})
    metadata = ask("GET", "metadata")[1]
    assert [each["version"] for each in (*metadata["index"], metadata["info"])] == [0, 1, 1]


def test_a_compatibility_test_stores_nothing(ask):
    ask("POST", "schema", FIRST)
    verdict = {"compatibility": True, "schemaCompatibilityStrategy": "FULL"}
    assert ask("POST", "compatibility", SECOND) == (202, verdict)
    assert ask("POST", "compatibility", BROKEN)[0] >= 400
    assert ask("POST", "schema", BROKEN)[0] == 409
    assert ask("POST", "schema", FIRST | {"schema": "{"})[0] == 422
    assert ask("GET", "schema")[1]["version"] == 0


def test_only_a_forced_deletion_reuses_numbers(ask):
    ask("POST", "schema", FIRST)
    assert ask("DELETE", "schema") == (200, {"version": 1})
    assert ask("GET", "schema") == ask("GET", "schema/0") == ask("GET", "schema/1") == (404, None)
    assert ask("POST", "schema", BROKEN) == uploaded(2)

    assert ask("DELETE", "schema?force=true") == (200, {"version": -1})
    assert ask("POST", "schema", SECOND) == uploaded(0)


def test_a_key_value_has_a_json_form(broker, raw, ask, topic):
    halves = {"key": "", "value": json.loads(SECOND["schema"])}
    properties = {"key.schema.type": "STRING", "value.schema.type": "AVRO"}
    body = {"type": "KEY_VALUE", "schema": json.dumps(halves, indent=1), "properties": properties}
    assert ask("POST", "schema", body) == uploaded(0)
    assert ask("GET", "schema")[1]["data"] == compact(halves)

    value = SECOND["schema"].encode()
    schema = {1: "", 3: bytes(4) + len(value).to_bytes(4) + value, 4: 15, 5: [*properties.items()]}
    reply = raw(broker).request("producer", topic=topic, producer=1, schema=schema)
    assert reply.schema_version == bytes(8)


def test_a_large_definition_is_kept_whole(ask):
    body = avro(*({"name": f"field{number}", "type": "long"} for number in range(15_000)))
    assert ask("POST", "schema", body) == uploaded(0)
    assert ask("GET", "schema")[1]["data"] == body["schema"]


@pytest.mark.blitzar_only
def test_a_bad_request_is_told_its_fault(broker, ask, topic):
    ask("POST", "schema", FIRST)
    here = topic.split("://")[1]
    for method, route, body, status, cause in (
        ("POST", f"{here}/schema", None, 422, '"type" and "schema"'),
        ("POST", f"{here}/schema", FIRST | {"type": "XML"}, 422, "'XML' is not a schema type"),
        ("POST", f"{here}/schema", FIRST | {"properties": {"a": 1}}, 422, "object of strings"),
        ("POST", f"{here}/schema", FIRST | {"type": "KEY_VALUE"}, 422, '"key" and "value"'),
        ("POST", f"{here}/schema", avro(ID, ID), 422, "field 'id': 'Row' has it twice"),
        ("POST", f"{here}/compatibility", BROKEN, 409, "field 'age'"),
        ("GET", f"{here}/schema/newest", None, 400, "is a number"),
        ("POST", "public/missing/topic/schema", FIRST, 404, "public/missing does not exist"),
    ):
        reply = broker.http(method, f"/admin/v2/schemas/{route}", body)
        assert reply.status == status, reply.text
        assert cause in reply.json()["reason"]
