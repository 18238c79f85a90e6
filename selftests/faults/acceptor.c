// SPDX-License-Identifier: GPL-2.0
/* The module dials, and the test peer answers in a module's place. */
#include "../lib/root.h"
#include "../lib/test.h"
#include "peer/greeting.h"

static void dial_when_told(void)
{
	struct amrdma_peer *peer;
	struct party me;

	party_open(&me, NULL);
	while (role_hear())
		role_tell(amrdma_connect(me.ep, node_address(HERE, 1), NULL, &peer));
}

ROLE(dial_when_told);

/* Each would refuse the link as FULL, which only the first may get the module to believe. */
static const struct reply {
	const char *name;
	int error;
	int version, connection;	/* added to the right ones */
	int cut;			/* bytes left out of the greeting */
	const char *secret;
} replies[] = {
	{ "a right one", -EXFULL, .secret = SECRET },
	{ "a wrong version", -EPROTO, .secret = SECRET, .version = 1 },
	{ "a wrong proof", -EKEYREVOKED, .secret = OTHER_SECRET },
	{ "no proof", -EKEYREVOKED, .secret = NULL },
	{ "a truncated greeting", -EPROTO, .secret = SECRET, .cut = 8 },
	{ "a greeting for another connection", -EPROTO, .secret = SECRET, .connection = 1 },
};

static void answer(struct conn *conn, const struct reply *reply)
{
	struct greeting greeting;

	conn->reply.version += reply->version;
	conn_accept(conn);
	if (reply->version)
		return;
	CHECK(conn_receive(conn, &greeting, sizeof(greeting), now_ms() + PATIENCE_MS) ==
	      sizeof(greeting));
	greeting.answer = ANSWER_FULL;
	greeting.node++;
	greeting.connection += reply->connection;
	greeting_sign(&greeting, conn, reply->secret);
	conn_send(conn, &greeting, sizeof(greeting) - reply->cut);
}

/* @parameters are for the dialler's module. */
static struct rdma_cm_id *replace_module(struct process *dialler, const char *parameters)
{
	unload(HERE);
	reload(THERE, parameters);
	process_start(dialler, THERE, "dial_when_told");
	return conn_listen();
}

static void restore_module(struct process *dialler, struct rdma_cm_id *listener)
{
	process_tell(dialler, false);
	CHECK(!process_wait(dialler));
	CHECK(!rdma_destroy_id(listener));
	reload(THERE, "");
	load(HERE, "");
}

ONCE_TEST(a_dialler_believes_only_a_right_answer)
{
	struct rdma_cm_id *listener;
	struct process dialler;

	NEED_GUESTS();
	listener = replace_module(&dialler, "timeout_ms=60000 secret=" SECRET);
	for (size_t i = 0; i < ARRAY_SIZE(replies); i++) {
		struct conn *conn;

		process_tell(&dialler, true);
		conn = conn_take(listener);
		answer(conn, &replies[i]);
		EXPECT_EQ(replies[i].error, process_hear(&dialler)) TH_LOG("%s", replies[i].name);
		conn_close(conn);
	}
	restore_module(&dialler, listener);
}

ONCE_TEST(tries_without_an_answer_do_not_hide_a_busy_node)
{
	struct rdma_cm_id *listener;
	struct process dialler;
	struct greeting greeting;
	struct conn *conn;

	NEED_GUESTS();
	/* siw gives up an unanswered request by itself, after 10 s. */
	listener = replace_module(&dialler, "timeout_ms=9000");
	process_tell(&dialler, true);
	conn = conn_take(listener);
	conn_reject(conn, ANSWER_BUSY);
	conn_close(conn);

	/* Evicted, before any answer to its greeting. */
	conn = conn_take(listener);
	conn_accept(conn);
	CHECK(conn_receive(conn, &greeting, sizeof(greeting), now_ms() + PATIENCE_MS) > 0);
	conn_close(conn);

	/* Never answered. */
	conn = conn_take(listener);
	EXPECT_EQ(-EXFULL, process_hear(&dialler));
	conn_close(conn);
	restore_module(&dialler, listener);
}

TEST_HARNESS_MAIN
