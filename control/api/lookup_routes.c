#include "control/api/routes.h"

static const struct bundle *find_bundle(const struct call *call)
{
	return bundle_map_find(bundle_directory_peek(&call->api->plane->bundles), &call->topic);
}

/* NULL if the call names a listener that the broker lacks. */
static const char *choose_listener_url(const struct call *call)
{
	const struct addresses *addresses = call->api->addresses;
	const char *name = evhttp_find_header(&call->query, "listenerName");

	if (!name || !*name)
		name = evhttp_find_header(evhttp_request_get_input_headers(call->request),
					  "X-Pulsar-ListenerName");
	if (!name || !*name)
		name = call->api->prefers_bypass ? BYPASS_LISTENER : KERNEL_LISTENER;
	if (strcmp(name, BYPASS_LISTENER) == 0 && *addresses->bypass_url)
		return addresses->bypass_url;
	return strcmp(name, KERNEL_LISTENER) == 0 ? addresses->kernel_url : NULL;
}

static void reply_owner(void *context, const struct topic_result *result)
{
	struct call *call = context;
	char url[URL_SIZE];

	if (!call_check_result(call, result))
		return;

	unsigned owner = find_bundle(call)->shard;
	lookup_url_format(url, choose_listener_url(call),
			  (uint16_t)call_settings(call)->shard_port_base, owner);
	/* The C++ client rejects an answer without brokerUrlTls, even if it uses no TLS. */
	call_reply_json(call,
			json_pack("{s:s,s:s,s:s,s:s,s:s,s:i}", "brokerUrl", url, "brokerUrlTls", "",
				  "httpUrl", call->api->addresses->web_url, "httpUrlTls", "",
				  "nativeUrl", url, "shard", (int)owner));
}

static void route_lookup(struct call *call)
{
	bool may_be_missing = call_settings(call)->auto_create_topics ||
			      (!call->topic.persistent && call->topic.partition < 0);

	if (!choose_listener_url(call))
		call_refuse(call, HTTP_BADREQUEST,
			    "listenerName must be " KERNEL_LISTENER ", or " BYPASS_LISTENER
			    " if there is a DPDK device");
	else if (!may_be_missing)
		call_submit(call, (struct topic_request){ .verb = TOPIC_COUNT }, reply_owner);
	else if (call_needs_namespace(call))
		reply_owner(call, &(struct topic_result){ .status = TOPIC_OK });
}

static void route_bundle_range(struct call *call)
{
	char name[BUNDLE_NAME_MAX];

	if (!call_needs_namespace(call))
		return;
	bundle_describe(find_bundle(call), name);
	call_reply_text(call, name);
}

const struct route lookup_routes[] = {
	{ EVHTTP_REQ_GET, "lookup/v2/topic/" ROUTE_TOPIC, route_lookup },
	{ EVHTTP_REQ_GET, "lookup/v2/topic/" ROUTE_TOPIC "/bundle", route_bundle_range },
	{ 0 },
};
