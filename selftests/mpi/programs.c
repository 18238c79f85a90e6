// SPDX-License-Identifier: GPL-2.0
/* Unchanged MPI programs over the provider. Each checks its own answer. */
#include "../lib/fabric.h"
#include "../lib/test.h"

ONCE_TEST(accumulates_cross_the_device)
{
	int64_t packets;

	NEED_GUESTS();
	packets = packets_sent();
	ASSERT_EQ(0, chdir(built("..")));
	ASSERT_EXITS(0, shell(HERE, "tools/bench/demo-mpi node1,node2 build/bench/accumulate 50k"));
	ASSERT_LT(packets + 100, packets_sent());
}

/* A tiny problem, on a grid of 1 by 2. */
ONCE_TEST(hpcc_passes_on_one_node)
{
	char folder[] = "/dev/shm/hpcc-XXXXXX";

	NEED_GUESTS();
	ASSERT_TRUE(mkdtemp(folder) && !chdir(folder));
	ASSERT_EXITS(0, shell(HERE, "sed -E 's/^[0-9]+( +Ns)/64\\1/; s/^[0-9]+( +Ps)/1\\1/' %s",
			      "/usr/share/doc/hpcc/examples/_hpccinf.txt >hpccinf.txt"));
	ASSERT_EXITS(0, shell(HERE, "'%s' node1:2 hpcc && grep ^Success= hpccoutf.txt",
			      built("../tools/bench/demo-mpi")));
	ASSERT_SAYS(shell_output, "Success=1");
}

TEST_HARNESS_MAIN
