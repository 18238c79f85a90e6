// SPDX-License-Identifier: GPL-2.0
/*
 * A lane's frames: their sequence, their credits, and sending them again on a new connection.
 *
 * The other side has a window of receives posted, and reposts each at once. So a frame's
 * acknowledgment is also the credit for another, and no SEND ever finds the receive queue empty.
 * A frame stays in its buffer until it is acknowledged, so flows never notice a broken
 * connection. selftests/faults/link.pml models this.
 */
#define pr_fmt(fmt) KBUILD_MODNAME ": " fmt

#include <linux/slab.h>

#include "base/parse.h"
#include "base/trace.h"
#include "lane/lane.h"

/* On failure too, call amrdma_frames_free(). */
int amrdma_frames_alloc(struct amrdma_lane *lane)
{
	int i;

	for (i = 0; i < AMRDMA_WINDOW; i++) {
		lane->tx.frames[i] = amrdma_frame_alloc();
		if (!lane->tx.frames[i])
			return -ENOMEM;
	}
	return 0;
}

void amrdma_frames_free(struct amrdma_lane *lane)
{
	int i;

	for (i = 0; i < AMRDMA_WINDOW; i++)
		kfree(lane->tx.frames[i]);
}

/* Lets go of the frames before @ack, which must be among those before @end. */
static int tx_take_ack(struct amrdma_lane_tx *tx, u32 ack, u32 end)
{
	u32 count = ack - tx->acked;

	if (count > end - tx->acked)
		return -EPROTO;
	tx->acked = ack;
	/* The window does not divide 2^32, so the index cannot be derived from the count. */
	tx->first_kept = (tx->first_kept + count) % AMRDMA_WINDOW;
	return 0;
}

/* Starts on a new connection, whose greeting said how many frames had been @received. */
int amrdma_frames_resume(struct amrdma_lane *lane, u32 received)
{
	struct amrdma_lane_tx *tx = &lane->tx;
	int err = tx_take_ack(tx, received, tx->built);

	lockdep_assert_held(&lane->lock);
	tx->posted = tx->acked;
	/* This side's greeting has acknowledged them all. */
	lane->rx.acked = lane->rx.received;
	/* Until the dialler has taken the greeting, it is one receive short. So it sends first. */
	tx->may_send = lane->dialled;
	tx->frame_due |= lane->dialled;
	return err;
}

/* Has the next frame ask for one in return. The caller sends it. */
void amrdma_frames_ping(struct amrdma_lane *lane)
{
	lockdep_assert_held(&lane->lock);
	lane->tx.ping_due = true;
}

static int frame_receive(struct amrdma_lane *lane, const struct amrdma_wire_frame *frame, u32 size)
{
	struct amrdma_lane_rx *rx = &lane->rx;
	u32 flags;
	int err;

	if (!amrdma_parse_frame(frame, size) || le32_to_cpu(frame->seq) != rx->received)
		return -EPROTO;
	/* The other side had no credit for it. */
	if (rx->received - rx->acked >= lane->window)
		return -EPROTO;
	err = tx_take_ack(&lane->tx, le32_to_cpu(frame->ack), lane->tx.posted);
	if (err)
		return err;

	trace_amrdma_frame_receive(lane->entry.number, rx->received, size);
	atomic64_inc(&rx->frame_count);
	atomic64_add(size, &rx->byte_count);
	rx->received++;
	lane->tx.may_send = true;
	amrdma_table_note_frame(lane);

	flags = le32_to_cpu(frame->flags);
	err = amrdma_mux_receive(lane, frame + 1, size - sizeof(*frame),
				 flags & AMRDMA_FRAME_RESENT);
	if (err || !flags)
		return err;
	if (flags & AMRDMA_FRAME_PING)
		lane->tx.frame_due = true;
	amrdma_leave_receive(lane, flags);
	return 0;
}

/* A new connection cures neither a wrong peer nor a device that has gone. */
static void lane_fail(struct amrdma_lane *lane, int err)
{
	if (err == -EPROTO)
		pr_notice_ratelimited("dropping the link to %pI6c, which broke the protocol\n",
				      lane->addr.ip);
	if (err == -EPROTO || err == -ENODEV)
		amrdma_lane_kill(lane);
	else
		amrdma_lane_break(lane);
}

/* Returns -EAGAIN once the CQ is empty, 0 if the budget ran out first, or an error. */
static int frames_poll(struct amrdma_lane *lane, struct amrdma_qp *qp)
{
	const void *frame;
	int budget, ret;

	for (budget = AMRDMA_BUDGET; budget; budget--) {
		ret = amrdma_qp_poll(qp, &frame);
		if (ret < 0)
			return ret;
		ret = frame_receive(lane, frame, ret);
		if (ret)
			return ret;
		/* Before any frame can acknowledge this one, since that returns its credit. */
		ret = amrdma_qp_repost(qp);
		if (ret)
			return ret;
	}
	return 0;
}

