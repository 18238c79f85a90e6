// SPDX-License-Identifier: GPL-2.0
/* Opening a link to an address, or learning that one already leads there. */
#include <linux/random.h>

#include "link/dial.h"
#include "rdma/handshake.h"
#include "lane/heal.h"
#include "lane/table.h"

#define REDIAL_MS	250

/* Takes over @conn. Returns a reference, or -EALREADY if another link won the election. */
static struct amrdma_link *start(struct amrdma_conn *conn,
				 const struct amrdma_wire_greeting *answer)
{
	struct amrdma_link *link = amrdma_link_alloc(conn, answer), *rival = NULL;
	int err = -EALREADY;

	if (IS_ERR(link)) {
		amrdma_conn_free(conn);
		return link;
	}
	if (amrdma_node_id <= link->pair.node)
		rival = amrdma_node_elect(link);
	else
		amrdma_node_list(link);
	if (rival) {
		amrdma_link_put(rival);
		amrdma_conn_free(conn);
	} else {
		mutex_lock(&link->conn_lock);
		err = amrdma_link_connect(link, conn, answer);
		mutex_unlock(&link->conn_lock);
	}
	if (!err)
		return link;
	amrdma_link_kill(link);
	amrdma_link_put(link);
	return ERR_PTR(err);
}

/* With -EALREADY, @pair tells which link there is. */
static struct amrdma_link *attempt(const struct amrdma_addr *addr, unsigned long deadline,
				   struct amrdma_pair *pair)
{
	struct amrdma_wire_greeting question = { .purpose = AMRDMA_PURPOSE_NEW }, answer;
	struct amrdma_conn *conn = amrdma_handshake_dial(NULL, addr, deadline);
	int err;

	if (IS_ERR(conn))
		return ERR_CAST(conn);
	question.lane = cpu_to_le32(addr->port);
	get_random_bytes(question.link, sizeof(question.link));
	err = amrdma_handshake_ask(conn, &question, &answer);
	if (!err || err == -EALREADY)
		*pair = amrdma_node_pair(conn, &answer);
	if (!err)
		return start(conn, &answer);
	amrdma_conn_free(conn);
	return ERR_PTR(err);
}

static struct amrdma_link *find_usable(const struct amrdma_pair *pair)
{
	struct amrdma_link *link = amrdma_node_find(pair);

	if (!link || amrdma_link_usable(link))
		return link;
	amrdma_link_put(link);
	return NULL;
}

/* The port in @addr is the lane. Sleeps until about @deadline at most. Returns a reference. */
struct amrdma_link *amrdma_dial(const struct amrdma_addr *addr, unsigned long deadline)
{
	struct amrdma_pair pair;
	struct amrdma_link *link;
	bool busy = false;
	int err;

	while (time_before(jiffies, deadline) && !amrdma_node_stopping()) {
		link = attempt(addr, deadline, &pair);
		err = PTR_ERR_OR_ZERO(link);
		/* A try that the deadline cut short must not hide the answer before it. */
		if (err == -EHOSTUNREACH && time_after_eq(jiffies, deadline))
			break;
		if (err != -EALREADY && err != -EBUSY && err != -ECONNRESET)
			return link;
		/* Nor must a reset, which is how a full node evicts. */
		if (err != -ECONNRESET)
			busy = err == -EBUSY;

		/*
		 * After -EALREADY, that link is usable here, or is about to be, or
		 * it is stale, and the probe that our request set off will end it.
		 */
		link = NULL;
		wait_event_idle_timeout(amrdma_node_wait,
					err == -EALREADY && (link = find_usable(&pair)),
					msecs_to_jiffies(REDIAL_MS));
		if (link)
			return link;
	}
	return ERR_PTR(busy ? -EXFULL : -EHOSTUNREACH);
}
