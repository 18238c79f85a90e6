// SPDX-License-Identifier: GPL-2.0
/* Accepting links from other nodes. */
#include <linux/ipv6.h>
#include <rdma/ib_cm.h>

#include "listen.h"
#include "main.h"
#include "node.h"

#define BACKLOG	1024

static struct rdma_cm_id *listener4, *listener6;

static void reject(struct rdma_cm_id *id, struct amrdma_wire_hello *hello,
		   enum amrdma_hello_status status)
{
	amrdma_node_hello(hello, id->device, status);
	rdma_reject(id, hello, sizeof(*hello), IB_CM_REJ_CONSUMER_DEFINED);
}

/* Returns a reference to the link that makes this one needless, if there is one. */
static struct amrdma_link *find_rival(struct amrdma_link *link)
{
	/* A node that dials itself opens flows from the dialling end only. */
	if (link->pair.node == amrdma_node_id)
		return NULL;
	if (amrdma_node_id < link->pair.node)
		return amrdma_node_elect(link);
	link->list_when_heard = true;
	return amrdma_node_find(&link->pair);
}

static enum amrdma_hello_status accept(struct amrdma_link *link, struct amrdma_wire_hello *hello,
				       const struct rdma_conn_param *request)
{
	struct amrdma_link *rival;

	amrdma_node_meet(link, hello);
	rival = find_rival(link);
	if (rival) {
		/* An identity is only a claim: the old link stays unless it proves dead. */
		amrdma_link_probe(rival);
		amrdma_link_put(rival);
		return AMRDMA_HELLO_DUPLICATE;
	}
	amrdma_node_hello(hello, link->conn->id->device, AMRDMA_HELLO_OK);
	if (amrdma_conn_accept(link->conn, hello, request))
		return AMRDMA_HELLO_BUSY;
	amrdma_link_start(link, false);
	return AMRDMA_HELLO_OK;
}

/* An error has rdma_cm destroy @id. Once a link owns it, the link's teardown does. */
static int listener_event(struct rdma_cm_id *id, struct rdma_cm_event *event)
{
	struct amrdma_wire_hello hello = {};
	enum amrdma_hello_status status;
	struct amrdma_link *link;
	int err;

	if (event->event != RDMA_CM_EVENT_CONNECT_REQUEST)
		return 0;
	err = amrdma_hello_read(&hello, event->param.conn.private_data,
				event->param.conn.private_data_len);
	if (err) {
		reject(id, &hello, AMRDMA_HELLO_VERSION);
		return err;
	}
	link = amrdma_link_alloc(id);
	if (IS_ERR(link)) {
		reject(id, &hello, AMRDMA_HELLO_BUSY);
		return PTR_ERR(link);
	}

	kref_get(&link->ref);
	status = accept(link, &hello, &event->param.conn);
	if (status != AMRDMA_HELLO_OK) {
		reject(id, &hello, status);
		amrdma_link_kill(link);
	}
	amrdma_link_put(link);
	return 0;
}

/* A wildcard listener also covers the devices and addresses that appear later. */
static int listen(struct rdma_cm_id **listener, const struct amrdma_addr *any)
{
	struct sockaddr_storage socket;
	struct rdma_cm_id *id;
	int err;

	id = rdma_create_id(&init_net, listener_event, NULL, RDMA_PS_TCP, IB_QPT_RC);
	if (IS_ERR(id))
		return PTR_ERR(id);
	amrdma_addr_to_socket(any, amrdma_cm_port, &socket);
	err = rdma_set_afonly(id, 1);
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

/* On failure too, call amrdma_listen_exit(). */
int amrdma_listen_init(void)
{
	static const struct amrdma_addr any4 = { .ip = { [10] = 0xff, 0xff } };
	static const struct amrdma_addr any6;
	int err;

	err = listen(&listener4, &any4);
	if (err || !ipv6_mod_enabled())
		return err;
	return listen(&listener6, &any6);
}

/* Waits for listener_event() to finish. */
void amrdma_listen_exit(void)
{
	if (listener4)
		rdma_destroy_id(listener4);
	if (listener6)
		rdma_destroy_id(listener6);
}
