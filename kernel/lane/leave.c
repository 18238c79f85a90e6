// SPDX-License-Identifier: GPL-2.0
/*
 * Closing a lane that has no flows, by agreement, since an OPEN may be on its way.
 *
 * A side that says BYE opens no flow until it has the reply. The reply is STAY if the other
 * side has a flow by then, and otherwise BYE. Whoever gets a BYE after sending its own
 * disconnects. selftests/faults/bye.pml models this.
 */
#include "base/node.h"
#include "lane/lane.h"

bool amrdma_lane_unused(const struct amrdma_lane *lane)
{
	lockdep_assert_held(&lane->lock);
	return RB_EMPTY_ROOT(&lane->clients.tree) && amrdma_pieces_idle(&lane->pieces);
}

/* Says BYE in the next frame, if the lane is unused. */
void amrdma_leave_start(struct amrdma_lane *lane)
{
	struct amrdma_lane_leave *leave = &lane->leave;

	/* One frame cannot both refuse a BYE and say another. */
	if (leave->leaving || leave->flags_due & AMRDMA_FRAME_STAY || !amrdma_lane_unused(lane))
		return;
	WRITE_ONCE(leave->leaving, true);
	leave->flags_due |= AMRDMA_FRAME_BYE;
}

static void stay_receive(struct amrdma_lane *lane)
{
	WRITE_ONCE(lane->leave.leaving, false);
	lane->leave.flags_due &= ~AMRDMA_FRAME_BYE;
	lane->leave.peer_leaving = false;
	amrdma_clients_note_use(lane);
	/* A dial may be waiting for the lane to be usable again. */
	wake_up_all(&amrdma_lanes_wait);
}

static void bye_receive(struct amrdma_lane *lane)
{
	struct amrdma_lane_leave *leave = &lane->leave;

	/* This side's BYE has gone, so both have agreed. */
	if (leave->leaving && !(leave->flags_due & AMRDMA_FRAME_BYE)) {
		amrdma_lane_kill(lane);
		return;
	}
	amrdma_leave_start(lane);
	leave->peer_leaving = leave->leaving;
	if (!leave->leaving)
		leave->flags_due |= AMRDMA_FRAME_STAY;
}

/* Takes the flags of a frame after its messages, which may have closed the last flow. */
void amrdma_leave_receive(struct amrdma_lane *lane, u32 flags)
{
	lockdep_assert_held(&lane->lock);
	if (flags & AMRDMA_FRAME_STAY)
		stay_receive(lane);
	if (flags & AMRDMA_FRAME_BYE)
		bye_receive(lane);
}

/* For a new frame, which is kept until it is acknowledged. So the flags then count as sent. */
u32 amrdma_leave_take_flags(struct amrdma_lane *lane)
{
	u32 flags = lane->leave.flags_due;

	lockdep_assert_held(&lane->lock);
	lane->leave.flags_due = 0;
	return flags;
}
