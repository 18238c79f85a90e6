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

#include "base/addr.h"
#include "base/node.h"
#include "base/params.h"
#include "base/parse.h"
#include "base/secret.h"
#include "rdma/handshake.h"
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
	DECLARE_WAITQUEUE(stop, current);				\
									\
	add_wait_queue(&amrdma_stop_wait, &stop);			\
	wait_event_idle_timeout((conn)->wait, condition, timeout);	\
	remove_wait_queue(&amrdma_stop_wait, &stop);			\
} while (0)

static long time_left(unsigned long deadline)
{
	return max((long)(deadline - jiffies), 0L);
}

/* @err is the result of the call that should lead to @stage. */
static int stage_await(struct amrdma_conn *conn, int err, enum amrdma_conn_stage stage,
		       unsigned long deadline)
{
	if (err == -ECONNREFUSED)
		return -EHOSTDOWN;
	if (err == -ENOMEM || err == -ENODEV)
		return err;
	if (err)
		return -EHOSTUNREACH;
	conn_await(conn, amrdma_conn_reached(conn, stage) || amrdma_node_stopping(),
		   time_left(deadline));
	err = amrdma_conn_reached(conn, stage);
	if (err < 0)
		return err;
	return err ? 0 : -EHOSTUNREACH;
}

/* Returns -ETIMEDOUT if the neighbour has not answered yet. */
static int conn_establish(struct amrdma_conn *conn, const struct amrdma_addr *from,
			  const struct amrdma_addr *to, u32 mtu, unsigned long deadline)
{
	unsigned long timeout_ms = jiffies_to_msecs(time_left(deadline) + 1);
	struct sockaddr_storage source, target;
	int err;

	if (from)
		amrdma_addr_to_socket(from, 0, &source);
	amrdma_addr_to_socket(to, amrdma_cm_port, &target);
	amrdma_policy_apply(conn->id);
	err = rdma_resolve_addr(conn->id, from ? (struct sockaddr *)&source : NULL,
				(struct sockaddr *)&target, min(timeout_ms, RESOLVE_MS));
	err = stage_await(conn, err, AMRDMA_CONN_ADDRESSED, deadline);
	if (err)
		return err;
	if (!amrdma_policy_allows_device(conn->id->device))
		return -ENETUNREACH;
	err = rdma_resolve_route(conn->id, timeout_ms);
	err = stage_await(conn, err, AMRDMA_CONN_ROUTED, deadline);
	if (err)
		return err;
	err = amrdma_conn_connect(conn, mtu);
	return stage_await(conn, err, AMRDMA_CONN_ESTABLISHED, deadline);
}

/* @from may be NULL. After -EBUSY or -ECONNRESET, another try may well work. */
struct amrdma_conn *amrdma_handshake_dial(const struct amrdma_addr *from,
					  const struct amrdma_addr *to, unsigned long deadline,
					  void (*notify)(struct amrdma_qp *qp))
{
	struct amrdma_conn *conn;
	u32 mtu = 0, asked;
	int err;

	if (!amrdma_policy_allows_addr(to))
		return ERR_PTR(-ENETUNREACH);
	/* An acceptor with a smaller MTU rejects the first try, and names its own for a second. */
	do {
		conn = amrdma_conn_alloc(NULL, notify);
		if (IS_ERR(conn))
			return conn;
		asked = mtu;
		err = conn_establish(conn, from, to, mtu, deadline);
		if (!err)
			return conn;
		if (err == -EMSGSIZE)
			mtu = le32_to_cpu(conn->reply.mtu);
		amrdma_conn_abandon(conn);
	} while (err == -ETIMEDOUT ? time_left(deadline) : mtu && !asked);
	if (err == -ETIMEDOUT)
		return ERR_PTR(-EHOSTUNREACH);
	return ERR_PTR(err == -EMSGSIZE ? -EPROTO : err);
}

/* The nonces tie a proof to this connection, and the addresses keep it from being relayed. */
static int greeting_prove(struct amrdma_conn *conn, const struct amrdma_wire_greeting *greeting,
			  bool by_dialler, u8 *proof)
{
	struct amrdma_addr dialler, acceptor;
	struct {
		u8 by_acceptor;
		struct amrdma_wire_hello request, accept;
		u8 dialler[sizeof(dialler.ip)], acceptor[sizeof(acceptor.ip)];
		u8 greeting[offsetof(struct amrdma_wire_greeting, proof)];
	} __packed text = { !by_dialler, conn->request, conn->reply };

	amrdma_conn_addr(conn->id, conn->dialled, &dialler);
	amrdma_conn_addr(conn->id, !conn->dialled, &acceptor);
	memcpy(text.dialler, dialler.ip, sizeof(text.dialler));
	memcpy(text.acceptor, acceptor.ip, sizeof(text.acceptor));
	memcpy(text.greeting, greeting, sizeof(text.greeting));
	return amrdma_secret_prove(&text, sizeof(text), proof);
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
int amrdma_handshake_send(struct amrdma_conn *conn, struct amrdma_wire_greeting *greeting)
{
	int err;

	if (greeting_needs_whole_window(conn, greeting)) {
		err = amrdma_qp_fill_receives(&conn->qp, AMRDMA_WINDOW);
		if (err)
			return err;
	}
	if (greeting->status != AMRDMA_HANDSHAKE_SECRET) {
		greeting->window = cpu_to_le16(conn->qp.recv_count);
		greeting->device = cpu_to_le32(conn->id->device->index);
		greeting->node = cpu_to_le64(amrdma_node_id);
		err = greeting_prove(conn, greeting, conn->dialled, greeting->proof);
		if (err)
			return err;
	}
	return amrdma_qp_greet(&conn->qp, greeting);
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
	       amrdma_node_stopping();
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

/* Returns -EKEYREVOKED if either side found the other's proof wrong. */
int amrdma_handshake_receive(struct amrdma_conn *conn, struct amrdma_wire_greeting *greeting)
{
	u8 proof[AMRDMA_PROOF_SIZE];
	const void *data;
	int ret = greeting_await(conn, &data);

	if (ret < 0)
		return -ECONNRESET;
	if (!amrdma_parse_greeting(greeting, data, ret))
		return -EPROTO;
	if (greeting->status == AMRDMA_HANDSHAKE_SECRET)
		return -EKEYREVOKED;
	ret = greeting_prove(conn, greeting, !conn->dialled, proof);
	if (ret)
		return ret;
	if (crypto_memneq(proof, greeting->proof, sizeof(proof)))
		return -EKEYREVOKED;
	return amrdma_qp_repost(&conn->qp) ? -ECONNRESET : 0;
}

/* The dialler's exchange. If the error stands for the reply's status, @reply is valid. */
int amrdma_handshake_exchange(struct amrdma_conn *conn, struct amrdma_wire_greeting *request,
			      struct amrdma_wire_greeting *reply)
{
	int err = amrdma_handshake_send(conn, request);

	if (!err)
		err = amrdma_handshake_receive(conn, reply);
	if (err)
		return err == -EIO ? -ECONNRESET : err;
	if (reply->purpose != request->purpose || reply->connection != request->connection ||
	    memcmp(reply->link, request->link, sizeof(reply->link)) ||
	    reply->lane != request->lane || reply->status == AMRDMA_HANDSHAKE_MTU)
		return -EPROTO;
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
