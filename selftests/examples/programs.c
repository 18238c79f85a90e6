// SPDX-License-Identifier: GPL-2.0
/* The examples, across two nodes. Each checks its own answer. */
#include <sys/personality.h>

#include "../lib/test.h"

/* Runs a program of the build as a job, whose processes are on this node and the next in turn. */
static int run_job(int processes, const char *command)
{
	struct ranks ranks;

	ranks_plan(&ranks, processes);
	return shell(HERE,
		     "for rank in $(seq 0 %d); do via='sh -c'; [ $((rank %% 2)) = 0 ] || via='%s %s';"
		     " $via \"AMRDMA_RANK=$rank AMRDMA_SIZE=%d AMRDMA_ROOT=%s AMRDMA_KEY=k '%s'/%s\" &"
		     " pids=\"$pids $!\"; done; for pid in $pids; do wait $pid || exit; done",
		     processes - 1, getenv("AMRDMA_RSH") ?: "ssh", node_name(THERE), processes,
		     node_address(HERE, ranks.port), built("."), command);
}

ONCE_TEST(hex_beats_a_random_player)
{
	NEED_NODES(2);
	ASSERT_EXITS(0, run_job(2, slow_kernel() ? "examples/hex -s 7 -p 2k" : "examples/hex"));
	ASSERT_SAYS(shell_output, "X, the search, has won\n");
	ASSERT_SAYS(shell_output, "playouts on 2 ranks");
	ASSERT_EQ(slow_kernel() ? 7 + 2 : 11 + 2, count_of("\n"));
	ASSERT_EQ(count_of(" O") + 1, count_of(" X"));
}

ONCE_TEST(hex_finds_the_only_winning_move)
{
	NEED_NODES(2);
	ASSERT_EXITS(0, run_job(3, "examples/hex --solve 10"));
	ASSERT_SAYS(shell_output, "solved 10 of 10 positions");
}

/* The tables do not divide evenly among the ranks. */
ONCE_TEST(the_tables_equal_a_serial_run)
{
	NEED_NODES(2);
	ASSERT_EXITS(0, run_job(3, "examples/histogram 100000 1000"));
	ASSERT_SAYS(shell_output, "300000 updates on 3 ranks");
	ASSERT_EXITS(0, run_job(3, "examples/gather 100000 1000"));
	ASSERT_SAYS(shell_output, "300000 reads on 3 ranks");
	ASSERT_EXITS(0, run_job(3, "examples/randomaccess 64k"));
	ASSERT_SAYS(shell_output, "262144 updates on 3 ranks");
}

ONCE_TEST(recursive_tasks)
{
	NEED_NODES(2);
	ASSERT_EXITS(0, run_job(3, "examples/tasks 20"));
	ASSERT_SAYS(shell_output, "F(20) = 6765\n21891 tasks on 3 ranks");
}

ONCE_TEST(teams_multiply_and_sort)
{
	NEED_NODES(2);
	ASSERT_EXITS(0, run_job(6, "examples/matmul"));
	ASSERT_SAYS(shell_output, "products on 6 ranks");
	ASSERT_EXITS(0, run_job(5, "examples/matmul 3"));
	ASSERT_EXITS(0, run_job(5, "examples/sort"));
	ASSERT_SAYS(shell_output, "100000 keys on 5 ranks");
	ASSERT_EXITS(0, run_job(3, "examples/sort 1"));
	ASSERT_EXITS(0, shell(HERE, "'%s'", built("examples/recover")));
}

ONCE_TEST(the_jobs_run_alone_and_explain_themselves)
{
	static const char *const names[] = {
		"histogram", "gather", "randomaccess", "tasks", "matmul", "sort", "hex"
	};

	ASSERT_EQ(0, chdir(built("examples")));
	for (size_t i = 0; i < ARRAY_SIZE(names); i++) {
		ASSERT_EXITS(0, shell(HERE, "./%s %s", names[i], i < 6 ? "" : "--solve 3"));
		ASSERT_SAYS(shell_output, "a second, 0 errors");
		ASSERT_EXITS(0, shell(HERE, "./%s --help", names[i]));
		ASSERT_SAYS(shell_output, "Example");
		ASSERT_EXITS(2, shell(HERE, "./%s many", names[i]));
	}
}

