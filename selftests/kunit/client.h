/* SPDX-License-Identifier: GPL-2.0 */
#ifndef AMRDMA_TEST_CLIENT_H
#define AMRDMA_TEST_CLIENT_H

#include <kunit/test.h>

#include "lane/lane.h"

#define TEST_PIECES	(3 * AMRDMA_PIECES_MANY)
#define TEST_PIECE_SIZE	6000

/* A lane's client in place of a flow. The lane's lock guards all of it. */
struct test_client {
	struct amrdma_lane_client base;
	bool open_due;
	bool detached;
	int error;		/* that it was detached with */
	u32 faults;		/* messages and pieces that came out of order, or failed */

	/* Numbered messages, each in a frame of its own. */
	u32 to_send;
	u32 sent;
	u32 received;

	/* Piece n moves the nth part of the region, at both ends. */
	struct amrdma_region *region;
	enum amrdma_transfer_op op;
	u32 to_ask;
	u32 asked;
	u32 pieces_done;
	u32 pieces_repeated;
	u32 pieces_resolved;	/* for the other end */
};

void test_client_init(struct kunit *test, struct test_client *client,
		      const struct amrdma_user *user);
void test_clients_install(struct test_client *acceptor);

#endif
