package main

import (
	"context"
	"encoding/binary"
	"errors"

	"github.com/apache/pulsar-client-go/pulsar"
)

type incoming struct {
	Data          *string           `json:"data"`
	Value         any               `json:"value"`
	Topic         string            `json:"topic"`
	ID            string            `json:"id"`
	Key           string            `json:"key"`
	OrderingKey   string            `json:"ordering_key"`
	Properties    map[string]string `json:"properties"`
	Producer      string            `json:"producer"`
	PublishMs     int64             `json:"publish_ms"`
	Redeliveries  uint32            `json:"redeliveries"`
	SchemaVersion *uint64           `json:"schema_version"`
	Held          int               `json:"held"`
}

var held []pulsar.Message

func describe(message pulsar.Message, schema string) (described incoming, err error) {
	described = incoming{
		Topic:        message.Topic(),
		ID:           idText(message.ID()),
		Key:          message.Key(),
		OrderingKey:  message.OrderingKey(),
		Properties:   message.Properties(),
		Producer:     message.ProducerName(),
		PublishMs:    message.PublishTime().UnixMilli(),
		Redeliveries: message.RedeliveryCount(),
		Held:         len(held) - 1,
	}
	if version := message.SchemaVersion(); len(version) > 0 {
		number := binary.BigEndian.Uint64(version)
		described.SchemaVersion = &number
	}
	if message.IsNullValue() {
		return described, nil
	}
	data := string(message.Payload())
	described.Data = &data

	switch schema {
	case "string":
		var text *string
		err = message.GetSchemaValue(&text)
		described.Value = text
	case "avro", "json":
		var fields map[string]any
		err = message.GetSchemaValue(&fields)
		described.Value = fields
	}
	return described, err
}

func receive(r *request, schema string, next func(context.Context) (pulsar.Message, error),
	ack func(pulsar.Message) error) ([]incoming, error) {
	received := []incoming{}

	for len(received) < r.Count {
		deadline, cancel := context.WithTimeout(context.Background(), milliseconds(r.TimeoutMs))
		message, err := next(deadline)
		cancel()
		if errors.Is(err, context.DeadlineExceeded) {
			break
		}
		if err == nil && r.Ack {
			err = ack(message)
		}
		if err != nil {
			return nil, err
		}
		if !r.Ack {
			held = append(held, message)
		}
		described, err := describe(message, schema)
		if err != nil {
			return nil, err
		}
		received = append(received, described)
	}
	return received, nil
}
