#include "control/api/routes.h"

static const struct bundle *find_bundle(const struct call *call)
{
	return bundle_map_find(bundle_directory_peek(&call->api->plane->bundles), &call->topic);
}

static const char *listener_name_for(const struct call *call)
{
	const char *name = evhttp_find_header(&call->query, "listenerName");

	if (!name || !*name)
		name = evhttp_find_header(evhttp_request_get_input_headers(call->request),
					  "X-Pulsar-ListenerName");
	if (!name || !*name)
		name = call->api->addresses->advertised.internal_name;
	return name ?: call->api->prefers_bypass ? BYPASS_LISTENER : KERNEL_LISTENER;
}

/* False if the call names a listener that the broker lacks. */
static bool direct_to_owner(const struct call *call, unsigned owner, char url[URL_SIZE])
{
	const struct addresses *addresses = call->api->addresses;
	const char *name = listener_name_for(call);
	const struct advertised_url *advertised = advertised_url_find(&addresses->advertised, name);
	uint16_t shard_port_base = (uint16_t)call_settings(call)->shard_port_base;

	if (advertised)
		lookup_url_format(url, advertised->url, advertised->shard_port_base, owner);
	else if (strcmp(name, KERNEL_LISTENER) == 0)
		lookup_url_format(url, addresses->kernel_url, shard_port_base, owner);
	else if (strcmp(name, BYPASS_LISTENER) == 0 && *addresses->bypass_url)
		lookup_url_format(url, addresses->bypass_url, shard_port_base, owner);
	else
		return false;
	return true;
}

/* A lookup creates nothing, but its client goes on to. */
static bool may_come_to_exist(const struct call *call, const struct topic_result *result)
{
	return result->status == TOPIC_NOT_FOUND && result->policies &&
	       (result->policies->auto_creation.allowed ||
		(!call->topic.persistent && call->topic.partition < 0));
}

static void reply_owner(void *context, const struct topic_result *result)
{
	struct call *call = context;
	char url[URL_SIZE];

	if (!may_come_to_exist(call, result) && !call_check_result(call, result))
		return;
	if (!call_needs_namespace(call))
		return;

	unsigned owner = find_bundle(call)->shard;
	if (!direct_to_owner(call, owner, url)) {
		call_refuse(call, HTTP_BADREQUEST,
			    "listenerName must be one of advertisedListeners, " KERNEL_LISTENER
			    ", or " BYPASS_LISTENER " if there is a DPDK device");
		return;
	}
	/* The C++ client rejects an answer without brokerUrlTls, even if it uses no TLS. */
	call_reply_json(call,
			json_pack("{s:s,s:s,s:s,s:s,s:s,s:i}", "brokerUrl", url, "brokerUrlTls", "",
				  "httpUrl", call->api->addresses->web_url, "httpUrlTls", "",
				  "nativeUrl", url, "shard", (int)owner));
}

static void route_lookup(struct call *call)
{
	call_submit(call, (struct topic_request){ .verb = TOPIC_INSPECT }, reply_owner);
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
