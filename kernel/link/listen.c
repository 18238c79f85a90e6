// SPDX-License-Identifier: GPL-2.0
/*
 * Listening for other nodes, and the connections that have yet to prove themselves.
 *
 * Anyone on the fabric can connect, and each connection costs a QP and its buffers. So their
 * number is bounded, in all and for each address. rdma_cm's handler touches no lane: a worker
 * waits for the greeting, and only a proven one goes further.
 */
#include <linux/ipv6.h>
#include <linux/slab.h>

#include "base/compat.h"
#include "base/params.h"
#include "base/parse.h"
#include "lane/lane.h"
#include "link/link.h"
#include "rdma/handshake.h"
#include "rdma/policy.h"

#define BACKLOG			1024
#define HALF_OPEN_PER_ADDRESS	16

/* An accepted connection that no lane has taken yet. */
struct half_open {
	struct list_head node;
	struct amrdma_node *acceptor;
	struct amrdma_addr addr;
	struct amrdma_conn *conn;
	bool evictable;		/* under half_open_lock; the connection then exists */
	bool evicted;		/* under that lock too */
	bool accepted;
	struct work_struct work;
};

static struct workqueue_struct *accept_wq;
static DEFINE_SPINLOCK(half_open_lock);
static LIST_HEAD(half_open);

static void half_open_free(struct half_open *entry)
{
	spin_lock(&half_open_lock);
	list_del(&entry->node);
	spin_unlock(&half_open_lock);
	kfree(entry);
}

static void half_open_set_evictable(struct half_open *entry, bool evictable)
{
	spin_lock(&half_open_lock);
	entry->evictable = evictable;
	spin_unlock(&half_open_lock);
}

static void accept_work(struct work_struct *work)
{
	struct half_open *entry = container_of(work, struct half_open, work);
	struct amrdma_wire_greeting request, refusal = { .status = AMRDMA_HANDSHAKE_SECRET };
	int err = -ECONNRESET;

	if (entry->accepted)
		err = amrdma_handshake_receive(entry->conn, &request);
	if (err == -EKEYREVOKED)
		amrdma_handshake_send_last(entry->conn, &refusal);
	/* From here on the connection may be freed, so no eviction may touch it. */
	half_open_set_evictable(entry, false);
	/* Diallers give up all the time, and their own nodes record that. */
	if (err == -EKEYREVOKED || err == -EPROTO || !entry->accepted)
		amrdma_link_record_refusal(entry->acceptor, entry->conn->id,
					   amrdma_cause_get(&entry->conn->qp.cause));
	if (err)
		amrdma_conn_free(entry->conn);
	else
		amrdma_link_accept(entry->conn, &request);
	half_open_free(entry);
}

/*
 * Keeps those from the address of @new, or with NULL all, within @limit. The oldest stranger
 * makes way, or anyone who stayed silent could keep real nodes out. Those that are on their way
 * out may make up as many again.
 */
static bool half_open_make_room(const struct half_open *new, unsigned int limit)
{
	struct half_open *entry, *oldest = NULL;
	unsigned int count = 0, leaving = 0;

	lockdep_assert_held(&half_open_lock);
	list_for_each_entry(entry, &half_open, node) {
		if (new && (entry->acceptor != new->acceptor ||
			    !amrdma_addr_same_ip(&entry->addr, &new->addr)))
			continue;
		count++;
		leaving += entry->evicted;
		if (entry->evictable)
			oldest = entry;
	}
	if (count / 2 >= limit)
		return false;
	if (count - leaving < limit)
		return true;
	if (!oldest)
		return false;
	oldest->evicted = true;
	oldest->evictable = false;
	WRITE_ONCE(oldest->conn->evicted, true);
	wake_up_all(&oldest->conn->wait);
	return true;
}

static struct half_open *half_open_alloc(struct amrdma_node *node, const struct amrdma_addr *addr)
{
	struct half_open *entry = kzalloc(sizeof(*entry), GFP_KERNEL);
	bool room;

	if (!entry)
		return NULL;
	entry->acceptor = node;
	entry->addr = *addr;
	INIT_WORK(&entry->work, accept_work);
	spin_lock(&half_open_lock);
	room = half_open_make_room(entry, HALF_OPEN_PER_ADDRESS) &&
	       half_open_make_room(NULL, READ_ONCE(amrdma_max_half_open));
	if (room)
		list_add(&entry->node, &half_open);
	spin_unlock(&half_open_lock);
	if (room)
		return entry;
	kfree(entry);
	return NULL;
}

