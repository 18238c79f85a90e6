// SPDX-License-Identifier: GPL-2.0
/* The pieces of a real lane, with their regions mapped for the device and without. */
#include "pair.h"

/* The addresses of all of @region, as the lane of @end finds them. */
static const u64 *addrs_find(struct test_client *end, struct amrdma_region *region)
{
	const struct amrdma_range all = { .region = region, .length = REGION_SIZE };
	struct amrdma_lane *lane = lane_of(end);
	const u64 *addrs;

	amrdma_lock(&lane->lock);
	addrs = amrdma_dma_find(amrdma_lane_qp(lane)->adapter, &all);
	amrdma_unlock(&lane->lock);
	return addrs;
}

static void pieces_ask(struct test_client *end, enum amrdma_transfer_op op)
{
	end->op = op;
	end->to_ask = TEST_PIECES;
	end_send(end);
}

/* Waits for the pieces that end a has asked for, and checks that the regions now agree. */
static void expect_pieces(struct kunit *test, struct pair *p)
{
	u8 *a = test_alloc(test, REGION_SIZE), *b = test_alloc(test, REGION_SIZE);

	AWAIT(test, READ_ONCE(p->a.pieces_done) >= TEST_PIECES || READ_ONCE(p->a.detached));
	pair_lock(p);
	KUNIT_EXPECT_EQ(test, p->a.pieces_done, TEST_PIECES);
	KUNIT_EXPECT_EQ(test, p->a.faults, 0);
	KUNIT_EXPECT_EQ(test, lane_of(&p->a)->pieces.own.retired, PIECES_START + TEST_PIECES);
	KUNIT_EXPECT_TRUE(test, amrdma_pieces_idle(&lane_of(&p->a)->pieces));
	KUNIT_EXPECT_TRUE(test, amrdma_pieces_idle(&lane_of(&p->b)->pieces));
	pair_unlock(p);
	amrdma_region_read(p->a.region, 0, a, REGION_SIZE);
	amrdma_region_read(p->b.region, 0, b, REGION_SIZE);
	KUNIT_EXPECT_EQ(test, memcmp(a, b, REGION_SIZE), 0);
}

static void pieces_move(struct kunit *test, enum amrdma_transfer_op op)
{
	struct pair *p = test->priv;

	pair_lock(p);
	pieces_ask(&p->a, op);
	KUNIT_EXPECT_EQ(test, p->a.asked, AMRDMA_PIECES_MANY);
	pair_unlock(p);
	expect_pieces(test, p);
	KUNIT_EXPECT_EQ(test, p->a.pieces_repeated, 0);
	KUNIT_EXPECT_EQ(test, p->b.pieces_resolved, TEST_PIECES);
}

static void puts_cross_the_wrap(struct kunit *test)
{
	pieces_move(test, AMRDMA_TRANSFER_PUT);
}

static void gets_cross_the_wrap(struct kunit *test)
{
	pieces_move(test, AMRDMA_TRANSFER_GET);
}

static void lost_pieces_are_asked_for_again(struct kunit *test)
{
	struct pair *p = test->priv;

	pair_lock(p);
	pieces_ask(&p->a, AMRDMA_TRANSFER_PUT);
	amrdma_lane_break(lane_of(&p->b), AMRDMA_CAUSE(NONE));
	pair_unlock(p);
	expect_pieces(test, p);
	KUNIT_EXPECT_EQ(test, p->a.pieces_repeated, AMRDMA_PIECES_MANY);
	KUNIT_EXPECT_EQ(test, p->b.pieces_resolved, TEST_PIECES);
}

static void dones_withhold(struct kunit *test, struct pair *p, enum amrdma_transfer_op op)
{
	struct amrdma_lane *a = lane_of(&p->a), *b = lane_of(&p->b);
	const u32 all = PIECES_START + AMRDMA_PIECES_MANY;

	lane_deafen(a);
	pair_lock(p);
	pieces_ask(&p->a, op);
	pair_unlock(p);
	KUNIT_EXPECT_TRUE(test, EVENTUALLY(READ_ONCE(b->pieces.remote.reported) == all));
}

static void dones_lose(struct kunit *test, struct pair *p, enum amrdma_transfer_op op)
{
	dones_withhold(test, p, op);
	lane_break_and_listen(lane_of(&p->a));
	expect_pieces(test, p);
	KUNIT_EXPECT_EQ(test, p->a.pieces_repeated, AMRDMA_PIECES_MANY);
}

static void a_put_whose_done_was_lost_moves_once(struct kunit *test)
{
	struct pair *p = test->priv;

	dones_lose(test, p, AMRDMA_TRANSFER_PUT);
	KUNIT_EXPECT_EQ(test, p->b.pieces_resolved, TEST_PIECES);
}

/* A WRITE that has completed may only have left. */
static void a_get_whose_done_was_lost_moves_again(struct kunit *test)
{
	struct pair *p = test->priv;

	dones_lose(test, p, AMRDMA_TRANSFER_GET);
	KUNIT_EXPECT_EQ(test, p->b.pieces_resolved, TEST_PIECES + AMRDMA_PIECES_MANY);
}

