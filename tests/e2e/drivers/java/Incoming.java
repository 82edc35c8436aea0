import static java.nio.charset.StandardCharsets.UTF_8;

import java.nio.ByteBuffer;
import java.util.Map;
import org.apache.pulsar.client.api.Message;

/** A received message, as harness/clients.py wants it. */
record Incoming(String data, Object value, String topic, String id, String key, String orderingKey,
        Map<String, String> properties, String producer, long publishMs, int redeliveries,
        Long schemaVersion, int held) {

    static Incoming of(Message<?> message, Schemas.Choice schema, int held) {
        byte[] data = message.getData();
        byte[] version = message.getSchemaVersion();
        return new Incoming(
                data == null ? null : new String(data, UTF_8),
                schema.type().equals("bytes") ? null : Schemas.toJson(message.getValue()),
                message.getTopicName(),
                Request.idText(message.getMessageId()),
                message.hasKey() ? message.getKey() : "",
                message.hasOrderingKey() ? new String(message.getOrderingKey(), UTF_8) : "",
                message.getProperties(),
                message.getProducerName(),
                message.getPublishTime(),
                message.getRedeliveryCount(),
                version == null || version.length == 0 ? null : ByteBuffer.wrap(version).getLong(),
                held);
    }
}
