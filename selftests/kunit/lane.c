// SPDX-License-Identifier: GPL-2.0
/*
 * Both ends of a real lane, which this node dials to itself through its RDMA device. The frame
 * and piece counters start just below 2^32 in every case.
 *
 * An end whose lock the case holds takes no frames. Breaking it before unlocking therefore
 * loses exactly those that were sent to it meanwhile.
 */
#include <linux/random.h>

#include "base/params.h"
#include "client.h"
#include "fixture.h"
#include "link/link.h"

#define FRAMES_START	BEFORE_WRAP(10)
#define PIECES_START	BEFORE_WRAP(AMRDMA_PIECES / 2)
#define MESSAGES	(4 * AMRDMA_WINDOW)
#define REGION_SIZE	(TEST_PIECES * TEST_PIECE_SIZE)

/* End a dials, and end b accepts. */
struct pair {
	struct test_client a, b;
};

static struct amrdma_lane *lane_of(struct test_client *end)
{
	return amrdma_client_lane(&end->base);
}

static void pair_lock(struct pair *p)
{
	amrdma_lock(&lane_of(&p->a)->lock);
	spin_lock_nested(&lane_of(&p->b)->lock, SINGLE_DEPTH_NESTING);
}

static void pair_unlock(struct pair *p)
{
	spin_unlock(&lane_of(&p->b)->lock);
	amrdma_unlock(&lane_of(&p->a)->lock);
}

/* Stands in for a poller that never polls, so that @lane takes no frames without its lock held. */
static void lane_deafen(struct amrdma_lane *lane)
{
	atomic_set(&lane->poller.present, 1);
	flush_work(&lane->window.grow_work);
	flush_work(&lane->poll_work);
}

static void lane_break_and_listen(struct amrdma_lane *lane)
{
	amrdma_lock(&lane->lock);
	amrdma_lane_break(lane);
	atomic_set(&lane->poller.present, 0);
	amrdma_unlock(&lane->lock);
}

/* Under the lock: sends all that the credits allow. */
static void end_send(struct test_client *end)
{
	amrdma_client_schedule(&end->base, AMRDMA_READY);
	amrdma_frames_send(lane_of(end), 2 * AMRDMA_WINDOW);
}

static void messages_send(struct test_client *end, u32 count)
{
	end->to_send += count;
	end_send(end);
}

static void pieces_ask(struct test_client *end, enum amrdma_transfer_op op)
{
	end->op = op;
	end->to_ask = TEST_PIECES;
	end_send(end);
}

