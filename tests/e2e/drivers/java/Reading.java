import static java.util.concurrent.TimeUnit.MILLISECONDS;
import static java.util.concurrent.TimeUnit.SECONDS;

import java.util.ArrayList;
import java.util.Arrays;
import java.util.List;
import org.apache.pulsar.client.api.*;

/** A reader. */
final class Reading implements Driver.Target {
    private final Schemas.Choice schema;
    private final Reader<Object> reader;

    static Range[] ranges(int[][] pairs) {
        return Arrays.stream(pairs).map(pair -> Range.of(pair[0], pair[1])).toArray(Range[]::new);
    }

    Reading(PulsarClient client, Request request) throws Exception {
        schema = request.schema;
        ReaderBuilder<Object> builder = client.newReader(Schemas.of(schema))
                .topic(request.topic)
                .receiverQueueSize(request.queue)
                .readCompacted(request.readCompacted);
        if (request.rollbackS != null) {
            builder.startMessageFromRollbackDuration(request.rollbackS, SECONDS);
        } else {
            builder.startMessageId(request.messageId());
        }
        if (request.inclusive) {
            builder.startMessageIdInclusive();
        }
        if (request.hashRanges != null) {
            builder.keyHashRange(ranges(request.hashRanges));
        }
        reader = builder.create();
    }

    private List<Incoming> receive(Request request) throws Exception {
        List<Incoming> received = new ArrayList<>();
        while (received.size() < request.count) {
            Message<?> message = reader.readNext(request.timeoutMs, MILLISECONDS);
            if (message == null) {
                break;
            }
            received.add(Incoming.of(message, schema, -1));
        }
        return received;
    }

    private void act(Request request) throws Exception {
        switch (request.operation) {
            case "seek" -> reader.seek(request.seekTarget());
            case "seek_time" -> reader.seek(request.timeMs);
            case "close" -> reader.close();
            default -> throw new AssertionError("a reader cannot " + request.operation);
        }
    }

    @Override
    public Object perform(Request request) throws Exception {
        return switch (request.operation) {
            case "receive" -> receive(request);
            case "has_next" -> reader.hasMessageAvailable();
            case "last_message_ids" ->
                    reader.getLastMessageIds().stream().map(Request::idText).toList();
            case "has_reached_end" -> reader.hasReachedEndOfTopic();
            case "is_connected" -> reader.isConnected();
            default -> {
                act(request);
                yield null;
            }
        };
    }
}
