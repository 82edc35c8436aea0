import static java.nio.charset.StandardCharsets.UTF_8;

import java.util.Arrays;
import java.util.HashMap;
import java.util.List;
import java.util.Map;
import org.apache.pulsar.client.api.Schema;
import org.apache.pulsar.client.api.schema.*;
import org.apache.pulsar.common.schema.*;

/** Schemas, and their values to and from JSON. Records are flat. */
final class Schemas {
    record Choice(String type, String definition, Choice key, Choice value,
            KeyValueEncodingType encoding) {}

    private Schemas() {}

    private static Schema<?> generic(SchemaType type, String definition) {
        return Schema.generic(SchemaInfo.builder().name("").type(type)
                .schema(definition.getBytes(UTF_8)).properties(Map.of()).build());
    }

    @SuppressWarnings("unchecked")
    static Schema<Object> of(Choice choice) {
        return (Schema<Object>) switch (choice.type) {
            case "bytes" -> Schema.BYTES;
            case "string" -> Schema.STRING;
            case "int64" -> Schema.INT64;
            case "auto_consume" -> Schema.AUTO_CONSUME();
            case "auto_produce" -> Schema.AUTO_PRODUCE_BYTES();
            case "avro" -> generic(SchemaType.AVRO, choice.definition);
            case "json" -> generic(SchemaType.JSON, choice.definition);
            case "key_value" -> Schema.KeyValue(of(choice.key), of(choice.value), choice.encoding);
            default -> throw new AssertionError("no schema " + choice.type);
        };
    }

    static Object fromJson(Schema<?> schema, Object json) {
        if (schema instanceof KeyValueSchema<?, ?> pair && json instanceof List<?> both) {
            return new KeyValue<>(fromJson(pair.getKeySchema(), both.get(0)),
                    fromJson(pair.getValueSchema(), both.get(1)));
        }
        if (schema instanceof GenericSchema<?> generic && json instanceof Map<?, ?> fields) {
            GenericRecordBuilder builder = generic.newRecordBuilder();
            fields.forEach((name, value) -> builder.set((String) name, value));
            return builder.build();
        }
        if (json instanceof String text && !Schema.STRING.equals(schema)) {
            return text.getBytes(UTF_8);
        }
        return json;
    }

    static Object toJson(Object value) {
        if (value instanceof GenericRecord record) {
            if (!record.getSchemaType().isStruct()) {
                return toJson(record.getNativeObject());
            }
            Map<String, Object> fields = new HashMap<>();
            for (Field field : record.getFields()) {
                fields.put(field.getName(), toJson(record.getField(field)));
            }
            return fields;
        }
        if (value instanceof KeyValue<?, ?> pair) {
            return Arrays.asList(toJson(pair.getKey()), toJson(pair.getValue()));
        }
        return value instanceof byte[] bytes ? new String(bytes, UTF_8) : value;
    }
}