/* Takes what has arrived on a running lane, and makes sure that someone polls it again. */
void amrdma_frames_receive(struct amrdma_lane *lane)
{
	/* Read first: frames that came before a disconnect still count. */
	int ended = amrdma_conn_reached(lane->heal.conn, AMRDMA_CONN_NEW);
	struct amrdma_qp *qp = amrdma_lane_qp(lane);
	int ret;

	lockdep_assert_held(&lane->lock);
	ret = frames_poll(lane, qp);
	amrdma_pieces_advance(lane);
	/* A device's removal must not wait for a stream of frames to pause. */
	if (ended == -ENODEV || (ended < 0 && ret == -EAGAIN))
		lane_fail(lane, ended);
	else if (ret && ret != -EAGAIN)
		lane_fail(lane, ret);
	else if (!ret || !(amrdma_busy_defer(lane) || amrdma_qp_arm(qp)))
		amrdma_lane_poll_soon(lane);
}

/* Whether the other side is short enough of credits to be sent a frame for their sake. */
static bool rx_owes_credits(const struct amrdma_lane *lane)
{
	return lane->rx.received - lane->rx.acked >= lane->window / 2;
}

/* The last credit is kept for returning credits, so that both sides never starve at once. */
static bool tx_has_credit(const struct amrdma_lane *lane)
{
	u32 credits = lane->window - (lane->tx.built - lane->tx.acked);

	return credits >= (rx_owes_credits(lane) ? 1 : 2);
}

/* Returns 1 if it made a frame, 0 if none can or need go, or an error. */
static int frame_build(struct amrdma_lane *lane, u32 index)
{
	struct amrdma_lane_tx *tx = &lane->tx;
	bool due = rx_owes_credits(lane) || tx->frame_due || tx->ping_due || lane->leave.flags_due;
	struct amrdma_wire_frame *frame;
	u32 flags;
	int size;

	if (!due && !amrdma_mux_due(lane))
		return 0;
	if (!tx_has_credit(lane)) {
		atomic64_add(!tx->stalled, &tx->credit_stalls);
		tx->stalled = true;
		return 0;
	}
	tx->stalled = false;
	/* An acknowledgment can overtake the completion of the send, which then polls again. */
	frame = amrdma_qp_send_buffer(amrdma_lane_qp(lane), index);
	if (!frame)
		return 0;
	size = amrdma_mux_fill(lane, frame + 1);
	if (size < 0 || (!size && !due))
		return size;

	flags = amrdma_leave_take_flags(lane);
	if (tx->ping_due)
		flags |= AMRDMA_FRAME_PING;
	tx->ping_due = false;
	frame->seq = cpu_to_le32(tx->built++);
	frame->size = cpu_to_le32(sizeof(*frame) + size);
	frame->flags = cpu_to_le32(flags);
	return 1;
}

/* Sends the next kept frame, or a new one. Returns 1 if one went, 0 if not, or an error. */
static int frame_send(struct amrdma_lane *lane)
{
	struct amrdma_lane_tx *tx = &lane->tx;
	u32 index = (tx->first_kept + (tx->posted - tx->acked)) % AMRDMA_WINDOW;
	struct amrdma_wire_frame *frame = tx->frames[index];
	struct amrdma_qp *qp = amrdma_lane_qp(lane);
	u32 size;
	int ret;

	if (!tx->may_send)
		return 0;
	if (tx->posted == tx->built) {
		ret = frame_build(lane, index);
		if (ret <= 0)
			return ret;
	} else if (amrdma_qp_send_buffer(qp, index)) {
		frame->flags |= cpu_to_le32(AMRDMA_FRAME_RESENT);
	} else {
		return 0;
	}
	/* A resent frame gets a current acknowledgment too, as its old one would go backwards. */
	frame->ack = cpu_to_le32(lane->rx.received);
	lane->rx.acked = lane->rx.received;
	tx->frame_due = false;

	size = le32_to_cpu(frame->size);
	trace_amrdma_frame_send(lane->entry.number, tx->posted, size);
	atomic64_inc(&tx->frame_count);
	atomic64_add(size, &tx->byte_count);
	tx->posted++;
	return amrdma_qp_send(qp, index, size) ?: 1;
}

/* Returns as frame_send() does. Pieces start after the frame, so that a DONE gets ahead of them. */
static int remote_step(struct amrdma_lane *lane)
{
	int ret = frame_send(lane);

	if (ret < 0 || !amrdma_pieces_start(lane))
		return ret;
	/* A piece with nothing to move has no completion to end it. */
	amrdma_pieces_advance(lane);
	return 1;
}

/* The same for a local lane, which needs no credits, since it takes each frame at once. */
static int local_step(struct amrdma_lane *lane)
{
	int size, err;

	if (!amrdma_mux_due(lane))
		return 0;
	/* Only registering memory can fail, and a local lane registers none. */
	size = amrdma_mux_fill(lane, lane->local_frame);
	err = amrdma_mux_receive(lane, lane->local_frame, size, false);
	amrdma_pieces_start(lane);
	amrdma_pieces_advance(lane);
	return err ?: 1;
}

/* Leaves whatever is beyond @budget frames to the lane's worker. */
void amrdma_frames_send(struct amrdma_lane *lane, int budget)
{
	int ret = 1;

	lockdep_assert_held(&lane->lock);
	if (!amrdma_lane_running(lane))
		return;
	for (; budget && ret > 0; budget--)
		ret = amrdma_lane_local(lane) ? local_step(lane) : remote_step(lane);
	if (ret < 0)
		lane_fail(lane, ret);
	else if (ret)
		amrdma_lane_poll_soon(lane);
}