/* The ranks must hold the code at different addresses, even in guests that fix addresses. */
ONCE_TEST(lambdas)
{
	NEED_NODES(2);
	ASSERT_LE(0, personality(PER_LINUX));
	ASSERT_EXITS(0, run_job(2, "examples/lambdas"));
	ASSERT_EQ(2, count_of(" has added up 500500\n"));
	ASSERT_EXITS(0, run_job(2, "selftests/programs/lambdas"));
	ASSERT_EQ(2, count_of("all right\n"));
}

/* Starts a server here, and has its client run on the next node. */
static int run_pair(const char *server, const char *client, const char *last)
{
	CHECK(!chdir(built("examples")));
	return shell(HERE, "%s & %s %s \"cd '$PWD' && %s\" && %s wait $!", server,
		     getenv("AMRDMA_RSH") ?: "ssh", node_name(THERE), client, last);
}

ONCE_TEST(the_readmes_program)
{
	char client[400];

	NEED_NODES(2);
	snprintf(client, sizeof(client), "./sum %s", node_address(HERE, 7000));
	ASSERT_EXITS(0, run_pair("./sum", client, ""));
	ASSERT_STREQ("sum = 500000500000\n", shell_output);
}

ONCE_TEST(the_program_with_no_library)
{
	char client[400];

	NEED_NODES(2);
	snprintf(client, sizeof(client), "./raw $(getent ahostsv4 %s | sed 's/ .*//;q')",
		 node_name(HERE));
	ASSERT_EXITS(0, run_pair("./raw", client, ""));
	ASSERT_STREQ("sum = 5050\n", shell_output);
	ASSERT_EXITS(1, shell(HERE, "ldd raw | grep amrdma"));
}

static void kv_server(void)
{
	dup2(STDERR_FILENO, STDOUT_FILENO);
	execl(built("examples/kv"), "kv", "serve", "7100", NULL);
}

ROLE(kv_server);

ONCE_TEST(the_key_value_server)
{
	enum { PUT };
	struct process server;

	NEED_NODES(2);
	process_start(&server, THERE, "kv_server");
	setenv("KV", node_address(THERE, 7100), 1);
	ASSERT_EQ(0, chdir(built("examples")));
	ASSERT_EXITS(0, shell(HERE, "for i in 1 2 3 4 5; do ./kv $KV put k$i v$i & done; wait"));

	party_open(&self->me, NULL);
	self->peer = party_connect(&self->me, THERE, 7100);
	ASSERT_EQ(-EINVAL, amrdma_invoke(self->peer, PUT, "k1", 2, NULL, 0, PATIENCE_MS));
	if (!fork()) {
		party_open(&self->me, NULL);
		CHECK_OK(amrdma_call(party_connect(&self->me, THERE, 7100), PUT, "k\0dying", 7));
		raise(SIGKILL);
	}
	ASSERT_GT(wait(NULL), 0);
	ASSERT_EXITS(0, shell(HERE, "until ./kv $KV get k 2>/dev/null; do :; done"));
	ASSERT_STREQ("dying\n", shell_output);

	ASSERT_EXITS(0, shell(HERE, "./kv $KV put k2 'a b' delete k3 get k1 get k2 get k5"));
	ASSERT_STREQ("v1\na b\nv5\n", shell_output);
	ASSERT_EXITS(1, shell(HERE, "./kv $KV get k3"));
	ASSERT_STREQ("kv: no key 'k3'\n", shell_output);
	ASSERT_EXITS(2, shell(HERE, "./kv $KV put k3"));
	process_signal(&server, SIGTERM);
	ASSERT_EQ(0, process_wait(&server));
}

TEST_HARNESS_MAIN
