/* SPDX-License-Identifier: GPL-2.0 */
#ifndef AMRDMA_TEST_PAIR_H
#define AMRDMA_TEST_PAIR_H

#include "client.h"
#include "fixture.h"

#define FRAMES_START	BEFORE_WRAP(10)
#define PIECES_START	BEFORE_WRAP(2)
#define REGION_SIZE	(TEST_PIECES * TEST_PIECE_SIZE)

/* End a dials, and end b accepts. */
struct pair {
	struct test_client a, b;
};

static inline struct amrdma_lane *lane_of(struct test_client *end)
{
	return amrdma_client_lane(&end->base);
}

void pair_lock(struct pair *p);
void pair_unlock(struct pair *p);
void lane_deafen(struct amrdma_lane *lane);
void lane_break_and_listen(struct amrdma_lane *lane);
void end_send(struct test_client *end);
void expect_connections(struct kunit *test, struct pair *p, int count);
void pair_set_busy(struct pair *p, bool busy);
bool pair_has_windows(struct pair *p, u32 window);
int pair_init(struct kunit *test);

#endif
