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
#include "link/link.h"
#include "pair.h"

void pair_lock(struct pair *p)
{
	amrdma_lock(&lane_of(&p->a)->lock);
	spin_lock_nested(&lane_of(&p->b)->lock, SINGLE_DEPTH_NESTING);
}

void pair_unlock(struct pair *p)
{
	spin_unlock(&lane_of(&p->b)->lock);
	amrdma_unlock(&lane_of(&p->a)->lock);
}

/* Stands in for a poller that never polls, so that @lane takes no frames without its lock held. */
void lane_deafen(struct amrdma_lane *lane)
{
	atomic_set(&lane->poller.present, 1);
	flush_work(&lane->window.grow_work);
	flush_work(&lane->move_work);
	flush_work(&lane->poll_work);
}

void lane_break_and_listen(struct amrdma_lane *lane)
{
	amrdma_lock(&lane->lock);
	amrdma_lane_break(lane, AMRDMA_CAUSE(NONE));
	atomic_set(&lane->poller.present, 0);
	amrdma_unlock(&lane->lock);
}

/* Under the lock: sends all that the credits allow. */
void end_send(struct test_client *end)
{
	amrdma_client_schedule(&end->base, AMRDMA_READY);
	amrdma_frames_send(lane_of(end), 2 * AMRDMA_WINDOW);
}

/* Healing could hide a fault, such as a stall that the keepalive ends. */
void expect_connections(struct kunit *test, struct pair *p, int count)
{
	KUNIT_EXPECT_EQ(test, atomic64_read(&lane_of(&p->a)->heal.connections), count);
}

/* As the load would, but so that it lasts until a case sends much. */
void pair_set_busy(struct pair *p, bool busy)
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

/* Whether each end has heard that the other has this window, and has the memory to match. */
bool pair_has_windows(struct pair *p, u32 window)
{
	struct amrdma_lane *a = lane_of(&p->a), *b = lane_of(&p->b);
	u32 buffers = window == AMRDMA_WINDOW ? window : 1;
	u32 mrs = window == AMRDMA_WINDOW ? AMRDMA_PIECES_MANY : AMRDMA_PIECES;
	bool has;

	pair_lock(p);
	has = a->tx.window == window && b->tx.window == window &&
	      a->buffers.count == buffers && b->buffers.count == buffers &&
	      amrdma_lane_qp(a)->rkeys.mr_count == mrs;
	pair_unlock(p);
	return has;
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

int pair_init(struct kunit *test)
{
	struct pair *p = test_alloc(test, sizeof(*p));
	struct amrdma_wish wish = { .path.other = test_loopback };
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
	amrdma_addr_tidy(&wish.path.other);
	wish.node = amrdma_node_get(&init_net);
	err = amrdma_route_attach(&p->a.base, &wish, p->a.region->user);
	amrdma_node_put(wish.node);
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
