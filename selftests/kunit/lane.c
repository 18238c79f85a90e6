// SPDX-License-Identifier: GPL-2.0
/* The frames of a real lane: credits, windows, sending again, and leaving. */
#include "pair.h"

#define MESSAGES	(4 * AMRDMA_WINDOW)

static void messages_send(struct test_client *end, u32 count)
{
	end->to_send += count;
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

/* No frame of the pair's has been long, and each eighth one has a completion. */
static void short_frames_share_a_completion(struct kunit *test)
{
	struct pair *p = test->priv;
	struct amrdma_qp *qp;

	pair_lock(p);
	qp = amrdma_lane_qp(lane_of(&p->a));
	messages_send(&p->a, 2 * 8 - qp->sends_posted % 8 + 3);
	pair_unlock(p);
	expect_messages(test, p);
	AWAIT(test, READ_ONCE(qp->sends_posted) - READ_ONCE(qp->sends_done) < 8);
	KUNIT_EXPECT_EQ(test, READ_ONCE(qp->sends_done) % 8, 0);
	KUNIT_EXPECT_NE(test, READ_ONCE(qp->sends_done), READ_ONCE(qp->sends_posted));
}

static void lost_frames_go_again_across_the_wrap(struct kunit *test)
{
	struct pair *p = test->priv;

	pair_lock(p);
	messages_send(&p->a, MESSAGES);
	messages_send(&p->b, MESSAGES);
	amrdma_lane_break(lane_of(&p->a), AMRDMA_CAUSE(NONE));
	amrdma_lane_break(lane_of(&p->b), AMRDMA_CAUSE(NONE));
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
	KUNIT_EXPECT_EQ(test, amrdma_pieces_resume(a, PIECES_START + a->pieces_max), -EPROTO);
	KUNIT_EXPECT_EQ(test, amrdma_pieces_resume(a, PIECES_START - a->pieces_max - 1), -EPROTO);
	KUNIT_EXPECT_EQ(test, amrdma_pieces_resume(a, PIECES_START - a->pieces_max), 0);
	pair_unlock(p);
}

static void a_window_shrinks_and_grows_again_with_nothing_lost(struct kunit *test)
{
	struct pair *p = test->priv;

	pair_set_busy(p, false);
	AWAIT(test, pair_has_windows(p, AMRDMA_WINDOW_MIN));
	/* On a slow machine, ticks would find the load too low, or undo the growth too soon. */
	amrdma_keepalive_stop(lane_of(&p->a));
	amrdma_keepalive_stop(lane_of(&p->b));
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
	amrdma_lane_break(lane_of(&p->a), AMRDMA_CAUSE(NONE));
	amrdma_lane_break(lane_of(&p->b), AMRDMA_CAUSE(NONE));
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
	amrdma_lane_break(lane_of(&p->b), AMRDMA_CAUSE(NONE));
	pair_unlock(p);
	AWAIT(test, amrdma_lane_usable(lane_of(&p->a)));
	expect_connections(test, p, 2);
}

static struct kunit_case lane_cases[] = {
	KUNIT_CASE(a_sender_keeps_its_last_credit),
	KUNIT_CASE(both_ends_out_of_credits_go_on),
	KUNIT_CASE(short_frames_share_a_completion),
	KUNIT_CASE(lost_frames_go_again_across_the_wrap),
	KUNIT_CASE(frames_whose_ack_was_lost_arrive_once),
	KUNIT_CASE(a_frame_out_of_sequence_kills_the_lane),
	KUNIT_CASE(an_ack_of_unsent_frames_kills_the_lane),
	KUNIT_CASE(a_frame_without_credit_kills_the_lane),
	KUNIT_CASE(too_small_a_window_kills_the_lane),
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
