// SPDX-License-Identifier: GPL-2.0
/* The trees that collectives and broadcasts follow. */
#include <kselftest_harness.h>

#include "library.h"

#define RANKS_MAX	96

/* Released libraries work these out too, so a mixed job depends on the very numbers. */
TEST(the_shape_is_the_released_one)
{
	EXPECT_EQ(1, tree_child(0, 0, 100));
	EXPECT_EQ(4, tree_child(0, 3, 100));
	EXPECT_EQ(22, tree_child(5, 1, 100));
	EXPECT_EQ(-1, tree_child(5, 1, 22));
	EXPECT_EQ(1, broadcast_child(7, 1, 7, 1, 8));
	EXPECT_EQ(1, broadcast_child(5, 1, 5, 2, 8));
}

TEST(each_rank_but_the_root_is_the_child_of_its_parent_alone)
{
	for (int size = 1; size <= RANKS_MAX; size++) {
		int parents[RANKS_MAX] = {};

		for (int n = 0; n < size * FAN_OUT; n++) {
			int rank = n / FAN_OUT, child = tree_child(rank, n % FAN_OUT, size);

			if (child < 0)
				continue;
			ASSERT_LT(child, size);
			ASSERT_GT(child, rank);
			ASSERT_EQ(rank, tree_parent(child));
			parents[child]++;
		}
		for (int rank = 1; rank < size; rank++) {
			ASSERT_EQ(1, parents[rank])
				TH_LOG("rank %d of %d", rank, size);
		}
	}
}

/* Follows a broadcast, and counts each rank's copies. A rank passes on only its first. */
static void broadcast_follow(int *copies, int root, int step, int ranks)
{
	int queue[RANKS_MAX] = { root }, count = 1;

	copies[root]++;
	for (int n = 0; n < count * FAN_OUT; n++) {
		int child = broadcast_child(queue[n / FAN_OUT], n % FAN_OUT, root, step, ranks);

		if (child >= 0 && !copies[child]++)
			queue[count++] = child;
	}
}

/* With a step above 1, it is for the rank in each process that has the root's local number. */
TEST(a_broadcast_reaches_each_target_once_from_any_root)
{
	for (int step = 1; step <= 4; step++) {
		for (int ranks = step; ranks <= RANKS_MAX; ranks += step) {
			for (int root = 0; root < ranks; root++) {
				int copies[RANKS_MAX] = {};

				broadcast_follow(copies, root, step, ranks);
				for (int rank = 0; rank < ranks; rank++)
					ASSERT_EQ((int)(rank % step == root % step), copies[rank]);
			}
		}
	}
}

TEST_HARNESS_MAIN
