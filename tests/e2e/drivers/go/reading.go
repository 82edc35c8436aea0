package main

import (
	"log"
	"time"

	"github.com/apache/pulsar-client-go/pulsar"
)

func createReader(client pulsar.Client, options *request) (target, error) {
	reader, err := client.CreateReader(pulsar.ReaderOptions{
		Topic:                   options.Topic,
		StartMessageID:          options.messageID(),
		StartMessageIDInclusive: options.Inclusive,
		ReceiverQueueSize:       options.Queue,
		ReadCompacted:           options.ReadCompacted,
		Schema:                  options.Schema.build(),
	})
	return func(r *request) (any, error) { return onReader(reader, options.Schema.Type, r) }, err
}

func onReader(reader pulsar.Reader, schema string, r *request) (result any, err error) {
	switch r.Operation {
	case "receive":
		return receive(r, schema, reader.Next, func(pulsar.Message) error { return nil })
	case "has_next":
		return reader.HasNext(), nil
	case "last_message_ids":
		id, err := reader.GetLastMessageID()
		if err != nil {
			return nil, err
		}
		return []string{idText(id)}, nil
	case "seek":
		err = reader.Seek(r.messageID())
	case "seek_time":
		err = reader.SeekByTime(time.UnixMilli(r.TimeMs))
	case "close":
		reader.Close()
	default:
		log.Fatalf("a reader cannot %s", r.Operation)
	}
	return nil, err
}
