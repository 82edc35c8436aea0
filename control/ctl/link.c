#include "control/ctl/link.h"

#include <netdb.h>
#include <netinet/tcp.h>
#include <poll.h>
#include <unistd.h>

#include "control/ctl/interrupt.h"
#include "dataplane/base/version.h"
#include "dataplane/wire/server_error.h"

#define PROTOCOL_VERSION 19
#define DEFAULT_PORT "6650"
#define RETRY_US (100 * MILLISECOND_US)
#define READ_BYTES (256 * KIB)
/* The largest entry that a broker stores, and room for its command. */
#define FRAME_MAX_BYTES (65 * MIB)
#define PARTITIONS_MAX (1 << 20)

enum status link_refusal(struct link *link, int32_t server_error, const char *text)
{
	failure_describe(&link->session->failure, "%s", text ?: "the broker gave no reason");
	switch (server_error) {
	case SERVER_UNKNOWN_ERROR:
	case SERVER_METADATA_ERROR:
	case SERVER_PERSISTENCE_ERROR:
	case SERVER_CHECKSUM_ERROR:
		return STATUS_FAILED;
	case SERVER_SERVICE_NOT_READY:
	case SERVER_TOO_MANY_REQUESTS:
		return STATUS_UNAVAILABLE;
	case SERVER_TOPIC_NOT_FOUND:
	case SERVER_SUBSCRIPTION_NOT_FOUND:
		return STATUS_NOT_FOUND;
	case SERVER_CONSUMER_BUSY:
	case SERVER_PRODUCER_BUSY:
	case SERVER_PRODUCER_FENCED:
		return STATUS_CONFLICT;
	default:
		return STATUS_REFUSED;
	}
}

enum status link_timeout(struct link *link)
{
	return FAIL(link->session, UNAVAILABLE, "the broker did not answer in %d s",
		    (int)(LINK_PATIENCE_US / SECOND_US));
}

static enum status refuse_nonsense(struct link *link)
{
	return FAIL(link->session, FAILED, "the answer is not in Pulsar's binary protocol");
}

static enum status send_all(struct link *link, const uint8_t *bytes, size_t len, int flags)
{
	for (ssize_t sent; len; bytes += sent, len -= (size_t)sent) {
		sent = send(link->fd, bytes, len, MSG_NOSIGNAL | flags);
		if (sent < 0 && errno == EINTR)
			sent = 0;
		else if (sent < 0)
			return errno == EAGAIN ? link_timeout(link)
					       : FAIL(link->session, UNAVAILABLE,
						      "the connection failed: %m");
	}
	return STATUS_OK;
}

enum status link_send(struct link *link, const Pb__Command *command,
		      const struct byte_buffer *entry)
{
	size_t len;
	uint8_t *frame = frame_pack(command, &len);

	frame_write_sizes(frame, len - FRAME_HEADER_BYTES, entry ? entry->len : 0);

	enum status status = send_all(link, frame, len, entry ? MSG_MORE : 0);
	free(frame);
	return status || !entry ? status : send_all(link, entry->bytes, entry->len, 0);
}

static bool is_answer(const struct link *link, const Pb__Command *command)
{
	switch (command->type) {
	case COMMAND_CONNECTED:
		return !link->request_id;
	case COMMAND_SUCCESS:
		return command->success->request_id == link->request_id;
	case COMMAND_ERROR:
		return !link->request_id || command->error->request_id == link->request_id;
	case COMMAND_PRODUCER_SUCCESS:
		return command->producer_success->request_id == link->request_id;
	case COMMAND_PARTITIONED_METADATA_RESPONSE:
		return command->partitioned_metadata_response->request_id == link->request_id;
	default:
		return false;
	}
}

static enum status take_frame(struct link *link, const uint8_t *bytes, size_t len)
{
	struct frame frame;
	Pb__Command *command = frame_parse(&frame, bytes, len) ? frame_unpack(&frame) : NULL;
	Pb__Empty empty = PB__EMPTY__INIT;

	if (!command)
		return refuse_nonsense(link);
	if (!link->answer && is_answer(link, command)) {
		link->answer = command;
		return STATUS_OK;
	}

	enum status status = command->type == COMMAND_PING
				     ? link_send(link, PB_COMMAND(COMMAND_PONG, pong, &empty), NULL)
				     : link->handle(link, command, &frame);
	frame_free_unpacked(command);
	return status;
}

