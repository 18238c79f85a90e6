// SPDX-License-Identifier: GPL-2.0
/* Opening a link to an address, or learning that one already leads there. */
#include <linux/random.h>

#include "dial.h"
#include "main.h"
#include "node.h"

#define REDIAL_MS	250

static long time_left(unsigned long deadline)
{
	return max((long)(deadline - jiffies), 0L);
}

/* @err is the result of the call that should lead to @stage. */
static int await(struct amrdma_conn *conn, int err, enum amrdma_conn_stage stage,
		 unsigned long deadline)
{
	if (err)
		return err == -ENOMEM || err == -ENODEV ? err : -EHOSTUNREACH;
	wait_event_idle_timeout(amrdma_node_wait,
				amrdma_conn_reached(conn, stage) || amrdma_node_stopping(),
				time_left(deadline));
	err = amrdma_conn_reached(conn, stage);
	return err > 0 ? 0 : err ?: -EHOSTUNREACH;
}

/* Returns -EALREADY, with link->pair filled in, if the other node has a link. */
static int connect(struct amrdma_link *link, const struct amrdma_addr *addr,
		   unsigned long deadline)
{
	unsigned long timeout_ms = READ_ONCE(amrdma_timeout_ms);
	struct amrdma_conn *conn = link->conn;
	struct amrdma_wire_hello hello;
	struct sockaddr_storage socket;
	int err;

	amrdma_addr_to_socket(addr, amrdma_cm_port, &socket);
	err = rdma_resolve_addr(conn->id, NULL, (struct sockaddr *)&socket, timeout_ms);
	err = await(conn, err, AMRDMA_CONN_ADDRESSED, deadline);
	if (err)
		return err;
	err = await(conn, rdma_resolve_route(conn->id, timeout_ms), AMRDMA_CONN_ROUTED, deadline);
	if (err)
		return err;

	amrdma_node_hello(&hello, conn->id->device, AMRDMA_HELLO_OK);
	get_random_bytes(hello.link, sizeof(hello.link));
	err = await(conn, amrdma_conn_connect(conn, &hello), AMRDMA_CONN_ESTABLISHED, deadline);
	if (err && err != -EALREADY)
		return err;
	if (memcmp(conn->answer.link, hello.link, sizeof(hello.link)))
		return -EPROTO;
	amrdma_node_meet(link, &conn->answer);
	return err;
}

/* Starts a connected link, unless another won the election. Returns a reference. */
static struct amrdma_link *start(struct amrdma_link *link)
{
	struct amrdma_link *rival = NULL;

	if (amrdma_node_id <= link->pair.node)
		rival = amrdma_node_elect(link);
	else
		amrdma_node_list(link);
	if (rival) {
		amrdma_link_kill(link);
		return rival;
	}
	kref_get(&link->ref);
	amrdma_link_start(link, true);
	return link;
}

/* Sleeps for up to timeout_ms. Returns a reference. */
struct amrdma_link *amrdma_dial(const struct amrdma_addr *addr)
{
	unsigned long deadline = jiffies + msecs_to_jiffies(READ_ONCE(amrdma_timeout_ms));
	struct amrdma_link *link;
	struct amrdma_pair pair;
	int err;

	while (time_left(deadline) && !amrdma_node_stopping()) {
		link = amrdma_link_alloc(NULL);
		if (IS_ERR(link))
			return link;
		err = connect(link, addr, deadline);
		if (!err)
			return start(link);
		pair = link->pair;
		amrdma_link_kill(link);
		if (err != -EALREADY)
			return ERR_PTR(err);

		/*
		 * Either that link is listed here, or is about to be, or it is
		 * stale, and the probe that our request set off will end it.
		 */
		wait_event_idle_timeout(amrdma_node_wait, (link = amrdma_node_find(&pair)),
					msecs_to_jiffies(REDIAL_MS));
		if (link)
			return link;
	}
	return ERR_PTR(-EHOSTUNREACH);
}
