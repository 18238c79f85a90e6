// SPDX-License-Identifier: GPL-2.0
/* One connection through rdma_cm. */
#include <linux/slab.h>
#include <net/ipv6.h>

#include "conn.h"

/* 7 would retry for ever on rxe. */
#define RETRY_COUNT	6
#define READS_MAX	128

/* Returns -EHOSTDOWN if the peer is not amrdma, -EPROTO if it is another version. */
int amrdma_hello_read(struct amrdma_wire_hello *hello, const void *data, size_t size)
{
	if (!data || size < sizeof(*hello))
		return -EHOSTDOWN;
	memcpy(hello, data, sizeof(*hello));
	if (le32_to_cpu(hello->magic) != AMRDMA_WIRE_MAGIC)
		return -EHOSTDOWN;
	if (le16_to_cpu(hello->version) != AMRDMA_WIRE_VERSION ||
	    le32_to_cpu(hello->receives) < AMRDMA_RECEIVES_MIN ||
	    le32_to_cpu(hello->receives) > U16_MAX)
		return -EPROTO;
	return 0;
}

static int read_answer(struct amrdma_conn *conn, const struct rdma_cm_event *event)
{
	return amrdma_hello_read(&conn->answer, event->param.conn.private_data,
				 event->param.conn.private_data_len);
}

/* Not rdma_consumer_reject_data(), which hides the rejects of siw and erdma. */
static int rejected(struct amrdma_conn *conn, const struct rdma_cm_event *event)
{
	int err = read_answer(conn, event);

	if (err)
		return err;
	switch (le16_to_cpu(conn->answer.status)) {
	case AMRDMA_HELLO_DUPLICATE:
		return -EALREADY;
	case AMRDMA_HELLO_BUSY:
		return -EUSERS;
	default:
		return -EPROTO;
	}
}

static int cm_event(struct rdma_cm_id *id, struct rdma_cm_event *event)
{
	struct amrdma_conn *conn = id->context;
	enum amrdma_conn_stage stage = conn->stage;
	int err = 0;

	if (conn->error)
		return 0;
	switch (event->event) {
	case RDMA_CM_EVENT_ADDR_RESOLVED:
		stage = AMRDMA_CONN_ADDRESSED;
		break;
	case RDMA_CM_EVENT_ROUTE_RESOLVED:
		stage = AMRDMA_CONN_ROUTED;
		break;
	case RDMA_CM_EVENT_ESTABLISHED:
		if (stage == AMRDMA_CONN_ROUTED)
			err = read_answer(conn, event);
		if (!err)
			stage = AMRDMA_CONN_ESTABLISHED;
		break;
	case RDMA_CM_EVENT_REJECTED:
		err = stage == AMRDMA_CONN_ROUTED ? rejected(conn, event) : -EHOSTUNREACH;
		break;
	case RDMA_CM_EVENT_ADDR_ERROR:
		err = event->status == -ENODEV ? -ENODEV : -EHOSTUNREACH;
		break;
	case RDMA_CM_EVENT_DEVICE_REMOVAL:
		/* The removal waits until the owner has freed this connection. */
		err = -ENODEV;
		break;
	case RDMA_CM_EVENT_ROUTE_ERROR:
	case RDMA_CM_EVENT_CONNECT_ERROR:
	case RDMA_CM_EVENT_UNREACHABLE:
	case RDMA_CM_EVENT_DISCONNECTED:
	case RDMA_CM_EVENT_ADDR_CHANGE:
		err = -EHOSTUNREACH;
		break;
	default:
		return 0;
	}
	/* Both publish conn->answer to amrdma_conn_reached(). */
	smp_store_release(&conn->stage, stage);
	smp_store_release(&conn->error, err);	/* as above */
	conn->qp.notify(&conn->qp);
	return 0;
}

/* Returns 1 once @stage is reached, 0 until then, or the error that ended @conn. */
int amrdma_conn_reached(struct amrdma_conn *conn, enum amrdma_conn_stage stage)
{
	/* Both pair with the stores in cm_event(). */
	return smp_load_acquire(&conn->error) ?: smp_load_acquire(&conn->stage) >= stage;
}

