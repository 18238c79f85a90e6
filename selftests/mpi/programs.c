// SPDX-License-Identifier: GPL-2.0
/* Unchanged MPI programs over the provider, across two nodes. */
#include "../lib/fabric.h"
#include "../lib/test.h"

/*
 * hpcc checks its own answers. MPI's messages have no other way to go, so they must cross by RDMA.
 */
ONCE_TEST(hpcc_passes_on_open_mpi)
{
	int64_t packets = packets_sent();

	NEED_GUESTS();
	ASSERT_EXITS(0, shell(HERE, "'%s'", built("../tools/bench/demo-mpi")));
	ASSERT_SAYS(shell_output, "Success=1");
	ASSERT_LT(packets + 1000, packets_sent());
}

TEST_HARNESS_MAIN
