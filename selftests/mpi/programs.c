// SPDX-License-Identifier: GPL-2.0
/* Unchanged MPI programs over the provider, across two nodes. */
#include "../lib/fabric.h"
#include "../lib/test.h"

/* Both check their own answers. hpcc takes minutes, so a short run has only the first. */
TEST_F_TIMEOUT(once, programs_pass_on_open_mpi, 6 * TIMEOUT_S)
{
	int64_t packets;

	NEED_GUESTS();
	packets = packets_sent();
	ASSERT_EQ(0, chdir(built("..")));
	ASSERT_EXITS(0, shell(HERE, "tools/bench/demo-mpi build/bench/accumulate 50k"));
	ASSERT_LT(packets + 100, packets_sent());
	if (short_run())
		return;
	ASSERT_EXITS(0, shell(HERE, "tools/bench/demo-mpi"));
	ASSERT_SAYS(shell_output, "Success=1");
}

TEST_HARNESS_MAIN
