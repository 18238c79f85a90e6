// SPDX-License-Identifier: GPL-2.0
/*
 * A connection before any lane owns it: dialling, and the exchange of greetings.
 *
 * The dialler greets first, as iWARP requires, and the acceptor replies. Each greeting carries
 * a proof of the cluster secret, and none is believed without it, but for the refusal of a
 * wrong secret. Everything here sleeps on the connection's own wait queue, which its notify
 * function must wake. Thousands of dials can sleep at once, and must not wake each other.
 */
#include <crypto/algapi.h>
#include <linux/slab.h>

#include "base/params.h"
#include "base/parse.h"
#include "base/secret.h"
#include "rdma/handshake.h"
#include "rdma/interface.h"
#include "rdma/policy.h"

#define EMPTY_WRITE_MS	100
/*
 * ib_core misses an ARP reply that comes before it has queued its request, and looks again only at
 * the timeout. So that is short, and a dial asks again and again.
 */
#define RESOLVE_MS	1000UL

/* Also looks at @condition again when the node stops. */
#define conn_await(conn, condition, timeout)				\
do {									\
	struct amrdma_conn *awaited = (conn);				\
	DECLARE_WAITQUEUE(stop, current);				\
									\
	add_wait_queue(&awaited->node->stop_wait, &stop);		\
	wait_event_idle_timeout(awaited->wait, condition, timeout);	\
	remove_wait_queue(&awaited->node->stop_wait, &stop);		\
} while (0)

static long time_left(unsigned long deadline)
{
	return max((long)(deadline - jiffies), 0L);
}

static int conn_blame(struct amrdma_conn *conn, struct amrdma_cause cause, int err)
{
	amrdma_cause_set(&conn->qp.cause, cause);
	return err;
}

/* For a call of rdma_cm that failed at once, where another would have had an event. */
static int call_blame(struct amrdma_conn *conn, int err, enum amrdma_conn_stage stage)
{
	u8 event = stage == AMRDMA_CONN_ROUTED ? RDMA_CM_EVENT_ROUTE_ERROR :
						 RDMA_CM_EVENT_CONNECT_ERROR;

	if (stage == AMRDMA_CONN_ADDRESSED)
		conn_blame(conn, AMRDMA_CAUSE(ADDRESS, .error = -err), err);
	else
		conn_blame(conn, AMRDMA_CAUSE(CM, .code = event, .detail = err), err);
	if (err == -ECONNREFUSED)
		return -EHOSTDOWN;
	return err == -ENOMEM || err == -ENODEV ? err : -EHOSTUNREACH;
}

/* @err is the result of the call that should lead to @stage. */
static int stage_await(struct amrdma_conn *conn, int err, enum amrdma_conn_stage stage,
		       unsigned long deadline)
{
	if (err)
		return call_blame(conn, err, stage);
	conn_await(conn, amrdma_conn_reached(conn, stage) || amrdma_node_stopped(conn->node),
		   time_left(deadline));
	err = amrdma_conn_reached(conn, stage);
	if (err)
		return min(err, 0);
	if (stage == AMRDMA_CONN_ADDRESSED)
		return call_blame(conn, -ETIMEDOUT, stage);
	return conn_blame(conn, AMRDMA_CAUSE(SILENT), -EHOSTUNREACH);
}

