// SPDX-License-Identifier: GPL-2.0
/*
 * How a lane divides itself between a user with many clients and a user with one. Each case
 * takes the turns as mux.c would, on a local lane that nobody kicks.
 */
#include "base/user.h"
#include "client.h"
#include "fixture.h"

#define MANY	(AMRDMA_OPENING_MAX + 8)
#define TURNS	4000

struct contest {
	struct amrdma_lane *lane;
	struct amrdma_user users[2];
	/* The last is the second user's. */
	struct test_client clients[MANY + 1];
};

static bool is_lone(struct contest *c, struct amrdma_lane_client *client)
{
	return client == &c->clients[MANY].base;
}

/* Replies to OPENs, so that every client is ready. */
static void all_admit(struct contest *c)
{
	int i;

	while (c->lane->clients.opening) {
		for (i = 0; i <= MANY; i++) {
			if (c->clients[i].base.opening)
				amrdma_client_open_acked(&c->clients[i].base);
		}
	}
}

/* Every client always has more. Returns the lone client's part of all bytes, in percent. */
static u32 bytes_contest(struct contest *c, u32 many_size, u32 lone_size)
{
	u32 bytes[2] = {};
	int i;

	amrdma_lock(&c->lane->lock);
	all_admit(c);
	for (i = 0; i < TURNS; i++) {
		struct amrdma_lane_client *client = amrdma_clients_next_ready(c->lane);
		u32 size = is_lone(c, client) ? lone_size : many_size;

		bytes[is_lone(c, client)] += size / SZ_1K;
		amrdma_client_end_turn(client, size);
		amrdma_client_requeue(client, true);
	}
	amrdma_unlock(&c->lane->lock);
	return DIV_ROUND_CLOSEST(100 * bytes[1], bytes[0] + bytes[1]);
}

static void more_clients_get_no_more_bytes(struct kunit *test)
{
	KUNIT_EXPECT_EQ(test, bytes_contest(test->priv, SZ_16K, SZ_16K), 50);
}

static void nor_do_larger_batches(struct kunit *test)
{
	KUNIT_EXPECT_GE(test, bytes_contest(test->priv, 30 * SZ_1K, SZ_4K), 48);
}

static void a_users_clients_take_turns(struct kunit *test)
{
	struct contest *c = test->priv;
	struct amrdma_lane_client *client;
	int i, repeated = 0;

	amrdma_lock(&c->lane->lock);
	all_admit(c);
	for (i = 0; i < 2 * MANY; i++) {
		client = amrdma_clients_next_ready(c->lane);
		if (!is_lone(c, client))
			repeated += container_of(client, struct test_client, base)->faults++;
		amrdma_client_end_turn(client, AMRDMA_FRAME_SIZE);
		amrdma_client_requeue(client, true);
	}
	amrdma_unlock(&c->lane->lock);
	KUNIT_EXPECT_EQ(test, repeated, 0);
}

static void an_open_does_not_wait_behind_another_users(struct kunit *test)
{
	struct contest *c = test->priv;

	KUNIT_EXPECT_FALSE(test, c->clients[MANY].base.opening);
	amrdma_lock(&c->lane->lock);
	amrdma_client_open_acked(&c->clients[0].base);
	amrdma_client_open_acked(&c->clients[1].base);
	amrdma_unlock(&c->lane->lock);
	KUNIT_EXPECT_TRUE(test, c->clients[MANY].base.opening);
}

static void nor_does_a_piece(struct kunit *test)
{
	struct contest *c = test->priv;
	int i;

	amrdma_lock(&c->lane->lock);
	for (i = 0; i <= MANY; i++)
		amrdma_client_claim_piece(&c->clients[i].base, 0);
	amrdma_clients_offer_pieces(c->lane, 2);
	amrdma_unlock(&c->lane->lock);
	KUNIT_EXPECT_TRUE(test, c->clients[0].base.has_piece_turn);
	KUNIT_EXPECT_TRUE(test, c->clients[MANY].base.has_piece_turn);
}

static void contest_release(void *arg)
{
	struct contest *c = arg;
	int i;

	amrdma_lane_kill(c->lane);
	flush_work(&c->lane->teardown_work);
	for (i = 0; i <= MANY; i++)
		amrdma_client_destroy(&c->clients[i].base);
	amrdma_lane_put(c->lane);
}

static int contest_init(struct kunit *test)
{
	struct contest *c = test_alloc(test, sizeof(*c));
	int i;

	test->priv = c;
	test_clients_install(NULL);
	c->lane = amrdma_lane_alloc_local();
	KUNIT_ASSERT_NOT_NULL(test, c->lane);
	test_defer(test, contest_release, c);
	for (i = 0; i <= MANY; i++) {
		test_client_init(test, &c->clients[i], &c->users[i == MANY]);
		KUNIT_ASSERT_EQ(test, amrdma_client_attach(&c->clients[i].base, c->lane), 0);
	}
	return 0;
}

static struct kunit_case turns_cases[] = {
	KUNIT_CASE(more_clients_get_no_more_bytes),
	KUNIT_CASE(nor_do_larger_batches),
	KUNIT_CASE(a_users_clients_take_turns),
	KUNIT_CASE(an_open_does_not_wait_behind_another_users),
	KUNIT_CASE(nor_does_a_piece),
	{}
};

static struct kunit_suite turns_suite = {
	.name = "amrdma_turns",
	.init = contest_init,
	.test_cases = turns_cases,
};

kunit_test_suite(turns_suite);