static enum status receive(struct link *link)
{
	struct byte_buffer *input = &link->input;
	ssize_t got = recv(link->fd, byte_buffer_extend(input, READ_BYTES), READ_BYTES, 0);
	enum status status = STATUS_OK;
	size_t used = 0;

	input->len -= READ_BYTES - (size_t)MAX(got, 0);
	if (got <= 0)
		return got ? FAIL(link->session, UNAVAILABLE, "the connection failed: %m")
			   : FAIL(link->session, UNAVAILABLE, "the broker closed the connection");
	while (!status && input->len - used >= FRAME_SIZE_BYTES) {
		uint64_t len = frame_len(input->bytes + used);

		if (len > FRAME_MAX_BYTES)
			return refuse_nonsense(link);
		if (len > input->len - used)
			break;
		status = take_frame(link, input->bytes + used, len);
		used += len;
	}
	input->len -= used;
	memmove(input->bytes, input->bytes + used, input->len);
	return status;
}

enum status link_turn(struct link *link, int other_fd, bool *other_is_ready)
{
	struct pollfd watched[] = { { link->fd, POLLIN, 0 }, { other_fd, POLLIN, 0 } };

	if (poll(watched, ARRAY_LEN(watched), INTERRUPT_CHECK_MS) < 0 && errno != EINTR)
		return FAIL(link->session, FAILED, "cannot wait: %m");
	if (other_is_ready)
		*other_is_ready = watched[1].revents;
	return watched[0].revents ? receive(link) : STATUS_OK;
}

static enum status ask(struct link *link, const Pb__Command *command, uint64_t deadline_us)
{
	if (link->answer)
		frame_free_unpacked(link->answer);
	link->answer = NULL;

	enum status status = link_send(link, command, NULL);
	while (!status && !link->answer)
		status = clock_monotonic_us() > deadline_us ? link_timeout(link)
							    : link_turn(link, -1, NULL);
	return status;
}

static enum status judge_answer(struct link *link)
{
	const Pb__Error *error = link->answer->error;
	const Pb__PartitionedMetadataResponse *metadata =
		link->answer->partitioned_metadata_response;

	if (error)
		return link_refusal(link, error->error, error->message);
	if (metadata && metadata->response == PB__PARTITIONED_METADATA_RESPONSE__OUTCOME__FAILED)
		return link_refusal(link, metadata->error, metadata->message);
	return STATUS_OK;
}

enum status link_request(struct link *link, const Pb__Command *command, uint64_t *request_id)
{
	uint64_t deadline_us = clock_monotonic_us() + LINK_PATIENCE_US;

	for (;;) {
		*request_id = ++link->request_id;

		enum status status = ask(link, command, deadline_us);
		if (status)
			return status;
		status = judge_answer(link);
		if (status != STATUS_UNAVAILABLE ||
		    clock_monotonic_us() + 2 * RETRY_US > deadline_us || !interrupt_sleep(RETRY_US))
			return status;
	}
}

enum status link_close_handle(struct link *link, enum command_type type, uint64_t id)
{
	Pb__HandleRequest request = PB__HANDLE_REQUEST__INIT;

	request.id = id;
	return link_request(link,
			    type == COMMAND_CLOSE_PRODUCER
				    ? PB_COMMAND(type, close_producer, &request)
				    : PB_COMMAND(type, close_consumer, &request),
			    &request.request_id);
}

static int connect_to(const struct addrinfo *address)
{
	/* This bounds connect() too. */
	struct timeval patience = { .tv_sec = LINK_PATIENCE_US / SECOND_US };
	int fd = socket(address->ai_family, SOCK_STREAM | SOCK_CLOEXEC, 0), on = 1;

	if (fd < 0)
		return -errno;
	setsockopt(fd, SOL_SOCKET, SO_SNDTIMEO, &patience, sizeof(patience));
	setsockopt(fd, IPPROTO_TCP, TCP_NODELAY, &on, sizeof(on));
	if (connect(fd, address->ai_addr, address->ai_addrlen) == 0)
		return fd;

	int err = errno == EINPROGRESS ? -ETIMEDOUT : -errno;
	close(fd);
	return err;
}

static enum status connect_to_host(struct link *link, const char *url, char *host, const char *port)
{
	struct addrinfo hints = { .ai_socktype = SOCK_STREAM }, *addresses;