/* Returns -ETIMEDOUT if the neighbour has not answered yet. */
static int conn_establish(struct amrdma_conn *conn, const struct amrdma_dial *dial, u32 mtu)
{
	unsigned long timeout_ms = jiffies_to_msecs(time_left(dial->deadline) + 1);
	struct sockaddr_storage source, target;
	int err;

	if (!amrdma_policy_allows_addr(&dial->path.other))
		return conn_blame(conn, AMRDMA_CAUSE(POLICY), -ENETUNREACH);
	amrdma_addr_to_socket(&dial->path.own, 0, &source);
	amrdma_addr_to_socket(&dial->path.other, amrdma_cm_port, &target);
	amrdma_policy_apply(conn->id);
	err = rdma_resolve_addr(conn->id,
				amrdma_addr_is_any(&dial->path.own) ? NULL :
				(struct sockaddr *)&source,
				(struct sockaddr *)&target, min(timeout_ms, RESOLVE_MS));
	err = stage_await(conn, err, AMRDMA_CONN_ADDRESSED, dial->deadline);
	if (err)
		return err;
	if (!amrdma_policy_allows_device(conn->id->device))
		return conn_blame(conn, AMRDMA_CAUSE(POLICY), -ENETUNREACH);
	amrdma_policy_set_ack_timeout(conn->id);
	err = rdma_resolve_route(conn->id, timeout_ms);
	err = stage_await(conn, err, AMRDMA_CONN_ROUTED, dial->deadline);
	if (err)
		return err;
	err = amrdma_conn_connect(conn, mtu);
	return stage_await(conn, err, AMRDMA_CONN_ESTABLISHED, dial->deadline);
}

/* Keeps what a connection that has failed can tell, before it is freed. */
void amrdma_handshake_note(struct amrdma_dial *dial, struct amrdma_conn *conn)
{
	dial->ifindex = READ_ONCE(conn->id->route.addr.dev_addr.bound_dev_if);
	dial->failure.cause = amrdma_cause_get(&conn->qp.cause);
	/* Until then, rdma_cm may be choosing the device. This pairs with cm_event(). */
	if (smp_load_acquire(&conn->stage) >= AMRDMA_CONN_ADDRESSED)
		amrdma_conn_device(conn->id, dial->failure.device);
}

/* After -EBUSY or -ECONNRESET, another try may well work. */
struct amrdma_conn *amrdma_handshake_dial(struct amrdma_dial *dial)
{
	struct amrdma_conn *conn;
	u32 mtu = 0, asked;
	int err;

	/* An acceptor with a smaller MTU rejects the first try, and names its own for a second. */
	do {
		dial->failure = (struct amrdma_failure) {
			.type = AMRDMA_FAILED_DIAL,
			.addr = dial->path.other,
		};
		conn = amrdma_conn_alloc(dial->node, NULL, dial->notify);
		if (IS_ERR(conn)) {
			dial->failure.cause = AMRDMA_CAUSE(RESOURCE, .error = -PTR_ERR(conn));
			return conn;
		}
		asked = mtu;
		err = conn_establish(conn, dial, mtu);
		if (!err)
			return conn;
		if (err == -EMSGSIZE)
			mtu = le32_to_cpu(conn->reply.detail);
		amrdma_handshake_note(dial, conn);
		amrdma_conn_abandon(conn);
	} while (err == -ETIMEDOUT ? time_left(dial->deadline) : mtu && !asked);
	if (err == -ETIMEDOUT)
		return ERR_PTR(-EHOSTUNREACH);
	return ERR_PTR(err == -EMSGSIZE ? -EPROTO : err);
}

/*
 * @greeting has @size bytes, with its addresses. The nonces tie a proof to this connection, and
 * the path keeps it from being relayed.
 */
static int greeting_prove(struct amrdma_conn *conn, const struct amrdma_wire_greeting *greeting,
			  u32 size, bool by_dialler, u8 *proof)
{
	struct amrdma_addr dialler, acceptor;
	u32 list = size - sizeof(*greeting);
	struct proof_text {
		u8 by_acceptor;
		struct amrdma_wire_hello request, accept;
		u8 dialler[sizeof(dialler.ip)], acceptor[sizeof(acceptor.ip)];
		u8 greeting[offsetof(struct amrdma_wire_greeting, proof)];
		u8 addresses[];
	} __packed;
	struct proof_text *text = kmalloc(sizeof(*text) + list, GFP_KERNEL);
	int err;

	if (!text)
		return -ENOMEM;
	text->by_acceptor = !by_dialler;
	text->request = conn->request;
	text->accept = conn->reply;
	amrdma_conn_addr(conn->id, conn->dialled, &dialler);
	amrdma_conn_addr(conn->id, !conn->dialled, &acceptor);
	memcpy(text->dialler, dialler.ip, sizeof(text->dialler));
	memcpy(text->acceptor, acceptor.ip, sizeof(text->acceptor));
	memcpy(text->greeting, greeting, sizeof(text->greeting));
	memcpy(text->addresses, greeting + 1, list);
	err = amrdma_secret_prove(text, sizeof(*text) + list, proof);
	kfree_sensitive(text);
	return err;
}

