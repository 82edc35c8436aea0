"""Drives the stock Python client. harness/clients.py describes the requests."""

import json
import os
import queue
import sys
import threading
from concurrent.futures import Future
from datetime import timedelta

import building
import pulsar


def id_text(id):
    parts = (id.ledger_id(), id.entry_id(), id.partition(), id.batch_index(), id.serialize().hex())
    return ":".join(map(str, parts))


def content(message, schema):
    """What the producer's schema takes."""
    assert "schema" not in message, "the Python client has one schema for each producer"
    if "hex" in message:
        return bytes.fromhex(message["hex"])
    value = message.get("value", message.get("data"))
    return value.encode() if schema == "bytes" and value is not None else value


def describe(message, schema):
    version = message.schema_version()
    is_null = message.has_null_value()
    return {
        "data": None if is_null else message.data().decode(errors="replace"),
        "value": None if is_null or schema == "bytes" else message.value(),
        "topic": message.topic_name(),
        "id": id_text(message.message_id()),
        "key": message.partition_key(),
        "ordering_key": message.ordering_key(),
        "properties": message.properties(),
        "producer": message.producer_name(),
        "publish_ms": message.publish_timestamp(),
        "redeliveries": message.redelivery_count(),
        "schema_version": int.from_bytes(version.encode()) if version else None,
    }


class Driver:
    """One method per operation. `objects` holds what they made, by handle."""

    def __init__(self):
        self.objects = {}
        self.schemas = {}
        self.held = []

    def perform(self, request):
        return getattr(self, request["operation"])(self.objects.get(request["target"]), request)

    def start(self, request):
        future = self.objects[request["background"]] = Future()

        def run():
            try:
                future.set_result(self.perform(request))
            except Exception as error:
                future.set_exception(error)

        threading.Thread(target=run, daemon=True).start()

    def is_done(self, future, _):
        return future.done()

    def outcome(self, future, _):
        return future.result()

    def close(self, target, request):
        del self.objects[request["target"]]
        target.close()

    # Clients

    def _keep(self, made, request):
        self.objects[request["new"]] = made
        self.schemas[made] = request["schema"]["type"]

    def client(self, _, request):
        self.objects[request["new"]] = building.client(request)

    def partitions(self, client, request):
        return client.get_topic_partitions(request["topic"])

    def producer(self, client, request):
        self._keep(building.producer(client, request), request)

    def subscribe(self, client, request):
        self._keep(building.consumer(client, request), request)

    def reader(self, client, request):
        self._keep(building.reader(client, request), request)

    def table_view(self, client, request):
        self.objects[request["new"]] = client.create_table_view(request["topic"])

    def entries(self, view, _):
        entries = {}
        view.for_each(lambda key, value: entries.update({key: value.decode()}))
        return entries

    # Producers

    def send(self, producer, request):
        outcomes = queue.SimpleQueue()
        for index, message in enumerate(request["messages"]):
            delay = message.get("delay_ms")
            producer.send_async(
                content(message, self.schemas[producer]),
                lambda result, sent, index=index: outcomes.put(
                    (index, id_text(sent) if result == pulsar.Result.Ok else f"!{result}")
                ),
                partition_key=message.get("key"),
                ordering_key=message.get("ordering_key"),
                properties=message.get("properties"),
                sequence_id=message.get("sequence_id"),
                deliver_at=message.get("deliver_at_ms"),
                deliver_after=timedelta(milliseconds=delay) if delay else None,
            )
        return [receipt for _, receipt in sorted(outcomes.get() for _ in request["messages"])]

    def name(self, producer, _):
        return producer.producer_name()

    def last_sequence_id(self, producer, _):
        return producer.last_sequence_id()

    # Consumers and readers

    def receive(self, source, request):
        is_reader = isinstance(source, pulsar.Reader)
        received = []
        while len(received) < request["count"]:
            try:
                message = (source.read_next if is_reader else source.receive)(request["timeout_ms"])
            except pulsar.Timeout:
                break
            if not request["ack"]:
                self.held.append(message)
            elif not is_reader:
                source.acknowledge(message)
            received.append(describe(message, self.schemas[source]) | {"held": len(self.held) - 1})
        return received

    def ack(self, consumer, request):
        for index in request["held"]:
            consumer.acknowledge(self.held[index])

    def ack_cumulative(self, consumer, request):
        consumer.acknowledge_cumulative(self.held[request["held"][0]])

    def nack(self, consumer, request):
        for index in request["held"]:
            consumer.negative_acknowledge(self.held[index])

    def redeliver(self, consumer, _):
        consumer.redeliver_unacknowledged_messages()

    def seek(self, source, request):
        source.seek(building.message_id(request))

    def seek_time(self, source, request):
        source.seek(request["time_ms"])

    def last_message_ids(self, consumer, _):
        return [id_text(consumer.get_last_message_id())]

    def has_next(self, reader, _):
        return reader.has_message_available()

    def is_connected(self, source, _):
        return source.is_connected()

    def unsubscribe(self, consumer, _):
        consumer.unsubscribe()


def main():
    # The library logs to standard output, so the replies keep that descriptor for themselves.
    replies = os.fdopen(os.dup(1), "w")
    os.dup2(2, 1)
    driver = Driver()
    for line in sys.stdin:
        request = json.loads(line)
        # A missing operation is the test's fault, and must not pass for the library's error.
        assert hasattr(driver, request["operation"]), f"Python cannot {request['operation']}"
        try:
            reply = {
                "result": (driver.start if "background" in request else driver.perform)(request)
            }
        except Exception as error:
            reply = {"error": repr(error)}
        print(json.dumps(reply), file=replies, flush=True)


if __name__ == "__main__":
    main()
