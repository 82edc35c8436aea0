package main

import (
	"errors"
	"log"
	"maps"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/apache/pulsar-client-go/pulsar"
)

var (
	subscriptionTypes = map[string]pulsar.SubscriptionType{
		"Exclusive": pulsar.Exclusive, "Shared": pulsar.Shared,
		"Failover": pulsar.Failover, "Key_Shared": pulsar.KeyShared,
	}
	positions = map[string]pulsar.SubscriptionInitialPosition{
		"Earliest": pulsar.SubscriptionPositionEarliest,
		"Latest":   pulsar.SubscriptionPositionLatest,
	}
)

type consuming struct {
	pulsar.Consumer
	schema string

	activityLock sync.Mutex
	activity     map[int32]bool
}

func (c *consuming) note(topic string, partition int32, isActive bool) {
	// This library calls a topic without partitions its own partition 0.
	if !strings.Contains(topic, "-partition-") {
		partition = -1
	}
	c.activityLock.Lock()
	defer c.activityLock.Unlock()
	c.activity[partition] = isActive
}

func (c *consuming) BecameActive(_ pulsar.Consumer, topic string, partition int32) {
	c.note(topic, partition, true)
}

func (c *consuming) BecameInactive(_ pulsar.Consumer, topic string, partition int32) {
	c.note(topic, partition, false)
}

func (r *request) keySharedPolicy() *pulsar.KeySharedPolicy {
	if r.Type != "Key_Shared" {
		return nil
	}
	policy := &pulsar.KeySharedPolicy{AllowOutOfOrderDelivery: r.OutOfOrder}
	if r.StickyRanges != nil {
		policy.Mode = pulsar.KeySharedPolicyModeSticky
		policy.HashRanges = slices.Concat(r.StickyRanges...)
	}
	return policy
}

func (r *request) deadLetterPolicy() *pulsar.DLQPolicy {
	if r.DeadLetter == nil {
		return nil
	}
	policy := &pulsar.DLQPolicy{
		MaxDeliveries:           r.DeadLetter.MaxRedeliveries,
		DeadLetterTopic:         r.DeadLetter.Topic,
		RetryLetterTopic:        r.DeadLetter.RetryTopic,
		InitialSubscriptionName: r.DeadLetter.InitialSubscription,
	}
	// This library's limit includes the first delivery, except through a retry topic.
	if !r.Retry {
		policy.MaxDeliveries++
	}
	return policy
}

func subscribe(client pulsar.Client, r *request) (made target, err error) {
	c := &consuming{schema: r.Schema.Type, activity: map[int32]bool{}}
	options := pulsar.ConsumerOptions{
		SubscriptionName:               r.Subscription,
		Type:                           subscriptionTypes[r.Type],
		SubscriptionInitialPosition:    positions[r.Position],
		Name:                           r.Name,
		ReceiverQueueSize:              r.Queue,
		EnableZeroQueueConsumer:        r.Queue == 0,
		PriorityLevel:                  r.Priority,
		EventListener:                  c,
		KeySharedPolicy:                r.keySharedPolicy(),
		EnableBatchIndexAcknowledgment: r.BatchIndexAcks,
		AckWithResponse:                r.AckReceipts,
		NackRedeliveryDelay:            milliseconds(r.NackDelayMs),
		DLQ:                            r.deadLetterPolicy(),
		RetryEnable:                    r.Retry,
		ReplicateSubscriptionState:     r.Replicated,
		ReadCompacted:                  r.ReadCompacted,
		StartMessageIDInclusive:        r.Inclusive,
		AutoDiscoveryPeriod:            time.Duration(r.DiscoveryS) * time.Second,
		Schema:                         r.Schema.build(),
	}
	if r.NonDurable {
		options.SubscriptionMode = pulsar.NonDurable
	}
	if r.AckGroupMs != nil {
		options.AckGroupingOptions = &pulsar.AckGroupingOptions{
			MaxSize: 1000, MaxTime: milliseconds(*r.AckGroupMs),
		}
		if *r.AckGroupMs == 0 {
			options.AckGroupingOptions.MaxSize = 1
		}
	}
	switch {
	case r.Pattern:
		options.TopicsPattern = r.Topics[0]
	case len(r.Topics) == 1:
		options.Topic = r.Topics[0]
	default:
		options.Topics = r.Topics
	}
	c.Consumer, err = client.Subscribe(options)
	return c.perform, err
}

func (c *consuming) lastMessageIDs() ([]string, error) {
	ids, err := c.GetLastMessageIDs()
	texts := []string{}
	for _, id := range ids {
		texts = append(texts, idText(id))
	}
	return texts, err
}

func (c *consuming) perform(r *request) (result any, err error) {
	switch r.Operation {
	case "receive":
		return receive(r, c.schema, c.Receive, c.Ack)
	case "ack":
		for _, index := range r.Held {
			err = errors.Join(err, c.Ack(held[index]))
		}
	case "ack_cumulative":
		err = c.AckCumulative(held[r.Held[0]])
	case "nack":
		for _, index := range r.Held {
			c.Nack(held[index])
		}
	case "retry_later":
		for _, index := range r.Held {
			c.ReconsumeLater(held[index], milliseconds(r.DelayMs))
		}
	case "seek":
		err = c.Seek(r.seekTarget())
	case "seek_time":
		err = c.SeekByTime(time.UnixMilli(r.TimeMs))
	case "last_message_ids":
		return c.lastMessageIDs()
	case "activity":
		c.activityLock.Lock()
		defer c.activityLock.Unlock()
		return maps.Clone(c.activity), nil
	case "unsubscribe":
		err = c.Unsubscribe()
	case "close":
		c.Close()
	default:
		log.Fatalf("a consumer cannot %s", r.Operation)
	}
	return nil, err
}
