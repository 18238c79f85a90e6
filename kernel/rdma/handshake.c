// SPDX-License-Identifier: GPL-2.0
/* A connection before any link owns it: dialling, greetings and their proofs. All of it sleeps. */
#include <crypto/algapi.h>

#include "rdma/handshake.h"
#include "base/params.h"
#include "lane/table.h"
#include "base/parse.h"
#include "rdma/policy.h"
#include "base/secret.h"

static long time_left(unsigned long deadline)
{
	return max((long)(deadline - jiffies), 0L);
}

/* @err is the result of the call that should lead to @stage. */
static int await(struct amrdma_conn *conn, int err, enum amrdma_conn_stage stage,
		 unsigned long deadline)
{
	if (err == -ECONNREFUSED)
		return -EHOSTDOWN;
	if (err)
		return err == -ENOMEM || err == -ENODEV ? err : -EHOSTUNREACH;
	wait_event_idle_timeout(amrdma_node_wait,
				amrdma_conn_reached(conn, stage) || amrdma_node_stopping(),
				time_left(deadline));
	err = amrdma_conn_reached(conn, stage);
	return err > 0 ? 0 : err ?: -EHOSTUNREACH;
}

static int connect(struct amrdma_conn *conn, const struct amrdma_addr *from,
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
				(struct sockaddr *)&target, timeout_ms);
	err = await(conn, err, AMRDMA_CONN_ADDRESSED, deadline);
	if (err)
		return err;
	if (!amrdma_policy_allows_device(conn->id->device))
		return -ENETUNREACH;
	err = await(conn, rdma_resolve_route(conn->id, timeout_ms), AMRDMA_CONN_ROUTED, deadline);
	if (err)
		return err;
	return await(conn, amrdma_conn_connect(conn, mtu), AMRDMA_CONN_ESTABLISHED, deadline);
}

/* @from may be NULL. After -EBUSY or -ECONNRESET, another try may well work. */
struct amrdma_conn *amrdma_handshake_dial(const struct amrdma_addr *from,
					  const struct amrdma_addr *to, unsigned long deadline)
{
	struct amrdma_conn *conn;
	u32 mtu = 0, asked;
	int err;

	if (!amrdma_policy_allows_addr(to))
		return ERR_PTR(-ENETUNREACH);
	do {
		conn = amrdma_conn_alloc(NULL, amrdma_link_notify);
		if (IS_ERR(conn))
			return conn;
		asked = mtu;
		err = connect(conn, from, to, mtu, deadline);
		if (!err)
			return conn;
		if (err == -EMSGSIZE)
			mtu = le32_to_cpu(conn->reply.mtu);
		amrdma_conn_abandon(conn);
	} while (mtu && !asked);
	return ERR_PTR(err == -EMSGSIZE ? -EPROTO : err);
}

/* The nonces tie a proof to this connection, and the addresses keep it from being relayed. */
static int prove(struct amrdma_conn *conn, const struct amrdma_wire_greeting *greeting,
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

/* Fills in what is not about the link, but tells a stranger nothing. */
int amrdma_handshake_greet(struct amrdma_conn *conn, struct amrdma_wire_greeting *greeting)
{
	int err = 0;

	if (greeting->status != AMRDMA_HANDSHAKE_SECRET) {
		greeting->window = cpu_to_le16(AMRDMA_WINDOW);
		greeting->device = cpu_to_le32(conn->id->device->index);
		greeting->node = cpu_to_le64(amrdma_node_id);
		err = prove(conn, greeting, conn->dialled, greeting->proof);
	}
	return err ?: amrdma_qp_greet(&conn->qp, greeting);
}

/* Returns as amrdma_qp_poll() does, having asked for a notification. */
static int poll(struct amrdma_conn *conn, const void **data)
{
	int ret;

	do {
		ret = amrdma_qp_poll(&conn->qp, data);
	} while (ret == -EAGAIN && !amrdma_qp_arm(&conn->qp));
	return ret;
}

static bool ended(struct amrdma_conn *conn)
{
	return amrdma_conn_reached(conn, AMRDMA_CONN_NEW) < 0 || READ_ONCE(conn->evicted) ||
	       amrdma_node_stopping();
}

/* Returns -EKEYREVOKED if either side found the other's proof wrong. */
int amrdma_handshake_hear(struct amrdma_conn *conn, struct amrdma_wire_greeting *greeting)
{
	u8 proof[AMRDMA_PROOF_SIZE];
	const void *data;
	int ret;

	wait_event_idle_timeout(amrdma_node_wait,
				(ret = poll(conn, &data)) != -EAGAIN || ended(conn),
				amrdma_timeout() / 2);
	if (ret < 0)
		return -ECONNRESET;
	if (!amrdma_parse_greeting(greeting, data, ret))
		return -EPROTO;
	if (greeting->status == AMRDMA_HANDSHAKE_SECRET)
		return -EKEYREVOKED;
	ret = prove(conn, greeting, !conn->dialled, proof);
	if (ret)
		return ret;
	if (crypto_memneq(proof, greeting->proof, sizeof(proof)))
		return -EKEYREVOKED;
	return amrdma_qp_repost(&conn->qp) ? -ECONNRESET : 0;
}

/* The dialler's exchange. If the error is that of an answer, @answer is valid. */
int amrdma_handshake_ask(struct amrdma_conn *conn, struct amrdma_wire_greeting *question,
			 struct amrdma_wire_greeting *answer)
{
	int err = amrdma_handshake_greet(conn, question) ?: amrdma_handshake_hear(conn, answer);

	if (err)
		return err == -EIO ? -ECONNRESET : err;
	if (answer->purpose != question->purpose || answer->connection != question->connection ||
	    memcmp(answer->link, question->link, sizeof(answer->link)) ||
	    answer->lane != question->lane || answer->status == AMRDMA_HANDSHAKE_MTU)
		return -EPROTO;
	return amrdma_handshake_error(answer->status);
}

/* Leaves the disconnect to the dialler, which by then has read the greeting. */
void amrdma_handshake_last_word(struct amrdma_conn *conn, struct amrdma_wire_greeting *greeting)
{
	const void *data;

	if (amrdma_handshake_greet(conn, greeting))
		return;
	wait_event_idle_timeout(amrdma_node_wait, ended(conn) || poll(conn, &data) != -EAGAIN,
				amrdma_timeout() / 2);
}
