#include "control/stats/stats_json.h"

#include "control/stats/json_fields.h"
#include "dataplane/base/utc.h"
#include "dataplane/route/subscription_mail.h"

/* Pulsar's value for a limit or a time that there is none of. */
#define NONE UINT64_MAX

static double average_size(const struct measurement *in)
{
	return in->rate > 0 ? in->byte_rate / in->rate : 0;
}

/* Java's client reads some counts into an int, and fails if they are larger. */
static uint64_t as_java_int(uint64_t count)
{
	return MIN(count, INT32_MAX);
}

static void put_in(json_t *object, const struct measurement *in)
{
	put_real(object, "msgRateIn", in->rate);
	put_real(object, "msgThroughputIn", in->byte_rate);
	put_real(object, "averageMsgSize", average_size(in));
	put_integer(object, "msgInCounter", in->count);
	put_integer(object, "bytesInCounter", in->bytes);
}

static void put_out(json_t *object, const struct measurement *out)
{
	put_real(object, "msgRateOut", out->rate);
	put_real(object, "msgThroughputOut", out->byte_rate);
	put_integer(object, "msgOutCounter", out->count);
	put_integer(object, "bytesOutCounter", out->bytes);
}

static void put_backlog_messages(json_t *object, uint64_t messages)
{
	if (messages != UNCOUNTED)
		put_integer(object, "backlogMessages", messages);
}

json_t *topic_json(const struct partition_record *partition)
{
	const struct topic_figures *figures = &partition->figures;
	const struct backlog_quota *size = &partition->quota_bytes, *age = &partition->quota_age_ms;
	json_t *topic = json_object();

	put_in(topic, &figures->in);
	put_out(topic, &figures->out);
	put_integer(topic, "lastPublishTimeStamp", figures->in.last_ms);
	put_integer(topic, "storageSize", figures->storage_bytes);
	put_integer(topic, "backlogSize", figures->backlog_bytes);
	put_backlog_messages(topic, figures->backlog_messages);
	put_integer(topic, "earliestMsgPublishTimeInBacklogs",
		    figures->earliest_backlog_ms ?: NONE);
	put_integer(topic, "backlogQuotaLimitSize", size->applies ? size->limit : NONE);
	put_integer(topic, "backlogQuotaLimitTime", age->applies ? age->limit / 1000 : NONE);
	put_integer(topic, "nonContiguousDeletedMessagesRanges",
		    as_java_int(figures->acked_ranges));
	put_text(topic, "deduplicationStatus", partition->deduplicates ? "Enabled" : "Disabled");
	if (partition->topic_epoch != NO_TOPIC_EPOCH)
		put_integer(topic, "topicEpoch", partition->topic_epoch);
	put_integer(topic, "waitingPublishers", figures->waiting_producers);
	put_value(topic, "publishers", json_array());
	put_value(topic, "subscriptions", json_object());
	put_value(topic, "replication", json_object());
	return topic;
}

json_t *publisher_json(const struct measurement *in)
{
	json_t *publisher = json_object();

	put_in(publisher, in);
	return publisher;
}

static void put_consumption(json_t *object, const struct measurement *out,
			    const struct measurement *acks, const struct measurement *redeliveries)
{
	put_out(object, out);
	put_real(object, "messageAckRate", acks->rate);
	put_real(object, "msgRateRedeliver", redeliveries->rate);
	put_integer(object, "lastConsumedTimestamp", out->last_ms);
	put_integer(object, "lastAckedTimestamp", acks->last_ms);
}

/* Jansson leaves out a pair that is not UTF-8. */
static json_t *properties_json(const struct subscription_record *subscription)
{
	const char *at = next_text(next_text(subscription->name));
	const char *end = at + subscription->properties_len, *key, *value;
	json_t *properties = json_object();

	while (subscription_property_next(&at, end, &key, &value))
		json_object_set_new(properties, key, json_string(value));
	return properties;
}