static void only_four_pieces_go_to_an_older_node(struct kunit *test)
{
	struct pair *p = test->priv;

	pair_lock(p);
	lane_of(&p->a)->pieces_max = AMRDMA_PIECES;
	lane_of(&p->b)->pieces_max = AMRDMA_PIECES;
	pieces_ask(&p->a, AMRDMA_TRANSFER_PUT);
	KUNIT_EXPECT_EQ(test, p->a.asked, AMRDMA_PIECES);
	pair_unlock(p);
	expect_pieces(test, p);
}

static void more_pieces_than_agreed_kill_the_lane(struct kunit *test)
{
	struct pair *p = test->priv;

	pair_lock(p);
	lane_of(&p->b)->pieces_max = AMRDMA_PIECES;
	pieces_ask(&p->a, AMRDMA_TRANSFER_PUT);
	pair_unlock(p);
	AWAIT(test, READ_ONCE(p->b.detached) || READ_ONCE(p->a.pieces_done) == TEST_PIECES);
	KUNIT_EXPECT_EQ(test, READ_ONCE(p->b.error), -ENOLINK);
	KUNIT_EXPECT_EQ(test, READ_ONCE(p->b.pieces_resolved), AMRDMA_PIECES);
}

static void a_region_is_mapped_once_for_all_lanes(struct kunit *test)
{
	struct pair *p = test->priv;
	const u64 *addrs = addrs_find(&p->a, p->a.region);
	u32 i;

	KUNIT_ASSERT_NOT_NULL(test, addrs);
	for (i = 0; i < p->a.region->page_count; i++)
		KUNIT_EXPECT_EQ(test, addrs[i], (uintptr_t)page_address(p->a.region->pages[i]));
	pieces_move(test, AMRDMA_TRANSFER_PUT);
	KUNIT_EXPECT_PTR_EQ(test, addrs_find(&p->b, p->a.region), addrs);
	KUNIT_EXPECT_NULL(test, amrdma_region_attachments(p->a.region)->next);
}

/* A chore that keeps the user's others waiting. */
struct blocker {
	struct amrdma_chore chore;
	struct completion released;
	struct completion ended;
};

static void blocker_run(struct amrdma_chore *chore)
{
	struct blocker *blocker = container_of(chore, struct blocker, chore);

	wait_for_completion(&blocker->released);
	complete(&blocker->ended);
}

static void blocker_release(void *arg)
{
	struct blocker *blocker = arg;

	complete(&blocker->released);
	wait_for_completion(&blocker->ended);
}

static void region_detach(struct kunit *test, struct amrdma_region *region)
{
	struct amrdma_attachment *map;

	AWAIT(test, amrdma_region_last_use(region));
	map = llist_entry(llist_del_all(&region->attachments), typeof(*map), node);
	map->detach(map);
}

/* Takes the regions' maps away, and keeps new ones from being filled until the case ends. */
static void maps_withhold(struct kunit *test, struct pair *p)
{
	struct blocker *blocker = test_alloc(test, sizeof(*blocker));

	region_detach(test, p->a.region);
	region_detach(test, p->b.region);
	init_completion(&blocker->released);
	init_completion(&blocker->ended);
	amrdma_chore_init(&blocker->chore, p->a.region->user, blocker_run);
	amrdma_chore_queue(&blocker->chore, 0);
	test_defer(test, blocker_release, blocker);
}

static void pieces_need_not_wait_for_a_map(struct kunit *test)
{
	struct pair *p = test->priv;

	maps_withhold(test, p);
	pair_lock(p);
	pieces_ask(&p->a, AMRDMA_TRANSFER_PUT);
	KUNIT_EXPECT_EQ(test, p->a.asked, AMRDMA_ALONE_MAX);
	pair_unlock(p);
	expect_pieces(test, p);
}

static void more_lost_pieces_than_can_be_mapped_go_again_in_turn(struct kunit *test)
{
	struct pair *p = test->priv;

	dones_withhold(test, p, AMRDMA_TRANSFER_GET);
	maps_withhold(test, p);
	lane_break_and_listen(lane_of(&p->a));
	expect_pieces(test, p);
	KUNIT_EXPECT_EQ(test, p->a.pieces_repeated, AMRDMA_PIECES_MANY);
	expect_connections(test, p, 2);
}

static int pieces_init(struct kunit *test)
{
	int err = pair_init(test);
	struct pair *p = test->priv;

	AWAIT(test, addrs_find(&p->a, p->a.region) && addrs_find(&p->b, p->b.region));
	return err;
}

static struct kunit_case pieces_cases[] = {
	KUNIT_CASE(puts_cross_the_wrap),
	KUNIT_CASE(gets_cross_the_wrap),
	KUNIT_CASE(lost_pieces_are_asked_for_again),
	KUNIT_CASE(a_put_whose_done_was_lost_moves_once),
	KUNIT_CASE(a_get_whose_done_was_lost_moves_again),
	KUNIT_CASE(only_four_pieces_go_to_an_older_node),
	KUNIT_CASE(more_pieces_than_agreed_kill_the_lane),
	KUNIT_CASE(a_region_is_mapped_once_for_all_lanes),
	KUNIT_CASE(pieces_need_not_wait_for_a_map),
	KUNIT_CASE(more_lost_pieces_than_can_be_mapped_go_again_in_turn),
	{}
};

static struct kunit_suite pieces_suite = {
	.name = "amrdma_pieces",
	.suite_init = test_process_init,
	.init = pieces_init,
	.test_cases = pieces_cases,
};

kunit_test_suite(pieces_suite);