/* Unless it refuses, the work now owns @id. */
static enum amrdma_handshake_status request_take(struct amrdma_node *node, struct rdma_cm_id *id,
						 const struct rdma_conn_param *request)
{
	struct amrdma_wire_hello hello;
	struct half_open *entry;
	struct amrdma_addr addr;
	int err;

	amrdma_conn_addr(id, false, &addr);
	if (amrdma_parse_hello(&hello, request->private_data, request->private_data_len))
		return AMRDMA_HANDSHAKE_VERSION;
	if (!amrdma_policy_allows_device(id->device) || !amrdma_policy_allows_addr(&addr) ||
	    !amrdma_conn_addrs_true(node, id))
		return AMRDMA_HANDSHAKE_POLICY;
	if (!amrdma_conn_mtu_fits(id))
		return AMRDMA_HANDSHAKE_MTU;
	entry = half_open_alloc(node, &addr);
	if (!entry)
		return AMRDMA_HANDSHAKE_BUSY;
	entry->conn = amrdma_conn_alloc(node, id, amrdma_lane_notify);
	if (IS_ERR(entry->conn)) {
		half_open_free(entry);
		return AMRDMA_HANDSHAKE_BUSY;
	}

	err = amrdma_conn_accept(entry->conn, request, &hello);
	entry->accepted = !err;
	/* The ID has this connection's handler by now, so only the worker can destroy it. */
	if (err)
		amrdma_conn_reject(id, AMRDMA_HANDSHAKE_BUSY, err);
	half_open_set_evictable(entry, true);
	queue_work(accept_wq, &entry->work);
	return AMRDMA_HANDSHAKE_OK;
}

/* An error has rdma_cm destroy @id. */
static int listener_event(struct rdma_cm_id *id, struct rdma_cm_event *event)
{
	struct amrdma_node *node = id->context;
	enum amrdma_handshake_status status;

	if (event->event != RDMA_CM_EVENT_CONNECT_REQUEST)
		return 0;
	status = request_take(node, id, &event->param.conn);
	if (status)
		amrdma_conn_reject(id, status, 0);
	/* The dialler tries again with a smaller MTU, so that is no failure. */
	if (status && status != AMRDMA_HANDSHAKE_MTU)
		amrdma_link_record_refusal(node, id, AMRDMA_CAUSE(REFUSED, .code = status));
	return amrdma_handshake_error(status);
}

/* A wildcard listener also covers the devices and addresses that appear later. */
static int listener_start(struct amrdma_node *node, struct rdma_cm_id **listener,
			  const struct amrdma_addr *any)
{
	struct sockaddr_storage socket;
	struct rdma_cm_id *id;
	int err;

	id = rdma_create_id(node->net, listener_event, node, RDMA_PS_TCP, IB_QPT_RC);
	if (IS_ERR(id))
		return PTR_ERR(id);
	amrdma_addr_to_socket(any, amrdma_cm_port, &socket);
	amrdma_policy_apply(id);
	err = rdma_set_afonly(id, 1);
	/*
	 * An iWARP device has one space of ports for all namespaces, and the first has this port.
	 */
	if (!err && !net_eq(node->net, &init_net))
		err = rdma_restrict_node_type(id, RDMA_NODE_IB_CA);
	if (!err)
		err = rdma_bind_addr(id, (struct sockaddr *)&socket);
	if (!err)
		err = rdma_listen(id, BACKLOG);
	if (err)
		rdma_destroy_id(id);
	else
		*listener = id;
	return err;
}

/* Starts the listeners that the node lacks. */
int amrdma_listen_start(struct amrdma_node *node)
{
	static const struct amrdma_addr any[] = { { .ip = { [10] = 0xff, 0xff } }, {} };
	struct amrdma_failure failure = { .type = AMRDMA_FAILED_LISTEN };
	int i, err = 0;

	for (i = 0; i < 1 + ipv6_mod_enabled() && !err; i++) {
		failure.addr = any[i];
		if (!node->listeners[i])
			err = listener_start(node, &node->listeners[i], &any[i]);
	}
	failure.cause = AMRDMA_CAUSE(RESOURCE, .error = -err);
	if (err)
		amrdma_failure_record(&node->failures, &failure);
	return err;
}

void amrdma_listen_stop(struct amrdma_node *node)
{
	int i;

	for (i = 0; i < ARRAY_SIZE(node->listeners); i++) {
		if (node->listeners[i])
			rdma_destroy_id(node->listeners[i]);
		node->listeners[i] = NULL;
	}
}

/* On failure too, call amrdma_listen_exit(). */
int amrdma_listen_init(void)
{
	accept_wq = alloc_workqueue("amrdma_accept", WQ_UNBOUND, 0);
	return accept_wq ? 0 : -ENOMEM;
}

/* Stop every node first, which cuts the handshakes short. */
void amrdma_listen_exit(void)
{
	if (accept_wq)
		destroy_workqueue(accept_wq);
}