/* Waits for all that either end was told to send, and checks it. */
static void expect_messages(struct kunit *test, struct pair *p)
{
	AWAIT(test, (READ_ONCE(p->a.received) >= p->b.to_send &&
		     READ_ONCE(p->b.received) >= p->a.to_send) || READ_ONCE(p->a.detached));
	pair_lock(p);
	KUNIT_EXPECT_EQ(test, p->a.received, p->b.to_send);
	KUNIT_EXPECT_EQ(test, p->b.received, p->a.to_send);
	KUNIT_EXPECT_EQ(test, p->a.faults + p->b.faults, 0);
	KUNIT_EXPECT_LT(test, lane_of(&p->a)->tx.built, FRAMES_START);
	pair_unlock(p);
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

/* Healing could hide a fault, such as a stall that the keepalive ends. */
static void expect_connections(struct kunit *test, struct pair *p, int count)
{
	KUNIT_EXPECT_EQ(test, atomic64_read(&lane_of(&p->a)->heal.connections), count);
}

static void a_sender_keeps_its_last_credit(struct kunit *test)
{
	struct pair *p = test->priv;
	struct amrdma_lane_tx *tx = &lane_of(&p->a)->tx;

	pair_lock(p);
	atomic64_set(&tx->credit_stalls, 0);
	messages_send(&p->a, MESSAGES);
	KUNIT_EXPECT_EQ(test, tx->built - tx->acked, AMRDMA_WINDOW - 1);
	KUNIT_EXPECT_EQ(test, tx->posted, tx->built);
	KUNIT_EXPECT_LT(test, tx->built, tx->acked);
	KUNIT_EXPECT_EQ(test, atomic64_read(&tx->credit_stalls), 1);
	pair_unlock(p);
	/* End b has nothing to say, so the credits must come back in empty frames. */
	expect_messages(test, p);
	expect_connections(test, p, 1);
}

static void both_ends_out_of_credits_go_on(struct kunit *test)
{
	struct pair *p = test->priv;

	pair_lock(p);
	messages_send(&p->a, MESSAGES);
	messages_send(&p->b, MESSAGES);
	KUNIT_EXPECT_TRUE(test, lane_of(&p->a)->tx.stalled && lane_of(&p->b)->tx.stalled);
	pair_unlock(p);
	expect_messages(test, p);
	expect_connections(test, p, 1);
}

static void lost_frames_go_again_across_the_wrap(struct kunit *test)
{
	struct pair *p = test->priv;

	pair_lock(p);
	messages_send(&p->a, MESSAGES);
	messages_send(&p->b, MESSAGES);
	amrdma_lane_break(lane_of(&p->a));
	amrdma_lane_break(lane_of(&p->b));
	pair_unlock(p);
	expect_messages(test, p);
	expect_connections(test, p, 2);
}

static void frames_whose_ack_was_lost_arrive_once(struct kunit *test)
{
	const u32 count = AMRDMA_WINDOW / 2 + 3;
	struct pair *p = test->priv;
	struct amrdma_lane *a = lane_of(&p->a);

	lane_deafen(a);
	pair_lock(p);
	messages_send(&p->a, count);
	pair_unlock(p);
	KUNIT_EXPECT_TRUE(test, EVENTUALLY(READ_ONCE(p->b.received) == count));
	KUNIT_EXPECT_GE(test, a->tx.built - a->tx.acked, count);
	lane_break_and_listen(a);
	pair_lock(p);
	messages_send(&p->a, MESSAGES);
	pair_unlock(p);
	expect_messages(test, p);
	expect_connections(test, p, 2);
}

/* End b has been made to disagree with end a. Unlocks the pair. */
static void expect_frame_refused(struct kunit *test, struct pair *p)
{
	messages_send(&p->a, 1);
	pair_unlock(p);
	AWAIT(test, READ_ONCE(p->b.detached) || READ_ONCE(p->b.received));
	pair_lock(p);
	KUNIT_EXPECT_EQ(test, p->b.error, -ENOLINK);
	KUNIT_EXPECT_EQ(test, p->b.received, 0);
	pair_unlock(p);
}

static void a_frame_out_of_sequence_kills_the_lane(struct kunit *test)
{
	struct pair *p = test->priv;

	pair_lock(p);
	lane_of(&p->a)->buffers.released += 20;
	lane_of(&p->a)->tx.acked += 20;
	lane_of(&p->a)->tx.posted += 20;
	lane_of(&p->a)->tx.built += 20;
	expect_frame_refused(test, p);
}

static void an_ack_of_unsent_frames_kills_the_lane(struct kunit *test)
{
	struct pair *p = test->priv;

	pair_lock(p);
	lane_of(&p->a)->rx.received += 20;
	expect_frame_refused(test, p);
}

static void a_frame_without_credit_kills_the_lane(struct kunit *test)
{
	struct pair *p = test->priv;
	struct amrdma_lane *b = lane_of(&p->b);

	pair_lock(p);
	b->rx.acked = b->rx.received - AMRDMA_WINDOW;
	/* Or end b could return the credits before the frame arrives. */
	b->tx.may_send = false;
	expect_frame_refused(test, p);
}

static void too_small_a_window_kills_the_lane(struct kunit *test)
{
	struct pair *p = test->priv;
	struct amrdma_qp *qp;

	pair_lock(p);
	qp = amrdma_lane_qp(lane_of(&p->a));
	qp->recv_count = AMRDMA_WINDOW_MIN - 1;
	messages_send(&p->a, 1);
	qp->recv_count = AMRDMA_WINDOW;
	expect_frame_refused(test, p);
}

static void pieces_move(struct kunit *test, enum amrdma_transfer_op op)
{
	struct pair *p = test->priv;

	pair_lock(p);
	pieces_ask(&p->a, op);
	KUNIT_EXPECT_EQ(test, p->a.asked, AMRDMA_PIECES);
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
	amrdma_lane_break(lane_of(&p->b));
	pair_unlock(p);
	expect_pieces(test, p);
	KUNIT_EXPECT_EQ(test, p->a.pieces_repeated, AMRDMA_PIECES);
	KUNIT_EXPECT_EQ(test, p->b.pieces_resolved, TEST_PIECES);
}

static void dones_lose(struct kunit *test, struct pair *p, enum amrdma_transfer_op op)
{
	struct amrdma_lane *a = lane_of(&p->a), *b = lane_of(&p->b);
	const u32 all = PIECES_START + AMRDMA_PIECES;

	lane_deafen(a);
	pair_lock(p);
	pieces_ask(&p->a, op);
	pair_unlock(p);
	KUNIT_EXPECT_TRUE(test, EVENTUALLY(READ_ONCE(b->pieces.remote.reported) == all));
	lane_break_and_listen(a);
	expect_pieces(test, p);
	KUNIT_EXPECT_EQ(test, p->a.pieces_repeated, AMRDMA_PIECES);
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
	KUNIT_EXPECT_EQ(test, p->b.pieces_resolved, TEST_PIECES + AMRDMA_PIECES);
}

static void a_greeting_with_impossible_counts_is_refused(struct kunit *test)
{
	struct pair *p = test->priv;
	struct amrdma_lane *a = lane_of(&p->a);

	pair_lock(p);
	messages_send(&p->a, MESSAGES);
	amrdma_lane_kill(a);
	KUNIT_EXPECT_EQ(test, amrdma_frames_resume(a, a->tx.acked - 1, AMRDMA_WINDOW), -EPROTO);
	KUNIT_EXPECT_EQ(test, amrdma_frames_resume(a, a->tx.built + 1, AMRDMA_WINDOW), -EPROTO);
	KUNIT_EXPECT_EQ(test, amrdma_frames_resume(a, a->tx.built, AMRDMA_WINDOW), 0);
	KUNIT_EXPECT_EQ(test, amrdma_pieces_resume(a, PIECES_START + 1), -EPROTO);
	KUNIT_EXPECT_EQ(test, amrdma_pieces_resume(a, PIECES_START + AMRDMA_PIECES), -EPROTO);
	KUNIT_EXPECT_EQ(test, amrdma_pieces_resume(a, PIECES_START - AMRDMA_PIECES - 1), -EPROTO);
	KUNIT_EXPECT_EQ(test, amrdma_pieces_resume(a, PIECES_START - AMRDMA_PIECES), 0);
	pair_unlock(p);
}

/* As the load would, but so that it lasts until a case sends much. */
static void pair_set_busy(struct pair *p, bool busy)
{
	struct amrdma_lane *lanes[] = { lane_of(&p->a), lane_of(&p->b) };
	int i;

	pair_lock(p);
	for (i = 0; i < ARRAY_SIZE(lanes); i++) {
		lanes[i]->window.busy = busy;
		lanes[i]->window.load = 0;
		lanes[i]->window.quiet_ticks = 1000;
		amrdma_window_tick(lanes[i]);
		amrdma_frames_ping(lanes[i]);
		amrdma_frames_send(lanes[i], AMRDMA_BUDGET);
	}
	pair_unlock(p);
}

/* Whether each end has heard that the other has this window, and has buffers to match. */
static bool pair_has_windows(struct pair *p, u32 window)
{
	struct amrdma_lane *a = lane_of(&p->a), *b = lane_of(&p->b);
	u32 buffers = window == AMRDMA_WINDOW ? window : 1;
	bool has;

	pair_lock(p);
	has = a->tx.window == window && b->tx.window == window &&
	      a->buffers.count == buffers && b->buffers.count == buffers;
	pair_unlock(p);
	return has;
}

static void a_window_shrinks_and_grows_again_with_nothing_lost(struct kunit *test)
{
	struct pair *p = test->priv;

	pair_set_busy(p, false);
	AWAIT(test, pair_has_windows(p, AMRDMA_WINDOW_MIN));
	pair_lock(p);
	messages_send(&p->a, 4 * MESSAGES);
	KUNIT_EXPECT_LT(test, p->a.sent, AMRDMA_WINDOW_MIN);
	pair_unlock(p);
	expect_messages(test, p);
	AWAIT(test, pair_has_windows(p, AMRDMA_WINDOW));
	expect_connections(test, p, 1);
}

static void a_quiet_lane_takes_a_whole_window_when_it_resumes(struct kunit *test)
{
	struct pair *p = test->priv;

	pair_lock(p);
	messages_send(&p->a, MESSAGES);
	lane_of(&p->b)->window.busy = false;
	amrdma_lane_break(lane_of(&p->a));
	amrdma_lane_break(lane_of(&p->b));
	pair_unlock(p);
	expect_messages(test, p);
	expect_connections(test, p, 2);
}

static void bye_send(struct test_client *end)
{
	amrdma_client_detach(&end->base, 0);
	amrdma_leave_start(lane_of(end));
	amrdma_frames_send(lane_of(end), AMRDMA_BUDGET);
}

static void crossing_byes_close_the_connection(struct kunit *test)
{
	struct pair *p = test->priv;

	pair_lock(p);
	bye_send(&p->a);
	bye_send(&p->b);
	pair_unlock(p);
	AWAIT(test, amrdma_lane_dead(lane_of(&p->a)) && amrdma_lane_dead(lane_of(&p->b)));
	expect_connections(test, p, 1);
}

static void a_lost_bye_goes_again_and_gets_its_stay(struct kunit *test)
{
	struct pair *p = test->priv;

	pair_lock(p);
	bye_send(&p->a);
	KUNIT_EXPECT_FALSE(test, amrdma_lane_usable(lane_of(&p->a)));
	amrdma_lane_break(lane_of(&p->b));
	pair_unlock(p);
	AWAIT(test, amrdma_lane_usable(lane_of(&p->a)));
	expect_connections(test, p, 2);
}

/* Renumbers what @from sends to @to. The frames that it keeps have arrived, so none goes again. */
static void counters_move(struct amrdma_lane *from, struct amrdma_lane *to)
{
	u32 shift = FRAMES_START - from->tx.built;

	/* They were all short, and so hold no large buffer. */
	memset(from->buffers.kept, AMRDMA_SEND_BUFFERS - 1, sizeof(from->buffers.kept));
	from->buffers.released += shift;
	from->tx.acked += shift;
	from->tx.posted += shift;
	from->tx.built += shift;
	to->rx.received += shift;
	to->rx.acked += shift;

	from->pieces.own.asked = PIECES_START;
	from->pieces.own.asked_here = PIECES_START;
	from->pieces.own.done = PIECES_START;
	from->pieces.own.retired = PIECES_START;
	to->pieces.remote.ever_received = PIECES_START;
	to->pieces.remote.received = PIECES_START;
	to->pieces.remote.started = PIECES_START;
	to->pieces.remote.moved = PIECES_START;
	to->pieces.remote.reported = PIECES_START;
}

/* Returns false while a frame is on its way. */
static bool pair_move_counters(struct pair *p)
{
	struct amrdma_lane *a = lane_of(&p->a), *b = lane_of(&p->b);
	bool quiet;

	pair_lock(p);
	quiet = a->tx.built == b->rx.received && b->tx.built == a->rx.received;
	if (quiet) {
		counters_move(a, b);
		counters_move(b, a);
	}
	pair_unlock(p);
	return quiet;
}

static void pair_release(void *arg)
{
	struct pair *p = arg;

	amrdma_table_exit();
	amrdma_client_destroy(&p->a.base);
	amrdma_client_destroy(&p->b.base);
}

static struct amrdma_region *region_make_random(struct kunit *test, u32 page_offset)
{
	struct amrdma_region *region = test_region(test, page_offset, REGION_SIZE, 0);
	void *data = test_alloc(test, REGION_SIZE);

	get_random_bytes(data, REGION_SIZE);
	amrdma_region_write(region, 0, data, REGION_SIZE);
	return region;
}

static int pair_init(struct kunit *test)
{
	struct pair *p = test_alloc(test, sizeof(*p));
	int err;

	test->priv = p;
	p->a.region = region_make_random(test, 0);
	p->b.region = region_make_random(test, 100);
	p->a.open_due = true;
	test_clients_install(&p->b);
	/* After the regions, so that the lanes go first. */
	test_defer(test, pair_release, p);
	test_client_init(test, &p->a, NULL);
	test_client_init(test, &p->b, NULL);

	WRITE_ONCE(amrdma_local_bypass, false);
	err = amrdma_route_attach(&p->a.base, &test_loopback, 0, p->a.region->user);
	WRITE_ONCE(amrdma_local_bypass, true);
	KUNIT_ASSERT_EQ(test, err, 0);
	AWAIT(test, lane_of(&p->b) || READ_ONCE(p->a.detached));
	KUNIT_ASSERT_EQ(test, p->a.error, 0);
	KUNIT_ASSERT_NOT_NULL(test, lane_of(&p->b));
	pair_set_busy(p, true);
	AWAIT(test, pair_has_windows(p, AMRDMA_WINDOW));
	AWAIT(test, pair_move_counters(p));
	return 0;
}

static struct kunit_case lane_cases[] = {
	KUNIT_CASE(a_sender_keeps_its_last_credit),
	KUNIT_CASE(both_ends_out_of_credits_go_on),
	KUNIT_CASE(lost_frames_go_again_across_the_wrap),
	KUNIT_CASE(frames_whose_ack_was_lost_arrive_once),
	KUNIT_CASE(a_frame_out_of_sequence_kills_the_lane),
	KUNIT_CASE(an_ack_of_unsent_frames_kills_the_lane),
	KUNIT_CASE(a_frame_without_credit_kills_the_lane),
	KUNIT_CASE(too_small_a_window_kills_the_lane),
	KUNIT_CASE(puts_cross_the_wrap),
	KUNIT_CASE(gets_cross_the_wrap),
	KUNIT_CASE(lost_pieces_are_asked_for_again),
	KUNIT_CASE(a_put_whose_done_was_lost_moves_once),
	KUNIT_CASE(a_get_whose_done_was_lost_moves_again),
	KUNIT_CASE(a_greeting_with_impossible_counts_is_refused),
	KUNIT_CASE(a_window_shrinks_and_grows_again_with_nothing_lost),
	KUNIT_CASE(a_quiet_lane_takes_a_whole_window_when_it_resumes),
	KUNIT_CASE(crossing_byes_close_the_connection),
	KUNIT_CASE(a_lost_bye_goes_again_and_gets_its_stay),
	{}
};

static struct kunit_suite lane_suite = {
	.name = "amrdma_lane",
	.suite_init = test_process_init,
	.init = pair_init,
	.test_cases = lane_cases,
};

kunit_test_suite(lane_suite);
