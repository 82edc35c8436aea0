import static java.nio.charset.StandardCharsets.UTF_8;
import static java.util.concurrent.TimeUnit.MILLISECONDS;

import java.util.ArrayList;
import java.util.HexFormat;
import java.util.List;
import java.util.concurrent.CompletableFuture;
import org.apache.pulsar.client.api.*;
import org.apache.pulsar.client.impl.ProducerBuilderImpl;

/** A producer. */
final class Producing implements Driver.Target {
    static final class PropertyRouter implements MessageRouter {
        private static final long serialVersionUID = 1;

        @Override
        public int choosePartition(Message<?> message, TopicMetadata topic) {
            return Integer.parseInt(message.getProperty("partition"));
        }
    }

    private final Schema<Object> schema;
    private final Producer<Object> producer;

    Producing(PulsarClient client, Request request) throws Exception {
        schema = Schemas.of(request.schema);
        ProducerBuilder<Object> builder = client.newProducer(schema)
                .topic(request.topic)
                .blockIfQueueFull(true)
                .sendTimeout(request.timeoutMs, MILLISECONDS)
                .enableBatching(request.batch > 0)
                .compressionType(request.compression)
                .accessMode(request.accessMode)
                .enableChunking(request.chunking);
        if (request.name != null) {
            builder.producerName(request.name);
        }
        if (request.batch > 0) {
            builder.batchingMaxMessages(request.batch)
                    .batchingMaxPublishDelay(request.batchDelayMs, MILLISECONDS);
        }
        if (request.batchByKey) {
            builder.batcherBuilder(BatcherBuilder.KEY_BASED);
        }
        if (request.chunkSize != null) {
            builder.chunkMaxMessageSize(request.chunkSize);
        }
        if (request.initialSubscription != null) {
            ((ProducerBuilderImpl<Object>) builder)
                    .initialSubscriptionName(request.initialSubscription);
        }
        switch (request.routing) {
            case "single" -> builder.messageRoutingMode(MessageRoutingMode.SinglePartition);
            case "custom" -> builder.messageRouter(new PropertyRouter());
            default -> builder.messageRoutingMode(MessageRoutingMode.RoundRobinPartition);
        }
        producer = builder.create();
    }

    private CompletableFuture<MessageId> send(Request.Outgoing message) {
        Schema<Object> chosen = message.schema() == null ? schema : Schemas.of(message.schema());
        TypedMessageBuilder<Object> builder =
                message.schema() == null ? producer.newMessage() : producer.newMessage(chosen);
        if (message.hex() != null) {
            builder.value(HexFormat.of().parseHex(message.hex()));
        } else {
            Object json = message.value() != null ? message.value() : message.data();
            builder.value(Schemas.fromJson(chosen, json));
        }
        if (message.key() != null) {
            builder.key(message.key());
        }
        if (message.orderingKey() != null) {
            builder.orderingKey(message.orderingKey().getBytes(UTF_8));
        }
        if (message.properties() != null) {
            builder.properties(message.properties());
        }
        if (message.sequenceId() != null) {
            builder.sequenceId(message.sequenceId());
        }
        if (message.delayMs() > 0) {
            builder.deliverAfter(message.delayMs(), MILLISECONDS);
        }
        if (message.deliverAtMs() > 0) {
            builder.deliverAt(message.deliverAtMs());
        }
        return builder.sendAsync();
    }

    private List<String> send(List<Request.Outgoing> messages) {
        List<CompletableFuture<String>> receipts = new ArrayList<>();
        for (Request.Outgoing message : messages) {
            receipts.add(send(message)
                    .handle((id, error) -> error == null ? Request.idText(id) : "!" + error));
        }
        return receipts.stream().map(CompletableFuture::join).toList();
    }

    @Override
    public Object perform(Request request) throws Exception {
        switch (request.operation) {
            case "send" -> {
                return send(request.messages);
            }
            case "name" -> {
                return producer.getProducerName();
            }
            case "last_sequence_id" -> {
                return producer.getLastSequenceId();
            }
            case "close" -> producer.close();
            default -> throw new AssertionError("a producer cannot " + request.operation);
        }
        return null;
    }
}