/* Returns their size. */
static u32 addresses_write(struct amrdma_conn *conn, struct amrdma_wire_address *to)
{
	struct amrdma_interfaces *own;
	u32 i;

	if (!amrdma_conn_has(conn, AMRDMA_FEATURE_PATHS))
		return 0;
	own = kmalloc(sizeof(*own), GFP_KERNEL);
	if (!own)
		return 0;
	amrdma_interfaces_list(conn->node, own, false);
	for (i = 0; i < own->count; i++) {
		memcpy(to[i].ip, own->at[i].addr.ip, sizeof(to->ip));
		to[i].interface = cpu_to_le32(own->at[i].id);
	}
	kfree(own);
	return i * sizeof(*to);
}

/* A lane that resumes may have a whole window of frames to send again. */
static bool greeting_needs_whole_window(struct amrdma_conn *conn,
					const struct amrdma_wire_greeting *greeting)
{
	if (greeting->status || greeting->purpose == AMRDMA_PURPOSE_INQUIRE)
		return false;
	return greeting->purpose == AMRDMA_PURPOSE_RESUME ||
	       !amrdma_conn_has(conn, AMRDMA_FEATURE_WINDOW);
}

/* Fills in what is not about the lane, but tells a stranger nothing. */
int amrdma_handshake_send(struct amrdma_conn *conn, const struct amrdma_wire_greeting *greeting)
{
	struct amrdma_wire_greeting *whole;
	u32 size = sizeof(*whole);
	int err;

	if (greeting_needs_whole_window(conn, greeting)) {
		err = amrdma_qp_fill_receives(&conn->qp, AMRDMA_WINDOW);
		if (err)
			return err;
	}
	whole = kzalloc(size + sizeof(conn->others.at), GFP_KERNEL);
	if (!whole)
		return -ENOMEM;
	*whole = *greeting;
	if (greeting->status != AMRDMA_HANDSHAKE_SECRET) {
		whole->window = cpu_to_le16(conn->qp.recv_count);
		whole->interface = cpu_to_le32(amrdma_conn_interface(conn));
		whole->node = cpu_to_le64(conn->node->id);
		size += addresses_write(conn, (void *)(whole + 1));
		err = greeting_prove(conn, whole, size, conn->dialled, whole->proof);
		if (err) {
			kfree(whole);
			return err;
		}
	}
	return amrdma_qp_greet(&conn->qp, whole, size);
}

/* Returns as amrdma_qp_poll() does, having asked for a notification. */
static int greeting_poll(struct amrdma_conn *conn, const void **data)
{
	int ret;

	do {
		ret = amrdma_qp_poll(&conn->qp, data);
	} while (ret == -EAGAIN && !amrdma_qp_arm(&conn->qp));
	return ret;
}

static bool conn_ended(struct amrdma_conn *conn)
{
	return amrdma_conn_reached(conn, AMRDMA_CONN_NEW) < 0 || READ_ONCE(conn->evicted) ||
	       amrdma_node_stopped(conn->node);
}

/*
 * Returns the size of the other side's greeting, or a negative number if none comes.
 *
 * siw_accept() sends its reply before it hands the socket to the QP. A greeting that arrives
 * in between stays unread in the socket until more arrives, and no verb lets the acceptor
 * read it. So a dialler on siw sends empty WRITEs while it waits. It cannot know when the
 * accept has finished, so one is not enough. The pause between them doubles.
 */
