// SPDX-License-Identifier: GPL-2.0
#include <errno.h>
#include <netdb.h>
#include <poll.h>
#include <stdlib.h>
#include <string.h>
#include <sys/random.h>
#include <unistd.h>

#include "../../lib/node.h"
#include "connection.h"

/* With spares, so that an overrun fails a check instead of stalling. */
#define RECEIVES	(WINDOW + 2)
#define BUFFERS_SIZE	(RECEIVES * FRAME_MAX + SEND_MAX)
#define EMPTY_WRITE_MS	100

void randomize(void *data, size_t size)
{
	CHECK(getrandom(data, size, 0) == (ssize_t)size);
}

/* The send buffer comes after those of the receives. */
static char *buffer(struct conn *conn, uint64_t index)
{
	return (char *)conn->buffers->addr + index * FRAME_MAX;
}

static void post_receive(struct conn *conn, uint64_t index)
{
	struct ibv_sge sge = { (uintptr_t)buffer(conn, index), FRAME_MAX, conn->buffers->lkey };
	struct ibv_recv_wr wr = { .wr_id = index, .sg_list = &sge, .num_sge = 1 }, *bad;

	CHECK(!ibv_post_recv(conn->id->qp, &wr, &bad));
}

static void record(struct conn *conn, const void *data, size_t size)
{
	if (conn->log)
		CHECK(fwrite(data, 1, size, conn->log) == size);
}

static void take_hello(struct conn *conn, const struct rdma_conn_param *param)
{
	/* InfiniBand's CM pads private data. */
	CHECK(param->private_data_len >= sizeof(conn->reply));
	memcpy(&conn->reply, param->private_data, sizeof(conn->reply));
	record(conn, param->private_data, param->private_data_len);
	CHECK(conn->reply.magic == WIRE_MAGIC && conn->reply.version == WIRE_VERSION);
}

static enum rdma_cm_event_type take_event(struct conn *conn)
{
	enum rdma_cm_event_type type;
	struct rdma_cm_event *event;

	CHECK(!rdma_get_cm_event(conn->events, &event));
	type = event->event;
	switch (type) {
	case RDMA_CM_EVENT_ADDR_RESOLVED:
	case RDMA_CM_EVENT_ROUTE_RESOLVED:
		break;
	case RDMA_CM_EVENT_ESTABLISHED:
		if (!conn->taken)
			take_hello(conn, &event->param.conn);
		CHECK(!conn->reply.answer);
		conn->accepted_ms = now_ms();
		break;
	case RDMA_CM_EVENT_REJECTED:
		/* An acceptor that hangs up before it hears of our readiness also rejects. */
		if (!conn->accepted_ms && !conn->taken) {
			take_hello(conn, &event->param.conn);
			CHECK(conn->reply.answer);
		}
		conn->ended = true;
		break;
	case RDMA_CM_EVENT_DISCONNECTED:
	case RDMA_CM_EVENT_TIMEWAIT_EXIT:
		conn->ended = true;
		break;
	default:
		fail(event->status, rdma_event_str(type), __FILE__, __LINE__);
	}
	CHECK(!rdma_ack_cm_event(event));
	return type;
}

/* Sleeps until an event or a completion. Returns false at the deadline. */
static bool await_news(struct conn *conn, int64_t deadline)
{
	struct pollfd fds[] = { { conn->events->fd, POLLIN, 0 },
				{ conn->completions->fd, POLLIN, 0 } };
	int64_t left = deadline - now_ms();
	struct ibv_cq *cq;
	void *context;

	if (!CHECK_OK(TEMP_FAILURE_RETRY(poll(fds, 2, left > 0 ? (int)left : 0))))
		return false;
	if (fds[0].revents)
		take_event(conn);
	if (fds[1].revents) {
		CHECK(!ibv_get_cq_event(conn->completions, &cq, &context));
		ibv_ack_cq_events(cq, 1);
		CHECK(!ibv_req_notify_cq(cq, 0));
	}
	return true;
}

static void resolve(struct conn *conn, struct sockaddr_in *source, struct sockaddr_in target)
{
	target.sin_port = htons(WIRE_PORT);
	conn->events = rdma_create_event_channel();
	CHECK(conn->events);
	CHECK(!rdma_create_id(conn->events, &conn->id, NULL, RDMA_PS_TCP));
	CHECK(!rdma_resolve_addr(conn->id, (struct sockaddr *)source, (struct sockaddr *)&target,
				 PATIENCE_MS));
	CHECK(take_event(conn) == RDMA_CM_EVENT_ADDR_RESOLVED);
	CHECK(!rdma_resolve_route(conn->id, PATIENCE_MS));
	CHECK(take_event(conn) == RDMA_CM_EVENT_ROUTE_RESOLVED);
}

