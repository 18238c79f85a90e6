// SPDX-License-Identifier: GPL-2.0
/*
 * A lane's frames: their sequence, their credits, and sending them again on a new connection.
 *
 * The other side has a window of receives posted, and reposts each at once or shrinks its window.
 * So acknowledgments return credits, and no SEND ever finds the receive queue empty.
 * A frame stays in its buffer until it is acknowledged, so flows never notice a broken
 * connection. selftests/faults/link.pml models this.
 */
#include <linux/bitfield.h>

#include "base/parse.h"
#include "base/trace.h"
#include "lane/lane.h"

/* Takes @ack, which must be for frames before @end. */
static int tx_take_ack(struct amrdma_lane_tx *tx, u32 ack, u32 end)
{
	if (ack - tx->acked > end - tx->acked)
		return -EPROTO;
	tx->acked = ack;
	return 0;
}

static int tx_take_window(struct amrdma_lane_tx *tx, u32 window)
{
	tx->window = min_t(u32, window, AMRDMA_WINDOW);
	return window < AMRDMA_WINDOW_MIN ? -EPROTO : 0;
}

/* Starts on a new connection, whose greeting gave @received and @window. */
int amrdma_frames_resume(struct amrdma_lane *lane, u32 received, u32 window)
{
	struct amrdma_lane_tx *tx = &lane->tx;
	int err = tx_take_ack(tx, received, tx->built);

	lockdep_assert_held(&lane->lock);
	tx->posted = tx->acked;
	/* This side's greeting has acknowledged them all. */
	lane->rx.acked = lane->rx.received;
	/* Any other lane keeps the lesser of the first two greetings' windows, both ways. */
	if (lane->elastic || !tx->window)
		tx_take_window(tx, window);
	lane->rx.window = lane->elastic ? amrdma_lane_qp(lane)->recv_count : tx->window;
	WRITE_ONCE(lane->poller.armed, false);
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
	if (rx->received - rx->acked >= rx->window)
		return -EPROTO;
	err = tx_take_ack(&lane->tx, le32_to_cpu(frame->ack), lane->tx.posted);
	flags = le32_to_cpu(frame->flags);
	if (!err && lane->elastic)
		err = tx_take_window(&lane->tx, FIELD_GET(AMRDMA_FRAME_WINDOW, flags));
	if (err)
		return err;

	trace_amrdma_frame_receive(lane->entry.number, rx->received, size);
	atomic64_inc(&rx->frame_count);
	atomic64_add(size, &rx->byte_count);
	rx->received++;
	lane->tx.may_send = true;
	amrdma_table_note_frame(lane);
	amrdma_window_count(lane, size);

	err = amrdma_mux_receive(lane, frame + 1, size - sizeof(*frame),
				 flags & AMRDMA_FRAME_RESENT);
	if (err)
		return err;
	if (flags & AMRDMA_FRAME_PING)
		lane->tx.frame_due = true;
	amrdma_leave_receive(lane, flags);
	return 0;
}

/* A new connection does not cure a wrong peer. The connection knows any other cause better. */
static void lane_fail(struct amrdma_lane *lane, int err)
{
	if (err == -EPROTO)
		amrdma_lane_give_up(lane, AMRDMA_CAUSE(PROTOCOL));
	else
		amrdma_lane_break(lane, AMRDMA_CAUSE(POST, .error = -err));
}

/* Returns -EAGAIN once the CQ is empty, 0 if the budget ran out first, or an error. */
static int frames_poll(struct amrdma_lane *lane, struct amrdma_qp *qp)
{
	const struct amrdma_wire_frame *frame;
	const void *data;
	int budget, ret;

	for (budget = AMRDMA_BUDGET; budget; budget--) {
		ret = amrdma_qp_poll(qp, &data);
		if (ret < 0)
			return ret;
		frame = data;
		ret = frame_receive(lane, frame, ret);
		if (ret)
			return ret;
		/* Before any frame can acknowledge this one, since that returns its credit. */
		ret = amrdma_window_repost(lane, le32_to_cpu(frame->flags) & AMRDMA_FRAME_RESENT);
		if (ret)
			return ret;
	}
	return 0;
}

/* For a CQ found empty. Returns false if it has to be polled again. */
static bool cq_leave(struct amrdma_lane *lane, struct amrdma_qp *qp)
{
	/* A process that polls saves the interrupts, and comes here again when it leaves. */
	if (atomic_read(&lane->poller.present))
		return true;
	/* First, so that the event that ends this arming is sure to clear it. */
	WRITE_ONCE(lane->poller.armed, true);
	if (amrdma_qp_arm(qp))
		return true;
	/* Some drivers do not arm a CQ that is not empty. */
	WRITE_ONCE(lane->poller.armed, false);
	return false;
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
	else if (!ret || !cq_leave(lane, qp))
		amrdma_lane_poll_soon(lane);
}

