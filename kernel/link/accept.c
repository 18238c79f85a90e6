// SPDX-License-Identifier: GPL-2.0
/* Answering the greeting on an accepted connection. No link is touched before its proof. */
#include "link/accept.h"
#include "rdma/handshake.h"
#include "lane/heal.h"
#include "lane/keepalive.h"
#include "lane/table.h"

/* Returns a reference to the link that makes this one needless, if there is one. */
static struct amrdma_link *find_rival(struct amrdma_link *link)
{
	if (link->pair.node == amrdma_node_id)
		return NULL;
	return link->list_when_heard ? amrdma_node_find(&link->pair) : amrdma_node_elect(link);
}

/* Takes over @conn, and says yes on it. */
static int adopt(struct amrdma_link *link, struct amrdma_conn *conn,
		 const struct amrdma_wire_greeting *question)
{
	struct amrdma_wire_greeting answer = { .purpose = question->purpose };
	int err;

	amrdma_link_describe(link, &answer);
	err = amrdma_handshake_greet(conn, &answer);
	if (!err)
		return amrdma_link_connect(link, conn, question);
	amrdma_conn_free(conn);
	return err;
}

/* This and the next take over @conn unless they refuse. */
static enum amrdma_handshake_status open(struct amrdma_conn *conn,
			       const struct amrdma_wire_greeting *question)
{
	struct amrdma_link *link = amrdma_link_alloc(conn, question), *rival;

	if (IS_ERR(link))
		return PTR_ERR(link) == -EXFULL ? AMRDMA_HANDSHAKE_FULL : AMRDMA_HANDSHAKE_BUSY;
	rival = find_rival(link);
	if (rival) {
		amrdma_link_kill(link);
		/* An identity is only a claim: the old link stays unless it proves dead. */
		amrdma_link_probe(rival);
		amrdma_link_put(rival);
	} else {
		mutex_lock(&link->conn_lock);
		/* No honest dialler resumes a link before it has been answered. */
		if (link->connection)
			amrdma_conn_free(conn);
		if (link->connection || adopt(link, conn, question))
			amrdma_link_kill(link);
		mutex_unlock(&link->conn_lock);
	}
	amrdma_link_put(link);
	return rival ? AMRDMA_HANDSHAKE_DUPLICATE : AMRDMA_HANDSHAKE_OK;
}

static enum amrdma_handshake_status resume(struct amrdma_conn *conn,
				 const struct amrdma_wire_greeting *question)
{
	struct amrdma_link *link = amrdma_node_find_id(question->link, false);
	struct amrdma_pair pair = amrdma_node_pair(conn, question);
	enum amrdma_handshake_status answer = AMRDMA_HANDSHAKE_OK;

	if (!link)
		return AMRDMA_HANDSHAKE_UNKNOWN;
	mutex_lock(&link->conn_lock);
	if (memcmp(&pair, &link->pair, sizeof(pair))) {
		/* One of its devices has gone. */
		amrdma_link_kill(link);
		answer = AMRDMA_HANDSHAKE_UNKNOWN;
	} else if (!amrdma_link_supersede(link, le32_to_cpu(question->connection))) {
		answer = AMRDMA_HANDSHAKE_BUSY;
	} else if (amrdma_link_dead(link)) {
		answer = AMRDMA_HANDSHAKE_UNKNOWN;
	} else {
		adopt(link, conn, question);
	}
	mutex_unlock(&link->conn_lock);
	amrdma_link_put(link);
	return answer;
}

static enum amrdma_handshake_status inquire(const struct amrdma_wire_greeting *question)
{
	struct amrdma_link *link = amrdma_node_find_id(question->link, true);

	if (!link)
		return AMRDMA_HANDSHAKE_UNKNOWN;
	mutex_lock(&link->lock);
	if (link->connection == le32_to_cpu(question->connection))
		amrdma_link_break(link);
	mutex_unlock(&link->lock);
	amrdma_link_put(link);
	return AMRDMA_HANDSHAKE_OK;
}

/* Takes over @conn, whose greeting has been proved. Sleeps for up to half of timeout_ms. */
void amrdma_answer(struct amrdma_conn *conn, const struct amrdma_wire_greeting *question)
{
	struct amrdma_wire_greeting answer = {
		.purpose = question->purpose,
		.connection = question->connection,
		.lane = question->lane,
	};

	memcpy(answer.link, question->link, sizeof(answer.link));
	if (question->purpose == AMRDMA_PURPOSE_NEW)
		answer.status = open(conn, question);
	else if (question->purpose == AMRDMA_PURPOSE_RESUME)
		answer.status = resume(conn, question);
	else
		answer.status = inquire(question);
	if (answer.status || question->purpose == AMRDMA_PURPOSE_INQUIRE) {
		amrdma_handshake_last_word(conn, &answer);
		amrdma_conn_free(conn);
	}
}