static struct ibv_cq *create_cq(struct conn *conn)
{
	struct ibv_cq *cq;

	cq = ibv_create_cq(conn->id->verbs, 2 * RECEIVES, NULL, conn->completions, 0);
	CHECK(cq && !ibv_req_notify_cq(cq, 0));
	return cq;
}

static void create_qp(struct conn *conn)
{
	struct ibv_qp_init_attr attr = {
		.qp_type = IBV_QPT_RC,
		.sq_sig_all = 1,
		.cap = { .max_send_wr = 4, .max_recv_wr = RECEIVES,
			 .max_send_sge = 1, .max_recv_sge = 1 },
	};
	void *memory = malloc(BUFFERS_SIZE);

	conn->pd = ibv_alloc_pd(conn->id->verbs);
	conn->completions = ibv_create_comp_channel(conn->id->verbs);
	CHECK(memory && conn->pd && conn->completions);
	conn->buffers = ibv_reg_mr(conn->pd, memory, BUFFERS_SIZE, IBV_ACCESS_LOCAL_WRITE);
	CHECK(conn->buffers);
	conn->send_cq = create_cq(conn);
	conn->recv_cq = create_cq(conn);
	attr.send_cq = conn->send_cq;
	attr.recv_cq = conn->recv_cq;
	CHECK(!rdma_create_qp(conn->id, conn->pd, &attr));
	for (int i = 0; i < RECEIVES; i++)
		post_receive(conn, i);
}

static void make_hello(struct hello *hello)
{
	*hello = (struct hello) { .magic = WIRE_MAGIC, .version = WIRE_VERSION };
	randomize(hello->nonce, sizeof(hello->nonce));
}

struct conn *conn_new_between(struct sockaddr_in *source, struct sockaddr_in target)
{
	struct conn *conn = calloc(1, sizeof(*conn));

	CHECK(conn);
	resolve(conn, source, target);
	create_qp(conn);
	make_hello(&conn->request);
	return conn;
}

struct conn *conn_new(FILE *log)
{
	const struct addrinfo hints = { .ai_family = AF_INET, .ai_socktype = SOCK_STREAM };
	struct addrinfo *found;
	struct conn *conn;

	CHECK(!getaddrinfo(node_name(THERE), NULL, &hints, &found));
	conn = conn_new_between(NULL, *(struct sockaddr_in *)found->ai_addr);
	freeaddrinfo(found);
	conn->log = log;
	return conn;
}

void conn_dial(struct conn *conn)
{
	struct rdma_conn_param param = {
		.private_data = &conn->request,
		.private_data_len = sizeof(conn->request),
		.responder_resources = RDMA_MAX_RESP_RES,
		.initiator_depth = RDMA_MAX_INIT_DEPTH,
		.retry_count = 6,
		.rnr_retry_count = 6,
	};

	conn->dialled_ms = now_ms();
	CHECK(!rdma_connect(conn->id, &param));
}

int conn_await_answer(struct conn *conn)
{
	while (!conn->reply.magic)
		CHECK(await_news(conn, conn->dialled_ms + PATIENCE_MS));
	return conn->reply.answer;
}

struct conn *conn_open(FILE *log)
{
	struct conn *conn = conn_new(log);

	conn_dial(conn);
	CHECK(!conn_await_answer(conn));
	return conn;
}

struct rdma_cm_id *conn_listen(void)
{
	struct sockaddr_in any = { .sin_family = AF_INET, .sin_port = htons(WIRE_PORT) };
	struct rdma_event_channel *events = rdma_create_event_channel();
	struct rdma_cm_id *listener;

	CHECK(events && !rdma_create_id(events, &listener, NULL, RDMA_PS_TCP));
	CHECK(!rdma_bind_addr(listener, (struct sockaddr *)&any) && !rdma_listen(listener, 4));
	return listener;
}

struct conn *conn_take(struct rdma_cm_id *listener)
{
	struct pollfd request = { listener->channel->fd, POLLIN, 0 };
	struct conn *conn = calloc(1, sizeof(*conn));
	struct rdma_cm_event *event;

	CHECK(TEMP_FAILURE_RETRY(poll(&request, 1, PATIENCE_MS)) == 1);
	CHECK(conn && !rdma_get_cm_event(listener->channel, &event));
	CHECK(event->event == RDMA_CM_EVENT_CONNECT_REQUEST);
	CHECK(event->param.conn.private_data_len >= sizeof(conn->request));
	memcpy(&conn->request, event->param.conn.private_data, sizeof(conn->request));
	conn->id = event->id;
	conn->taken = true;
	CHECK(!rdma_ack_cm_event(event));
	conn->events = rdma_create_event_channel();
	CHECK(conn->events && !rdma_migrate_id(conn->id, conn->events));
	create_qp(conn);
	make_hello(&conn->reply);
	return conn;
}

