package main

import (
	"context"
	"encoding/hex"
	"encoding/json"
	"log"
	"strconv"
	"sync"
	"time"

	"github.com/apache/pulsar-client-go/pulsar"
)

var (
	compressions = map[string]pulsar.CompressionType{
		"NONE": pulsar.NoCompression, "LZ4": pulsar.LZ4, "ZLIB": pulsar.ZLib,
		"ZSTD": pulsar.ZSTD, "SNAPPY": pulsar.SNAPPY,
	}
	accessModes = map[string]pulsar.ProducerAccessMode{
		"Shared":           pulsar.ProducerAccessModeShared,
		"Exclusive":        pulsar.ProducerAccessModeExclusive,
		"WaitForExclusive": pulsar.ProducerAccessModeWaitForExclusive,
	}
)

func (r *request) router() func(*pulsar.ProducerMessage, pulsar.TopicMetadata) int {
	switch r.Routing {
	case "single":
		return pulsar.NewSinglePartitionRouter()
	case "custom":
		return func(message *pulsar.ProducerMessage, _ pulsar.TopicMetadata) int {
			partition, _ := strconv.Atoi(message.Properties["partition"])
			return partition
		}
	}
	return nil
}

func createProducer(client pulsar.Client, r *request) (target, error) {
	accessMode, isKnown := accessModes[r.AccessMode]
	if !isKnown {
		log.Fatalf("no access mode %s", r.AccessMode)
	}
	options := pulsar.ProducerOptions{
		Topic:                   r.Topic,
		Name:                    r.Name,
		SendTimeout:             milliseconds(r.TimeoutMs),
		DisableBatching:         r.Batch == 0,
		BatchingMaxMessages:     uint(r.Batch),
		BatchingMaxPublishDelay: milliseconds(r.BatchDelayMs),
		CompressionType:         compressions[r.Compression],
		ProducerAccessMode:      accessMode,
		EnableChunking:          r.Chunking,
		ChunkMaxMessageSize:     r.ChunkSize,
		MessageRouter:           r.router(),
		Schema:                  r.Schema.build(),
	}
	if r.TimeoutMs == 0 {
		// To this library 0 means its default.
		options.SendTimeout = -1
	}
	if r.BatchByKey {
		options.BatcherBuilderType = pulsar.KeyBasedBatchBuilder
	}
	producer, err := client.CreateProducer(options)
	return func(r *request) (any, error) { return onProducer(producer, r), nil }, err
}

// The Avro encoder goes by a value's Go type.
func withTypedNumbers(value any) any {
	switch typed := value.(type) {
	case json.Number:
		if whole, err := typed.Int64(); err == nil {
			return int(whole)
		}
		return must(typed.Float64())
	case map[string]any:
		for name, field := range typed {
			typed[name] = withTypedNumbers(field)
		}
	}
	return value
}

func (message *outgoing) build() *pulsar.ProducerMessage {
	built := &pulsar.ProducerMessage{
		Value:        withTypedNumbers(message.Value),
		Key:          message.Key,
		OrderingKey:  message.OrderingKey,
		Properties:   message.Properties,
		SequenceID:   message.SequenceID,
		DeliverAfter: milliseconds(message.DelayMs),
	}
	if message.Data != nil {
		built.Payload = []byte(*message.Data)
	}
	if message.Hex != nil {
		built.Payload = must(hex.DecodeString(*message.Hex))
	}
	if message.Schema != nil {
		built.Schema = message.Schema.build()
	}
	if message.DeliverAtMs > 0 {
		built.DeliverAt = time.UnixMilli(message.DeliverAtMs)
	}
	return built
}

func send(producer pulsar.Producer, messages []outgoing) []string {
	receipts := make([]string, len(messages))
	var pending sync.WaitGroup

	for index, message := range messages {
		pending.Add(1)
		producer.SendAsync(context.Background(), message.build(),
			func(id pulsar.MessageID, _ *pulsar.ProducerMessage, err error) {
				if err == nil {
					receipts[index] = idText(id)
				} else {
					receipts[index] = "!" + err.Error()
				}
				pending.Done()
			})
	}
	pending.Wait()
	return receipts
}

func onProducer(producer pulsar.Producer, r *request) any {
	switch r.Operation {
	case "send":
		return send(producer, r.Messages)
	case "name":
		return producer.Name()
	case "last_sequence_id":
		return producer.LastSequenceID()
	case "close":
		producer.Close()
	default:
		log.Fatalf("a producer cannot %s", r.Operation)
	}
	return nil
}
