/* What routes.c leads to. Each ends its call, now or later. */
#pragma once

#include "control/api/call.h"

typedef void route_fn(struct call *call);

#define ROUTE_NAMESPACE "{tenant}/{namespace}"
#define ROUTE_TOPIC "{scheme}/" ROUTE_NAMESPACE "/{topic}"

/* The body of a PUT or a POST has been read by the time of handle(). */
struct route {
	enum evhttp_cmd_type method;
	const char *pattern; /* It may also have an {argument} and a {second_argument}. */
	route_fn *handle;
};

/* Each is in the file of its name, and ends with an entry of zeros. */
extern const struct route lookup_routes[], termination_routes[], schema_routes[],
	compaction_routes[], bundle_routes[], policy_routes[];
extern const struct route subscription_routes[], message_routes[], backlog_routes[], index_routes[];
extern const struct route stats_routes[], monitoring_routes[];

/* In the order in which they are tried. NULL after the last. */
const struct route *route_table_at(size_t index);

/* In control/configuration and control/diagnostics. */
extern const struct route configuration_routes[], diagnostic_routes[];

/* broker_routes.c */
route_fn route_health, route_version, route_list_clusters, route_counters;

/* namespace_routes.c */
route_fn route_list_tenants, route_get_tenant, route_create_tenant;
route_fn route_list_namespaces, route_create_namespace, route_get_namespace, route_bundles;
route_fn route_get_clusters, route_set_clusters;

/* listing_routes.c */
route_fn route_list_topics, route_list_partitioned_topics, route_list_namespace_topics;

/* topic_routes.c */
route_fn route_create_topic, route_create_partitioned_topic, route_count_partitions;
route_fn route_delete_topic, route_delete_partitioned_topic, route_unload_topic;

/* refusal_routes.c: the first is for every request that has no route. */
route_fn route_refuse, route_refuse_transactions;