static int greeting_await(struct amrdma_conn *conn, const void **data)
{
	unsigned long deadline = jiffies + amrdma_timeout() / 2;
	bool writes = conn->dialled && conn->id->device->ops.driver_id == RDMA_DRIVER_SIW;
	long pause = min(msecs_to_jiffies(EMPTY_WRITE_MS), amrdma_timeout() / 8);
	int ret;

	for (;; pause *= 2) {
		long wait = time_left(deadline);

		if (writes)
			wait = min(wait, pause);
		conn_await(conn, (ret = greeting_poll(conn, data)) != -EAGAIN || conn_ended(conn),
			   wait);
		if (ret != -EAGAIN || !writes || conn_ended(conn) || !time_left(deadline))
			return ret;
		ret = amrdma_qp_write_empty(&conn->qp);
		if (ret)
			return ret;
	}
}

/* Fills in conn->others too. Returns -EKEYREVOKED if either side found the other's proof wrong. */
int amrdma_handshake_receive(struct amrdma_conn *conn, struct amrdma_wire_greeting *greeting)
{
	const struct amrdma_cause secret = AMRDMA_CAUSE(REFUSED, .code = AMRDMA_HANDSHAKE_SECRET);
	u8 proof[AMRDMA_PROOF_SIZE];
	const void *data;
	int ret = greeting_await(conn, &data);
	size_t list;

	if (ret < 0)
		return conn_blame(conn, ret == -EAGAIN ? AMRDMA_CAUSE(SILENT) : AMRDMA_CAUSE(NONE),
				  -ECONNRESET);
	list = amrdma_conn_has(conn, AMRDMA_FEATURE_PATHS) ? amrdma_parse_addresses(ret) : 0;
	if (!amrdma_parse_greeting(greeting, data, ret - list))
		return conn_blame(conn, AMRDMA_CAUSE(PROTOCOL), -EPROTO);
	if (greeting->status == AMRDMA_HANDSHAKE_SECRET)
		return conn_blame(conn, secret, -EKEYREVOKED);
	ret = greeting_prove(conn, data, ret, !conn->dialled, proof);
	if (ret)
		return ret;
	if (crypto_memneq(proof, greeting->proof, sizeof(proof)))
		return conn_blame(conn, secret, -EKEYREVOKED);
	memcpy(conn->others.at, data + sizeof(*greeting), list);
	conn->others.count = list / sizeof(conn->others.at[0]);
	return amrdma_qp_repost(&conn->qp) ? -ECONNRESET : 0;
}

/* The dialler's exchange. If the error stands for the reply's status, @reply is valid. */
int amrdma_handshake_exchange(struct amrdma_conn *conn, struct amrdma_wire_greeting *request,
			      struct amrdma_wire_greeting *reply)
{
	int err = amrdma_handshake_send(conn, request);

	if (!err)
		err = amrdma_handshake_receive(conn, reply);
	if (err == -ENOMEM)
		return conn_blame(conn, AMRDMA_CAUSE(RESOURCE, .error = ENOMEM), err);
	if (err)
		return err == -EIO ? -ECONNRESET : err;
	if (reply->purpose != request->purpose || reply->connection != request->connection ||
	    memcmp(reply->link, request->link, sizeof(reply->link)) ||
	    reply->lane != request->lane || reply->status == AMRDMA_HANDSHAKE_MTU)
		return conn_blame(conn, AMRDMA_CAUSE(PROTOCOL), -EPROTO);
	if (reply->status)
		amrdma_cause_set(&conn->qp.cause, AMRDMA_CAUSE(REFUSED, .code = reply->status));
	return amrdma_handshake_error(reply->status);
}

/*
 * For a reply after which the connection ends. Disconnecting at once could discard it on its
 * way, so this waits for the dialler to disconnect, which by then has read the reply.
 */
void amrdma_handshake_send_last(struct amrdma_conn *conn, struct amrdma_wire_greeting *greeting)
{
	const void *data;

	if (amrdma_handshake_send(conn, greeting))
		return;
	conn_await(conn, conn_ended(conn) || greeting_poll(conn, &data) != -EAGAIN,
		   amrdma_timeout() / 2);
}