/* Takes over @request, from inside its CONNECT_REQUEST event, or makes a new ID. */
struct amrdma_conn *amrdma_conn_alloc(struct rdma_cm_id *request,
				      void (*notify)(struct amrdma_qp *qp), void *owner)
{
	struct amrdma_conn *conn = kzalloc(sizeof(*conn), GFP_KERNEL);
	struct rdma_cm_id *id = request;

	if (!conn)
		return ERR_PTR(-ENOMEM);
	conn->owner = owner;
	conn->qp.notify = notify;
	if (request) {
		request->context = conn;
		request->event_handler = cm_event;
	} else {
		id = rdma_create_id(&init_net, cm_event, conn, RDMA_PS_TCP, IB_QPT_RC);
	}
	if (IS_ERR(id)) {
		kfree(conn);
		return ERR_CAST(id);
	}
	conn->id = id;
	return conn;
}

void amrdma_conn_free(struct amrdma_conn *conn)
{
	if (conn->id->qp)
		rdma_disconnect(conn->id);
	amrdma_qp_destroy(&conn->qp);
	/* Last, because the ID is what keeps the device from going away. */
	rdma_destroy_id(conn->id);
	kfree(conn);
}

static struct rdma_conn_param conn_param(struct amrdma_conn *conn,
					 const struct amrdma_wire_hello *hello)
{
	const struct ib_device_attr *limits = &conn->id->device->attrs;

	return (struct rdma_conn_param) {
		.responder_resources = min_t(u32, limits->max_qp_rd_atom, READS_MAX),
		.initiator_depth = min_t(u32, limits->max_qp_init_rd_atom, READS_MAX),
		.private_data = hello,
		.private_data_len = sizeof(*hello),
		.retry_count = RETRY_COUNT,
		.rnr_retry_count = RETRY_COUNT,
	};
}

int amrdma_conn_connect(struct amrdma_conn *conn, const struct amrdma_wire_hello *hello)
{
	struct rdma_conn_param param = conn_param(conn, hello);

	return amrdma_qp_create(&conn->qp, conn->id) ?: rdma_connect(conn->id, &param);
}

int amrdma_conn_accept(struct amrdma_conn *conn, const struct amrdma_wire_hello *hello,
		       const struct rdma_conn_param *request)
{
	struct rdma_conn_param param = conn_param(conn, hello);

	param.responder_resources = min(param.responder_resources, request->responder_resources);
	param.initiator_depth = min(param.initiator_depth, request->initiator_depth);
	return amrdma_qp_create(&conn->qp, conn->id) ?: rdma_accept(conn->id, &param);
}

void amrdma_addr_to_socket(const struct amrdma_addr *addr, u16 port,
			   struct sockaddr_storage *socket)
{
	struct sockaddr_in6 *v6 = (struct sockaddr_in6 *)socket;
	struct sockaddr_in *v4 = (struct sockaddr_in *)socket;
	struct in6_addr ip;

	memcpy(&ip, addr->ip, sizeof(ip));
	memset(socket, 0, sizeof(*socket));
	if (ipv6_addr_v4mapped(&ip)) {
		v4->sin_family = AF_INET;
		v4->sin_port = htons(port);
		v4->sin_addr.s_addr = ip.s6_addr32[3];
	} else {
		v6->sin6_family = AF_INET6;
		v6->sin6_port = htons(port);
		v6->sin6_addr = ip;
		v6->sin6_scope_id = addr->scope_id;
	}
}

void amrdma_addr_from_socket(struct amrdma_addr *addr, const struct sockaddr_storage *socket)
{
	const struct sockaddr_in6 *v6 = (const struct sockaddr_in6 *)socket;
	const struct sockaddr_in *v4 = (const struct sockaddr_in *)socket;
	struct in6_addr ip = {};

	memset(addr, 0, sizeof(*addr));
	if (socket->ss_family == AF_INET) {
		ipv6_addr_set_v4mapped(v4->sin_addr.s_addr, &ip);
	} else if (socket->ss_family == AF_INET6) {
		ip = v6->sin6_addr;
		addr->scope_id = v6->sin6_scope_id;
	}
	memcpy(addr->ip, &ip, sizeof(ip));
}