json_t *subscription_json(const struct subscription_record *subscription)
{
	static const char *const types[] = { "Exclusive", "Shared", "Failover", "Key_Shared" };
	const struct subscription_figures *figures = &subscription->figures;
	json_t *object = json_object();

	put_text(object, "type", subscription->has_type ? types[subscription->type] : "None");
	put_flag(object, "isDurable", subscription->is_durable);
	put_flag(object, "isReplicated", false);
	if (subscription->type == SUBSCRIPTION_KEY_SHARED && figures->consumers)
		put_text(object, "keySharedMode",
			 subscription->is_sticky ? "STICKY" : "AUTO_SPLIT");
	put_flag(object, "allowOutOfOrderDelivery", subscription->allows_out_of_order);
	put_integer(object, "msgBacklog", figures->backlog_entries);
	put_integer(object, "msgBacklogNoDelayed", figures->undelayed_entries);
	put_backlog_messages(object, figures->backlog_messages);
	put_integer(object, "backlogSize", figures->backlog_bytes);
	put_integer(object, "earliestMsgPublishTimeInBacklog",
		    figures->earliest_backlog_ms ?: NONE);
	put_integer(object, "msgDelayed", figures->delayed_entries);
	put_integer(object, "msgInReplay", figures->replay_entries);
	put_integer(object, "unackedMessages", figures->unacked_messages);
	put_flag(object, "blockedSubscriptionOnUnackedMsgs", figures->is_blocked);
	put_integer(object, "nonContiguousDeletedMessagesRanges",
		    as_java_int(figures->acked_ranges));
	put_consumption(object, &figures->out, &figures->acks, &figures->redeliveries);
	put_integer(object, "lastConsumedFlowTimestamp", figures->last_flow_ms);
	put_real(object, "msgRateExpired", figures->expiries.rate);
	put_integer(object, "totalMsgExpired", figures->expiries.count);
	put_integer(object, "lastExpireTimestamp", figures->expiries.last_ms);
	put_real(object, "msgDropRate", figures->drops.rate);
	put_value(object, "subscriptionProperties", properties_json(subscription));
	put_value(object, "consumers", json_array());
	return object;
}

json_t *consumer_json(const struct consumer_figures *figures)
{
	json_t *consumer = json_object();

	put_integer(consumer, "availablePermits",
		    (uint64_t)MAX(MIN(figures->permits, INT32_MAX), INT32_MIN));
	put_integer(consumer, "unackedMessages", as_java_int(figures->unacked_messages));
	put_flag(consumer, "blockedConsumerOnUnackedMsgs", figures->is_blocked);
	put_consumption(consumer, &figures->out, &figures->acks, &figures->redeliveries);
	put_integer(consumer, "lastConsumedFlowTimestamp", figures->last_flow_ms);
	return consumer;
}

static void put_client(json_t *object, const char *name_key, const char *text,
		       uint64_t connected_ms)
{
	const char *address = next_text(text), *version = next_text(address);
	char since[UTC_TEXT_SIZE], slashed[CLIENT_FACTS_TEXT_SIZE + 1] = "/";

	utc_format(since, connected_ms);
	stpcpy(slashed + 1, address); /* As Java prints an address that has no host name. */
	put_text(object, name_key, text);
	put_text(object, "address", slashed);
	put_text(object, "connectedSince", since);
	put_text(object, "clientVersion", version);

	json_t *metadata = put_value(object, "metadata", json_object());
	for (const char *key = next_text(version); *key; key = next_text(next_text(key)))
		put_text(metadata, key, next_text(key));
}

static void add_publishers(json_t *publishers, struct report report)
{
	static const char *const modes[] = { "Shared", "Exclusive", "WaitForExclusive",
					     "ExclusiveWithFencing" };

	for (const struct publisher_record *record =
		     report_next(report, report.partition, RECORD_PUBLISHER);
	     record; record = report_next(report, record, RECORD_PUBLISHER)) {
		json_t *publisher = publisher_json(&record->in);

		put_integer(publisher, "producerId", record->id);
		put_text(publisher, "accessMode", modes[record->access_mode]);
		put_client(publisher, "producerName", record->text, record->connected_ms);
		json_array_append_new(publishers, publisher);
	}
}

static void add_subscription(json_t *subscriptions, struct report report,
			     const struct subscription_record *subscription)
{
	json_t *object =
		put_value(subscriptions, subscription->name, subscription_json(subscription));

	if (subscription->has_active)
		put_text(object, "activeConsumerName", next_text(subscription->name));
	for (const struct consumer_record *record =
		     report_next_within(report, subscription, RECORD_CONSUMER);
	     record; record = report_next_within(report, record, RECORD_CONSUMER)) {
		json_t *consumer = consumer_json(&record->figures);

		put_client(consumer, "consumerName", record->text, record->connected_ms);
		json_array_append_new(json_object_get(object, "consumers"), consumer);
	}
}

json_t *stats_json(struct report report)
{
	json_t *topic = topic_json(report.partition);

	add_publishers(json_object_get(topic, "publishers"), report);
	for (const struct subscription_record *record =
		     report_next(report, report.partition, RECORD_SUBSCRIPTION);
	     record; record = report_next(report, record, RECORD_SUBSCRIPTION))
		add_subscription(json_object_get(topic, "subscriptions"), report, record);
	return topic;
}