/* Whether the other side is short enough of credits to be sent a frame for their sake. */
static bool rx_owes_credits(const struct amrdma_lane *lane)
{
	return lane->rx.received - lane->rx.acked >= lane->rx.window / 2;
}

/* The last credit is kept for returning credits, so that both sides never starve at once. */
static bool tx_has_credit(const struct amrdma_lane *lane)
{
	s32 credits = lane->tx.window - (lane->tx.built - lane->tx.acked);

	return credits >= (rx_owes_credits(lane) ? 1 : 2);
}

/* Returns whether messages are due and have a large buffer. An acknowledgment frees one. */
static bool tx_has_messages(struct amrdma_lane *lane)
{
	struct amrdma_lane_tx *tx = &lane->tx;
	bool due = amrdma_mux_due(lane), starved = due && !lane->buffers.unused;

	/* The other side does not know how few there are, and may see no reason to acknowledge. */
	if (starved && !tx->starved && lane->buffers.count < AMRDMA_WINDOW)
		tx->ping_due = true;
	tx->starved = starved;
	return due && !starved;
}

/* Returns a new frame, NULL if none can or need go, or an error. */
static struct amrdma_wire_frame *frame_build(struct amrdma_lane *lane)
{
	struct amrdma_lane_tx *tx = &lane->tx;
	bool messages = tx_has_messages(lane);
	bool due = rx_owes_credits(lane) || tx->frame_due || tx->ping_due || lane->leave.flags_due;
	struct amrdma_wire_frame *frame;
	int size = 0;
	u32 flags;

	if (!due && !messages)
		return NULL;
	if (!tx_has_credit(lane)) {
		atomic64_add(!tx->stalled, &tx->credit_stalls);
		tx->stalled = true;
		return NULL;
	}
	tx->stalled = false;
	/* Lazy clients ride along even when no message is due. */
	frame = amrdma_buffers_begin(lane, tx->built, lane->buffers.unused);
	if (lane->buffers.unused)
		size = amrdma_mux_fill(lane, frame + 1);
	if (size < 0)
		return ERR_PTR(size);
	if (!size && !due)
		return NULL;

	flags = amrdma_leave_take_flags(lane);
	if (tx->ping_due)
		flags |= AMRDMA_FRAME_PING;
	tx->ping_due = false;
	size += sizeof(*frame);
	frame->seq = cpu_to_le32(tx->built);
	frame->size = cpu_to_le32(size);
	frame->flags = cpu_to_le32(flags);
	amrdma_window_count(lane, size);
	return amrdma_buffers_keep(lane, tx->built++, frame, size);
}

/* A resent frame is given these afresh too, as its old ones would go backwards. */
static void frame_return_credits(struct amrdma_lane *lane, struct amrdma_wire_frame *frame)
{
	struct amrdma_lane_rx *rx = &lane->rx;

	rx->acked = rx->received;
	frame->ack = cpu_to_le32(rx->acked);
	if (lane->elastic) {
		rx->window = amrdma_lane_qp(lane)->recv_count;
		le32p_replace_bits(&frame->flags, rx->window, AMRDMA_FRAME_WINDOW);
	}
}

/* Sends the next kept frame, or a new one. Returns 1 if one went, 0 if not, or an error. */
static int frame_send(struct amrdma_lane *lane)
{
	struct amrdma_qp *qp = amrdma_lane_qp(lane);
	struct amrdma_lane_tx *tx = &lane->tx;
	/* An acknowledgment can overtake the completion of a send, which then polls again. */
	u32 held = max(tx->posted - tx->acked, qp->sends_posted - qp->sends_done);
	struct amrdma_wire_frame *frame;
	u32 size;

	amrdma_buffers_release(lane, tx->posted - held);
	if (!tx->may_send || qp->sends_posted - qp->sends_done == AMRDMA_SENDS_MAX)
		return 0;
	if (tx->posted == tx->built) {
		frame = frame_build(lane);
		if (IS_ERR_OR_NULL(frame))
			return PTR_ERR(frame);
	} else {
		frame = amrdma_buffers_frame(lane, tx->posted);
		frame->flags |= cpu_to_le32(AMRDMA_FRAME_RESENT);
	}
	frame_return_credits(lane, frame);
	tx->frame_due = false;

	size = le32_to_cpu(frame->size);
	trace_amrdma_frame_send(lane->entry.number, tx->posted, size);
	atomic64_inc(&tx->frame_count);
	atomic64_add(size, &tx->byte_count);
	return amrdma_buffers_send(lane, tx->posted++, size) ?: 1;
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

	/* The worker's copy may have left a piece behind it that is quick to start. */
	if (amrdma_pieces_start(lane))
		amrdma_pieces_advance(lane);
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
