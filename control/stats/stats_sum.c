#include "control/stats/stats_sum.h"

#include "control/stats/json_fields.h"
#include "control/stats/stats_json.h"
#include "dataplane/base/byte_buffer.h"
#include "dataplane/base/list.h"
#include "dataplane/base/name_map.h"

/* Of a subscription or a client in the reply, at most. */
#define JSON_BYTES (2 * KIB)

struct client_sum {
	char *name; /* NULL once the partitions disagree. */
	struct measurement in;
	struct consumer_figures figures;
};

struct subscription_sum {
	struct name_node by_name;
	struct cds_list_head in_topic;
	struct subscription_record *record;
	struct byte_buffer consumers;
};

struct stats_sum {
	struct partition_record *partition; /* The first to be added, with everyone's figures. */
	struct byte_buffer publishers;
	struct name_map subscriptions_by_name;
	struct cds_list_head subscriptions;
	size_t json_bytes;
};

struct stats_sum *stats_sum_create(void)
{
	struct stats_sum *sum = HEAP_NEW(struct stats_sum);

	CDS_INIT_LIST_HEAD(&sum->subscriptions);
	return sum;
}

static size_t client_count(const struct byte_buffer *clients)
{
	return clients->len / sizeof(struct client_sum);
}

static struct client_sum *client_at(const struct byte_buffer *clients, size_t place)
{
	return (struct client_sum *)clients->bytes + place;
}

static struct client_sum *take_place(struct stats_sum *sum, struct byte_buffer *clients,
				     size_t place, const char *name)
{
	if (place == client_count(clients)) {
		byte_buffer_append(clients, &(struct client_sum){ .name = heap_string(name) },
				   sizeof(struct client_sum));
		sum->json_bytes += JSON_BYTES;
	}

	struct client_sum *client = client_at(clients, place);
	if (client->name && strcmp(client->name, name) != 0) {
		free(client->name);
		client->name = NULL;
	}
	return client;
}

static void *copy_record(const struct report_record *record)
{
	return memcpy(heap_alloc(record->size), record, record->size);
}

static struct subscription_sum *merge_subscription(struct stats_sum *sum,
						   const struct subscription_record *record)
{
	struct name_node *node =
		name_map_find(&sum->subscriptions_by_name, record->name, strlen(record->name));
	struct subscription_sum *found =
		node ? CONTAINER_OF(node, struct subscription_sum, by_name) : NULL;

	if (!found) {
		found = HEAP_NEW(struct subscription_sum);
		found->record = copy_record(&record->record);
		name_map_add(&sum->subscriptions_by_name, &found->by_name, found->record->name);
		cds_list_add_tail(&found->in_topic, &sum->subscriptions);
		sum->json_bytes += JSON_BYTES + record->properties_len;
		return found;
	}
	subscription_figures_add(&found->record->figures, &record->figures);
	if (record->figures.consumers || !found->record->has_type) {
		found->record->has_type = record->has_type;
		found->record->type = record->type;
		found->record->is_sticky = record->is_sticky;
		found->record->allows_out_of_order = record->allows_out_of_order;
	}
	return found;
}

static void add_subscription(struct stats_sum *sum, struct report report,
			     const struct subscription_record *record)
{
	struct byte_buffer *consumers = &merge_subscription(sum, record)->consumers;
	size_t place = 0;

	for (const struct consumer_record *consumer =
		     report_next_within(report, record, RECORD_CONSUMER);
	     consumer; consumer = report_next_within(report, consumer, RECORD_CONSUMER))
		consumer_figures_add(&take_place(sum, consumers, place++, consumer->text)->figures,
				     &consumer->figures);
}

size_t stats_sum_add(struct stats_sum *sum, struct report report)
{
	size_t bytes_before = sum->json_bytes, place = 0;

	if (sum->partition) {
		topic_figures_add(&sum->partition->figures, &report.partition->figures);
	} else {
		sum->partition = copy_record(&report.partition->record);
		sum->partition->topic_epoch = NO_TOPIC_EPOCH;
	}
	for (const struct publisher_record *record =
		     report_next(report, report.partition, RECORD_PUBLISHER);
	     record; record = report_next(report, record, RECORD_PUBLISHER))
		measurement_add(&take_place(sum, &sum->publishers, place++, record->text)->in,
				&record->in);
	for (const struct subscription_record *record =
		     report_next(report, report.partition, RECORD_SUBSCRIPTION);
	     record; record = report_next(report, record, RECORD_SUBSCRIPTION))
		add_subscription(sum, report, record);
	return sum->json_bytes - bytes_before;
}

static void list_clients(json_t *array, const struct byte_buffer *clients, bool are_consumers)
{
	for (size_t i = 0; i < client_count(clients); i++) {
		const struct client_sum *client = client_at(clients, i);
		json_t *object = are_consumers ? consumer_json(&client->figures)
					       : publisher_json(&client->in);

		if (client->name)
			put_text(object, are_consumers ? "consumerName" : "producerName",
				 client->name);
		json_array_append_new(array, object);
	}
}

json_t *stats_sum_json(const struct stats_sum *sum)
{
	json_t *topic = topic_json(sum->partition);
	struct subscription_sum *subscription;

	list_clients(json_object_get(topic, "publishers"), &sum->publishers, false);
	cds_list_for_each_entry (subscription, &sum->subscriptions, in_topic) {
		json_t *object = put_value(json_object_get(topic, "subscriptions"),
					   subscription->record->name,
					   subscription_json(subscription->record));

		list_clients(json_object_get(object, "consumers"), &subscription->consumers, true);
	}
	return topic;
}

static void free_clients(struct byte_buffer *clients)
{
	for (size_t i = 0; i < client_count(clients); i++)
		free(client_at(clients, i)->name);
	byte_buffer_clear(clients);
}

void stats_sum_destroy(struct stats_sum *sum)
{
	struct subscription_sum *subscription, *next;

	cds_list_for_each_entry_safe (subscription, next, &sum->subscriptions, in_topic) {
		free_clients(&subscription->consumers);
		free(subscription->record);
		free(subscription);
	}
	name_map_clear(&sum->subscriptions_by_name);
	free_clients(&sum->publishers);
	free(sum->partition);
	free(sum);
}
