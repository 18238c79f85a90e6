// SPDX-License-Identifier: GPL-2.0
/* An endpoint belongs to the process that opened it. */
#include "../lib/test.h"

static void use_inherited(struct party *party, struct amrdma_peer *peer)
{
	uint64_t word = 0;
	void *data;

	CHECK(amrdma_call(peer, NUMBERED, &word, sizeof(word)) == -EBADF);
	CHECK(amrdma_call(peer, NUMBERED, NULL, 0) == -EBADF);
	CHECK(amrdma_reserve(peer, NUMBERED, 8, &data) == -EBADF);
	CHECK(amrdma_flush(peer) == -EBADF);
	CHECK(amrdma_sync(peer, -1) == -EBADF);
	CHECK(amrdma_disconnect(peer) == -EBADF);
	CHECK(amrdma_poll(party->ep, 0, 0) == -EBADF);
	CHECK(amrdma_wait(party->ep, -1) == -EBADF);
	CHECK(amrdma_close(party->ep) == -EBADF);
}

FLOW_TEST(children_do_not_disturb_the_parent)
{
	enum { EXITS, EXECS, USES_INHERITED, OPENS_ITS_OWN, CHILDREN };
	uint64_t burst = scaled(100000);
	int pids[CHILDREN];

	START(variant->node, NULL, NULL);
	for (int child = 0; child < CHILDREN; child++) {
		send_numbered(self->peer, burst, 8);
		pids[child] = fork();
		if (pids[child])
			continue;
		if (child == EXECS)
			execlp("true", "true", NULL);
		if (child == USES_INHERITED)
			use_inherited(&self->me, self->peer);
		if (child == OPENS_ITS_OWN) {
			party_open(&self->me, NULL);
			self->peer = server_connect(&self->server, &self->me);
			send_numbered(self->peer, burst, 8);
			CHECK_OK(amrdma_sync(self->peer, PATIENCE_MS));
			CHECK_OK(amrdma_close(self->me.ep));
		}
		_exit(child == EXECS);
	}
	send_numbered(self->peer, burst, 8);
	for (int child = 0; child < CHILDREN; child++)
		ASSERT_EQ(0, exit_status(pids[child]));
	ASSERT_DELIVERED((CHILDREN + 2) * burst);
	ASSERT_EQ(0, self->server.tally.failed);
}

/* Through it, the child could have its parent's kernel thread run anything. */
ONCE_TEST(a_child_gets_none_of_the_librarys_io_uring)
{
	static const char *const find = "{ ls -l /proc/%d/fd; cat /proc/%d/maps; } | grep io_uring";
	int pid;

	NEED_PASSTHROUGH();
	party_open(&self->me, OPTIONS(.flags = AMRDMA_SQPOLL));
	ASSERT_EQ(0, shell(HERE, find, getpid(), getpid()));
	pid = fork();
	if (!pid)
		_exit(shell(HERE, find, getpid(), getpid()));
	ASSERT_EQ(1, exit_status(pid));
}

FLOW_TEST(the_parents_death_is_seen_while_its_child_holds_the_file)
{
	int to_child[2], from_child[2], pid;
	char byte = 0;

	server_start(&self->server, variant->node, NULL);
	ASSERT_EQ(0, pipe(to_child) || pipe(from_child));
	pid = fork();
	if (!pid) {
		party_open(&self->me, OPTIONS(.deadline_us = NEVER_US));
		send_numbered(server_connect(&self->server, &self->me), 10, 8);
		if (fork())
			raise(SIGKILL);
		close(to_child[1]);
		_exit(read(to_child[0], &byte, 1) != 1 || write(from_child[1], &byte, 1) != 1);
	}
	close(from_child[1]);
	ASSERT_EQ(128 + SIGKILL, exit_status(pid));
	server_await(&self->server, &self->server.tally.failed, 1);
	ASSERT_EQ(10, self->server.tally.calls);

	ASSERT_EQ(1, write(to_child[1], &byte, 1));
	ASSERT_EQ(1, read(from_child[0], &byte, 1)) TH_LOG("the child did not live to the end");
}

static void fork_once(struct amrdma_call *call, const void *data, size_t size, void *arg)
{
	int *pid = arg;

	if (*pid < 0)
		*pid = fork();
}

ONCE_TEST(a_child_that_returns_from_a_handler_gets_an_error)
{
	int pid = -1, err;

	party_open(&self->me, NULL);
	self->peer = party_connect(&self->me, HERE, amrdma_port(self->me.ep));
	ASSERT_EQ(0, amrdma_register(self->me.ep, FIRST_FREE_ID, fork_once, &pid));
	for (int i = 0; i < 10; i++)
		ASSERT_EQ(0, amrdma_call(self->peer, FIRST_FREE_ID, NULL, 0));
	err = amrdma_sync(self->peer, PATIENCE_MS);
	if (!pid)
		_exit(err != -EBADF);
	ASSERT_EQ(0, err);
	ASSERT_EQ(0, exit_status(pid));
}

TEST_HARNESS_MAIN
