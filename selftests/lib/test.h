/* SPDX-License-Identifier: GPL-2.0 */
/* What every test program includes. */
#ifndef TEST_H
#define TEST_H

#include <errno.h>
#include <kselftest_harness.h>
#include <signal.h>

#include "owner.h"
#include "ranks.h"
#include "server.h"

#define TIMEOUT_S	300
/* Long enough for a call to arrive, had it been sent. */
#define QUIET_MS	300

#define NEED_NODES(count) do {							\
	if (node_count() < (count))						\
		SKIP(return, "needs %d nodes in AMRDMA_NODES", count);		\
} while (0)

#define NEED_ROOT() do {							\
	if (geteuid())								\
		SKIP(return, "needs root");					\
} while (0)

#define NEED_PASSTHROUGH() do {							\
	if (!kernel_has_passthrough())						\
		SKIP(return, "this kernel has no io_uring passthrough");	\
} while (0)

/* For tests that unload the module, break a node, or rely on how guests are built. */
#define NEED_GUESTS() do {							\
	if (!nodes_are_disposable())						\
		SKIP(return, "only in three of the launcher's guests");		\
} while (0)

/* Each test of this fixture runs with the other side on this node, and on another. */
FIXTURE(flow) {
	struct party me;
	struct server server;
	struct amrdma_peer *peer;
};

FIXTURE_VARIANT(flow) {
	int node;
};

FIXTURE_VARIANT_ADD(flow, local) { HERE };
FIXTURE_VARIANT_ADD(flow, remote) { THERE };

FIXTURE_SETUP(flow)
{
	NEED_NODES(variant->node + 1);
}

/* The harness ends a test with _exit(), which LeakSanitizer does not notice. */
FIXTURE_TEARDOWN(flow)
{
	check_for_leaks();
}

#define FLOW_TEST(name)	TEST_F_TIMEOUT(flow, name, TIMEOUT_S)

/* For tests that choose their own nodes. */
FIXTURE(once) {
	struct party me;
	struct server server;
	struct amrdma_peer *peer;
};

FIXTURE_SETUP(once)
{
}

FIXTURE_TEARDOWN(once)
{
	check_for_leaks();
}

#define ONCE_TEST(name)	TEST_F_TIMEOUT(once, name, TIMEOUT_S)

/* Opens self->me and connects it to a new server. */
#define START(node, my_options, its_options) do {				\
	server_start(&self->server, node, its_options);				\
	party_open(&self->me, my_options);					\
	self->peer = server_connect(&self->server, &self->me);			\
} while (0)

/* Syncs, and asserts that the server ran exactly @count calls, all right. */
#define ASSERT_DELIVERED(count) do {						\
	ASSERT_EQ(0, amrdma_sync(self->peer, PATIENCE_MS));			\
	ASSERT_EQ((int64_t)(count), server_tally(&self->server)->calls);	\
	ASSERT_EQ(0, self->server.tally.wrong);					\
} while (0)

#define ASSERT_EXITS(status, command) ASSERT_EQ(status, command) TH_LOG("%s", shell_output)
#define ASSERT_SAYS(text, words) ASSERT_TRUE(strstr(text, words)) TH_LOG("got: %s", text)

#endif