	if (*host == '[')
		host = strsep(&host, "]") + 1;

	int err = getaddrinfo(host, port, &hints, &addresses);
	if (!err) {
		for (struct addrinfo *each = addresses; each && link->fd < 0; each = each->ai_next)
			link->fd = connect_to(each);
		freeaddrinfo(addresses);
	}
	if (link->fd < 0)
		return FAIL(link->session, UNAVAILABLE, "cannot reach a broker at %.300s: %s", url,
			    err ? gai_strerror(err) : strerror(-link->fd));
	return STATUS_OK;
}

static enum status connect_to_url(struct link *link, const char *url)
{
	CURLU *parts = curl_url();
	char *host = NULL, *port = NULL;
	enum status status;

	if (strncmp(url, "pulsar://", strlen("pulsar://")) != 0 ||
	    curl_url_set(parts, CURLUPART_URL, url, CURLU_NON_SUPPORT_SCHEME) ||
	    curl_url_get(parts, CURLUPART_HOST, &host, 0)) {
		status = FAIL(link->session, USAGE,
			      "a service URL is like pulsar://localhost:6650, not '%.300s'", url);
	} else {
		curl_url_get(parts, CURLUPART_PORT, &port, 0);
		status = connect_to_host(link, url, host, port ?: DEFAULT_PORT);
	}
	curl_free(host);
	curl_free(port);
	curl_url_cleanup(parts);
	return status;
}

static enum status find_and_connect(struct link *link)
{
	struct session *session = link->session;
	const char *listener = option(session, OPTION_LISTENER_NAME);
	json_t *owner = NULL;

	if (option(session, OPTION_SERVICE_URL))
		return connect_to_url(link, option(session, OPTION_SERVICE_URL));
	/* The broker's own machine often has no route to the bypass listener. */
	if (!listener && !option(session, OPTION_URL))
		listener = "kernel";

	enum status status =
		session_look_up(session, &session->invocation->topic, listener, &owner);
	status = status ?: connect_to_url(link, text_at(owner, "brokerUrl"));
	json_decref(owner);
	return status;
}

static enum status shake_hands(struct link *link)
{
	Pb__Connect hello = PB__CONNECT__INIT;

	hello.client_version = "blitzarctl " BLITZAR_VERSION;
	PB_SET(&hello, protocol_version, PROTOCOL_VERSION);

	enum status status = ask(link, PB_COMMAND(COMMAND_CONNECT, connect, &hello),
				 clock_monotonic_us() + LINK_PATIENCE_US);
	status = status ?: judge_answer(link);
	if (status || !link->answer->connected)
		return status ?: refuse_nonsense(link);
	link->max_message_size =
		MIN((uint32_t)link->answer->connected->max_message_size, FRAME_MAX_BYTES);
	return STATUS_OK;
}

static enum status count_partitions(struct link *link)
{
	Pb__PartitionedMetadata request = PB__PARTITIONED_METADATA__INIT;

	request.topic = link_bytes(link->session->invocation->topic.full);

	enum status status = link_request(
		link, PB_COMMAND(COMMAND_PARTITIONED_METADATA, partitioned_metadata, &request),
		&request.request_id);
	if (status)
		return status;

	const Pb__PartitionedMetadataResponse *answer = link->answer->partitioned_metadata_response;
	if (!answer || answer->partitions > PARTITIONS_MAX ||
	    (answer->partitions && link->session->invocation->topic.partition >= 0))
		return refuse_nonsense(link);
	link->partitions = answer->partitions;
	return STATUS_OK;
}

enum status link_open(struct link *link, struct session *session, link_handler_fn *handle)
{
	*link = (struct link){ .session = session, .handle = handle, .fd = -1 };
	return find_and_connect(link) ?: shake_hands(link) ?: count_partitions(link);
}

void link_close(struct link *link)
{
	if (link->fd >= 0)
		close(link->fd);
	if (link->answer)
		frame_free_unpacked(link->answer);
	byte_buffer_clear(&link->input);
}

void link_topic(const struct link *link, uint32_t index, struct topic_name *name)
{
	const struct topic_name *topic = &link->session->invocation->topic;

	if (link->partitions)
		topic_name_of_partition(name, topic, (int32_t)index);
	else
		*name = *topic;
}
