import static java.util.concurrent.TimeUnit.MILLISECONDS;
import static java.util.concurrent.TimeUnit.SECONDS;

import java.util.ArrayList;
import java.util.List;
import java.util.Map;
import java.util.concurrent.CompletableFuture;
import java.util.concurrent.ConcurrentHashMap;
import java.util.function.Function;
import org.apache.pulsar.client.api.*;

/** A consumer. */
final class Consuming implements Driver.Target {
    static final class Activity implements ConsumerEventListener {
        private static final long serialVersionUID = 1;
        final transient Map<Integer, Boolean> byPartition = new ConcurrentHashMap<>();

        @Override
        public void becameActive(Consumer<?> consumer, int partition) {
            byPartition.put(partition, true);
        }

        @Override
        public void becameInactive(Consumer<?> consumer, int partition) {
            byPartition.put(partition, false);
        }
    }

    /** Shared, so that one consumer can acknowledge what another received. */
    private static final List<Message<?>> held = new ArrayList<>();

    private final Activity activity = new Activity();
    private final Schemas.Choice schema;
    private final Consumer<Object> consumer;

    Consuming(PulsarClient client, Request request) throws Exception {
        schema = request.schema;
        ConsumerBuilder<Object> builder = client.newConsumer(Schemas.of(schema))
                .subscriptionName(request.subscription)
                .subscriptionType(request.type)
                .subscriptionInitialPosition(request.position)
                .subscriptionMode(
                        request.nonDurable ? SubscriptionMode.NonDurable : SubscriptionMode.Durable)
                .receiverQueueSize(request.queue)
                .priorityLevel(request.priority)
                .readCompacted(request.readCompacted);
        if (request.name != null) {
            builder.consumerName(request.name);
        }
        if (request.inclusive) {
            builder.startMessageIdInclusive();
        }
        if (request.replicated) {
            builder.replicateSubscriptionState(true);
        }
        if (request.type == SubscriptionType.Failover) {
            builder.consumerEventListener(activity);
        }
        if (request.type == SubscriptionType.Key_Shared) {
            KeySharedPolicy policy = request.stickyRanges == null
                    ? KeySharedPolicy.autoSplitHashRange()
                    : KeySharedPolicy.stickyHashRange().ranges(Reading.ranges(request.stickyRanges));
            builder.keySharedPolicy(policy.setAllowOutOfOrderDelivery(request.outOfOrder));
        }
        chooseAcknowledgment(builder, request);
        chooseTopics(builder, request);
        consumer = builder.subscribe();
    }

    private static void chooseAcknowledgment(ConsumerBuilder<?> builder, Request request) {
        builder.isAckReceiptEnabled(request.ackReceipts)
                .negativeAckRedeliveryDelay(request.nackDelayMs, MILLISECONDS)
                .enableRetry(request.retry);
        if (request.batchIndexAcks != null) {
            builder.enableBatchIndexAcknowledgment(request.batchIndexAcks);
        }
        if (request.ackGroupMs != null) {
            builder.acknowledgmentGroupTime(request.ackGroupMs, MILLISECONDS);
        }
        if (request.ackTimeoutMs != null) {
            builder.ackTimeout(request.ackTimeoutMs, MILLISECONDS);
        }
        if (request.deadLetter != null) {
            builder.deadLetterPolicy(DeadLetterPolicy.builder()
                    .maxRedeliverCount(request.deadLetter.maxRedeliveries())
                    .deadLetterTopic(request.deadLetter.topic())
                    .retryLetterTopic(request.deadLetter.retryTopic())
                    .initialSubscriptionName(request.deadLetter.initialSubscription())
                    .build());
        }
    }

    private static void chooseTopics(ConsumerBuilder<?> builder, Request request) {
        if (!request.pattern) {
            builder.topics(request.topics);
            return;
        }
        builder.topicsPattern(request.topics.get(0))
                .patternAutoDiscoveryPeriod(request.discoveryS, SECONDS);
        if (request.patternMode != null) {
            builder.subscriptionTopicsMode(request.patternMode);
        }
    }

    private List<Incoming> receive(Request request) throws Exception {
        List<Incoming> received = new ArrayList<>();
        while (received.size() < request.count) {
            Message<?> message = consumer.receive(request.timeoutMs, MILLISECONDS);
            if (message == null) {
                break;
            }
            if (request.ack) {
                consumer.acknowledge(message);
            } else {
                held.add(message);
            }
            received.add(Incoming.of(message, schema, held.size() - 1));
        }
        return received;
    }

    /** Starts all before it waits for any, since each may wait for a receipt. */
    private static void onHeld(Request request, Function<Message<?>, CompletableFuture<Void>> act) {
        List<CompletableFuture<Void>> outcomes = new ArrayList<>();
        for (int index : request.held) {
            outcomes.add(act.apply(held.get(index)));
        }
        outcomes.forEach(CompletableFuture::join);
    }

    private void act(Request request) throws Exception {
        switch (request.operation) {
            case "ack" -> onHeld(request, consumer::acknowledgeAsync);
            case "ack_cumulative" -> onHeld(request, consumer::acknowledgeCumulativeAsync);
            case "retry_later" -> onHeld(request,
                    message -> consumer.reconsumeLaterAsync(message, request.delayMs, MILLISECONDS));
            case "nack" -> {
                for (int index : request.held) {
                    consumer.negativeAcknowledge(held.get(index));
                }
            }
            case "redeliver" -> consumer.redeliverUnacknowledgedMessages();
            case "seek" -> consumer.seek(request.seekTarget());
            case "seek_time" -> consumer.seek(request.timeMs);
            case "unsubscribe" -> consumer.unsubscribe();
            case "close" -> consumer.close();
            default -> throw new AssertionError("a consumer cannot " + request.operation);
        }
    }

    @Override
    public Object perform(Request request) throws Exception {
        return switch (request.operation) {
            case "receive" -> receive(request);
            case "last_message_ids" ->
                    consumer.getLastMessageIds().stream().map(Request::idText).toList();
            case "has_reached_end" -> consumer.hasReachedEndOfTopic();
            case "is_connected" -> consumer.isConnected();
            case "activity" -> activity.byPartition;
            default -> {
                act(request);
                yield null;
            }
        };
    }
}