void conn_accept(struct conn *conn)
{
	struct rdma_conn_param param = {
		.private_data = &conn->reply,
		.private_data_len = sizeof(conn->reply),
		.responder_resources = 1,
		.initiator_depth = 1,
		.rnr_retry_count = 6,
	};

	CHECK(!rdma_accept(conn->id, &param));
}

void conn_reject(struct conn *conn, int answer)
{
	conn->reply.answer = answer;
	CHECK(!rdma_reject(conn->id, &conn->reply, sizeof(conn->reply)));
}

void conn_close(struct conn *conn)
{
	void *memory = conn->buffers->addr;

	/* This may fail if the other side was first. */
	if (conn->accepted_ms)
		rdma_disconnect(conn->id);
	rdma_destroy_qp(conn->id);
	CHECK(!ibv_destroy_cq(conn->send_cq) && !ibv_destroy_cq(conn->recv_cq));
	CHECK(!ibv_destroy_comp_channel(conn->completions));
	CHECK(!conn->shared || !ibv_dereg_mr(conn->shared));
	CHECK(!ibv_dereg_mr(conn->buffers) && !ibv_dealloc_pd(conn->pd));
	CHECK(!rdma_destroy_id(conn->id));
	rdma_destroy_event_channel(conn->events);
	free(memory);
	free(conn);
}

/* Returns false if the connection ends or the deadline passes first. */
static bool complete(struct conn *conn, struct ibv_cq *cq, struct ibv_wc *wc, int64_t deadline)
{
	while (!CHECK_OK(ibv_poll_cq(cq, 1, wc))) {
		if (conn->ended || !await_news(conn, deadline))
			return false;
	}
	if (wc->status != IBV_WC_SUCCESS)
		conn->ended = true;
	return wc->status == IBV_WC_SUCCESS;
}

/* Posts the send buffer's first @size bytes, and waits for the completion. */
static void post_send(struct conn *conn, enum ibv_wr_opcode opcode, size_t size)
{
	struct ibv_sge sge = { (uintptr_t)buffer(conn, RECEIVES), size, conn->buffers->lkey };
	struct ibv_send_wr wr = { .sg_list = &sge, .num_sge = 1, .opcode = opcode }, *bad;
	struct ibv_wc wc;

	if (conn->ended)
		return;
	/* Soft-iWARP refuses the post once the connection is down, and an event then says so. */
	ibv_post_send(conn->id->qp, &wr, &bad);
	CHECK(complete(conn, conn->send_cq, &wc, now_ms() + PATIENCE_MS) || conn->ended);
}

void conn_send(struct conn *conn, const void *data, size_t size)
{
	CHECK(size <= SEND_MAX);
	memcpy(buffer(conn, RECEIVES), data, size);
	post_send(conn, IBV_WR_SEND, size);
	conn->sent = true;
}

/*
 * siw sends its accept before it hands the socket to the queue pair. What arrives in between
 * stays unread in the socket until more arrives, and a dialler that waits for the reply to
 * its greeting has no more to send.
 */
static bool greeting_may_be_unread(const struct conn *conn)
{
	return conn->id->verbs->device->transport_type == IBV_TRANSPORT_IWARP && !conn->taken &&
	       conn->sent && !conn->received && !conn->ended;
}

static bool complete_receive(struct conn *conn, struct ibv_wc *wc, int64_t deadline)
{
	while (greeting_may_be_unread(conn) && now_ms() + EMPTY_WRITE_MS < deadline) {
		if (complete(conn, conn->recv_cq, wc, now_ms() + EMPTY_WRITE_MS))
			return true;
		/* This makes siw read its socket, and the module sees nothing of it. */
		post_send(conn, IBV_WR_RDMA_WRITE, 0);
	}
	return complete(conn, conn->recv_cq, wc, deadline);
}

int conn_receive(struct conn *conn, void *data, size_t room, int64_t deadline)
{
	struct ibv_wc wc;

	if (!complete_receive(conn, &wc, deadline))
		return -1;
	conn->received = true;
	CHECK(wc.byte_len <= room);
	memcpy(data, buffer(conn, wc.wr_id), wc.byte_len);
	record(conn, data, wc.byte_len);
	post_receive(conn, wc.wr_id);
	return (int)wc.byte_len;
}

bool conn_await_end(struct conn *conn, int64_t deadline)
{
	struct frame frame;

	while (conn_receive(conn, &frame, sizeof(frame), deadline) >= 0)
		;
	return conn->ended;
}

const struct ibv_mr *conn_share(struct conn *conn, void *data, size_t size)
{
	CHECK(!conn->shared);
	conn->shared = ibv_reg_mr(conn->pd, data, size, IBV_ACCESS_REMOTE_READ);
	CHECK(conn->shared);
	return conn->shared;
}
