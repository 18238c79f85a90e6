// SPDX-License-Identifier: GPL-2.0
/* Building and parsing a link's frames, and counting its credits. */
#define pr_fmt(fmt) KBUILD_MODNAME ": " fmt

#include <linux/slab.h>

#include "lane/busy_poll.h"
#include "lane/frame.h"
#include "lane/heal.h"
#include "lane/keepalive.h"
#include "lane/table.h"
#include "base/parse.h"
#include "base/trace.h"

/* More than a frame has room for. Processes can make clients ready that add nothing to it. */
#define TURNS_MAX	2048

/* The answer to an OPEN that made no flow. */
struct refusal {
	struct list_head node;
	u64 id;
	enum amrdma_reason reason;
};

/* Returns a zeroed message header with room for @body behind it, or NULL. */
struct amrdma_wire_msg *amrdma_frame_add(struct amrdma_frame *frame, enum amrdma_msg_type type,
					 u64 id, size_t body)
{
	struct amrdma_wire_msg *msg = frame->pos;

	if (!amrdma_frame_fits(frame, body))
		return NULL;
	*msg = (struct amrdma_wire_msg) {
		.type = type,
		.size = cpu_to_le16(body),
		.flow = cpu_to_le64(id),
	};
	frame->pos += sizeof(*msg) + body;
	return msg;
}

static void free_refusal(struct amrdma_link *link, struct refusal *refusal)
{
	list_del(&refusal->node);
	link->refusal_count--;
	kfree(refusal);
}

void amrdma_frames_drop_refusals(struct amrdma_link *link)
{
	struct refusal *refusal, *next;

	lockdep_assert_held(&link->lock);
	list_for_each_entry_safe(refusal, next, &link->refusals, node)
		free_refusal(link, refusal);
}

static int receive_open(struct amrdma_link *link, u64 id, const struct amrdma_wire_msg *msg)
{
	enum amrdma_reason reason;
	struct refusal *refusal;

	reason = amrdma_client_accept(link, id, msg);
	if (!reason)
		return 0;
	if (link->refusal_count == AMRDMA_OPENING_MAX)
		return -EPROTO;
	/* Small and bounded. Failing would turn one user's mistake into a dead link. */
	refusal = kmalloc(sizeof(*refusal), GFP_KERNEL | __GFP_NOFAIL);
	refusal->id = id;
	refusal->reason = reason;
	list_add_tail(&refusal->node, &link->refusals);
	link->refusal_count++;
	return 0;
}

static int receive_message(struct amrdma_link *link, const struct amrdma_wire_msg *msg)
{
	u64 id = le64_to_cpu(msg->flow) ^ 1;
	struct amrdma_client *client = amrdma_link_find_client(link, id);

	if (msg->type == AMRDMA_MSG_OPEN)
		return client ? -EPROTO : receive_open(link, id, msg);
	if (msg->type == AMRDMA_MSG_PIECE)
		return amrdma_pieces_receive(link, client, msg);
	if (msg->type == AMRDMA_MSG_DONE)
		return amrdma_pieces_receive_done(link, msg);
	/* It crossed this side's CLOSE. */
	if (!client)
		return 0;
	if (client->opening)
		amrdma_link_answered(link, client);
	switch (amrdma_client_receive(client, msg)) {
	case AMRDMA_VIOLATION:
		return -EPROTO;
	case AMRDMA_FINISHED:
		amrdma_link_detach(link, client, 0);
		return 0;
	default:
		return 0;
	}
}

static int receive_messages(struct amrdma_link *link, const void *pos, size_t left, bool resent)
{
	int err = 0;

	while (left && !err) {
		const struct amrdma_wire_msg *msg = pos;
		size_t size = amrdma_parse_message(msg, left);

		if (!size)
			return -EPROTO;
		/* These two speak of memory that was lent on an earlier connection. */
		if (!resent || (msg->type != AMRDMA_MSG_PIECE && msg->type != AMRDMA_MSG_DONE))
			err = receive_message(link, msg);
		pos += size;
		left -= size;
	}
	return err;
}

/* Lets go of the frames before @ack, which must be among those sent before @end. */
static int take_ack(struct amrdma_link *link, u32 ack, u32 end)
{
	u32 count = ack - link->sent_acked;

	if (count > end - link->sent_acked)
		return -EPROTO;
	link->sent_acked = ack;
	link->first_kept = (link->first_kept + count) % AMRDMA_WINDOW;
	if (count)
		link->looks = 0;
	return 0;
}

/* Starts on a new connection, whose greeting said how many frames had been @received. */
int amrdma_frames_resume(struct amrdma_link *link, u32 received)
{
	int err = take_ack(link, received, link->sent);

	lockdep_assert_held(&link->lock);
	link->posted = link->sent_acked;
	link->received_acked = link->received;
	/* Until the dialler has taken the greeting, it is one receive short. */
	link->may_send = link->dialled;
	link->frame_due |= link->dialled;
	return err;
}

static int receive_frame(struct amrdma_link *link, const struct amrdma_wire_frame *frame, u32 size)
{
	u32 flags;
	int err;

	if (!amrdma_parse_frame(frame, size) || le32_to_cpu(frame->seq) != link->received ||
	    link->received - link->received_acked >= link->window ||
	    take_ack(link, le32_to_cpu(frame->ack), link->posted))
		return -EPROTO;

	trace_amrdma_frame_receive(link->number, link->received, size);
	atomic64_inc(&link->counts.frames_received);
	atomic64_add(size, &link->counts.bytes_received);
	link->received++;
	link->may_send = true;
	if (link->list_when_heard) {
		link->list_when_heard = false;
		amrdma_node_list(link);
	}
	flags = le32_to_cpu(frame->flags);
	err = receive_messages(link, frame + 1, size - sizeof(*frame), flags & AMRDMA_FRAME_RESENT);
	if (!err && flags)
		amrdma_keepalive_receive(link, flags);
	return err;
}

static void fail(struct amrdma_link *link, int err)
{
	if (err == -EPROTO)
		pr_notice_ratelimited("dropping the link to %pI6c, which broke the protocol\n",
				      link->addr.ip);
	if (err == -EPROTO || err == -ENODEV)
		amrdma_link_kill(link);
	else
		amrdma_link_break(link);
}

void amrdma_frames_receive(struct amrdma_link *link)
{
	/* Read first: frames that came before a disconnect still count. */
	int ended = amrdma_conn_reached(link->conn, AMRDMA_CONN_NEW);
	struct amrdma_qp *qp = &link->conn->qp;
	int budget, ret = 0;
	const void *frame;

	lockdep_assert_held(&link->lock);
	for (budget = AMRDMA_BUDGET; budget && !ret; budget--) {
		ret = amrdma_qp_poll(qp, &frame);
		if (ret >= 0)
			ret = receive_frame(link, frame, ret) ?: amrdma_qp_repost(qp);
	}
	amrdma_pieces_advance(link);
	/* A device's removal must not wait for a stream of frames to pause. */
	if (ended == -ENODEV || (ended < 0 && ret == -EAGAIN))
		fail(link, ended);
	else if (ret && ret != -EAGAIN)
		fail(link, ret);
	else if (!ret || !(amrdma_busy_defer(link) || amrdma_qp_arm(qp)))
		amrdma_link_poll_soon(link);
}

/* Makes the lazy clients ready, ahead of those with data. */
void amrdma_frames_hurry(struct amrdma_link *link)
{
	struct amrdma_client *client;

	spin_lock_irq(&link->queue_lock);
	list_for_each_entry(client, &link->lazy, queue)
		WRITE_ONCE(client->urgency, AMRDMA_READY);
	list_splice_init(&link->lazy, &link->ready);
	spin_unlock_irq(&link->queue_lock);
}

/* Only the holder of link->lock detaches clients, so the one returned stays valid. */
static struct amrdma_client *next_ready(struct amrdma_link *link)
{
	struct amrdma_client *client;

	spin_lock_irq(&link->queue_lock);
	client = list_first_entry_or_null(&link->ready, struct amrdma_client, queue);
	if (client) {
		list_del_init(&client->queue);
		WRITE_ONCE(client->urgency, AMRDMA_IDLE);
	}
	spin_unlock_irq(&link->queue_lock);
	return client;
}

/* A client that got nothing into the frame keeps its turn. */
static void requeue(struct amrdma_link *link, struct amrdma_client *client, bool served)
{
	spin_lock_irq(&link->queue_lock);
	WRITE_ONCE(client->urgency, AMRDMA_READY);
	if (served)
		list_move_tail(&client->queue, &link->ready);
	else
		list_move(&client->queue, &link->ready);
	spin_unlock_irq(&link->queue_lock);
}

/* Returns the bytes of messages put at @start, or an error with none. */
static int fill(struct amrdma_link *link, void *start)
{
	struct amrdma_frame frame = {
		.pos = start,
		.end = start + AMRDMA_FRAME_SIZE - sizeof(struct amrdma_wire_frame),
	};
	struct refusal *refusal, *next;
	struct amrdma_client *client;
	struct amrdma_wire_msg *msg;
	unsigned int turns = 0;

	if (amrdma_pieces_fill(link, &frame))
		return -EIO;
	list_for_each_entry_safe(refusal, next, &link->refusals, node) {
		msg = amrdma_frame_add(&frame, AMRDMA_MSG_CLOSE, refusal->id, 0);
		if (!msg)
			break;
		msg->arg = cpu_to_le32(refusal->reason);
		free_refusal(link, refusal);
	}

	amrdma_frames_hurry(link);
	while ((client = next_ready(link)) || amrdma_pieces_pass_turn(link)) {
		void *before = frame.pos;
		enum amrdma_verdict verdict;

		if (!client)
			continue;
		if (++turns > TURNS_MAX) {
			requeue(link, client, false);
			amrdma_link_poll_soon(link);
			break;
		}
		verdict = amrdma_client_fill(client, &frame);
		if (verdict == AMRDMA_FINISHED) {
			amrdma_link_detach(link, client, 0);
		} else if (verdict == AMRDMA_FRAME_FULL) {
			requeue(link, client, frame.pos != before);
			break;
		}
	}
	return frame.pos - start;
}

static bool has_messages(struct amrdma_link *link)
{
	/* Whoever makes a client ready after this look kicks the link. */
	return !list_empty(&link->ready) || !list_empty(&link->refusals) ||
	       amrdma_pieces_due(&link->pieces);
}

/* Returns 1 if it made a frame, 0 if none can or need go, or an error. */
static int build_frame(struct amrdma_link *link, u32 index)
{
	bool owing = link->received - link->received_acked >= link->window / 2;
	u32 credits = link->window - (link->sent - link->sent_acked);
	bool due = owing || link->frame_due || link->flags_due;
	struct amrdma_wire_frame *frame;
	int size;

	if (!due && !has_messages(link))
		return 0;
	/* The last credit is kept for returning credits, so both sides never starve. */
	if (credits < (owing ? 1 : 2)) {
		atomic64_add(!link->stalled, &link->counts.credit_stalls);
		link->stalled = true;
		return 0;
	}
	link->stalled = false;
	frame = amrdma_qp_send_buffer(&link->conn->qp, index);
	if (!frame)
		return 0;
	size = fill(link, frame + 1);
	if (size < 0 || (!size && !due))
		return size;

	frame->seq = cpu_to_le32(link->sent++);
	frame->size = cpu_to_le32(sizeof(*frame) + size);
	frame->flags = cpu_to_le32(link->flags_due);
	link->flags_due = 0;
	return 1;
}

/* Returns 1 if a frame went, 0 if none can or need go, or an error. */
static int send_frame(struct amrdma_link *link)
{
	u32 index = (link->first_kept + (link->posted - link->sent_acked)) % AMRDMA_WINDOW;
	struct amrdma_wire_frame *frame = link->frames[index];
	int ret;

	if (!link->may_send)
		return 0;
	if (link->posted == link->sent) {
		ret = build_frame(link, index);
		if (ret <= 0)
			return ret;
	} else if (amrdma_qp_send_buffer(&link->conn->qp, index)) {
		frame->flags |= cpu_to_le32(AMRDMA_FRAME_RESENT);
	} else {
		return 0;
	}
	frame->ack = cpu_to_le32(link->received);
	link->received_acked = link->received;
	link->frame_due = false;
	trace_amrdma_frame_send(link->number, link->posted, le32_to_cpu(frame->size));
	atomic64_inc(&link->counts.frames_sent);
	atomic64_add(le32_to_cpu(frame->size), &link->counts.bytes_sent);
	link->posted++;
	return amrdma_qp_send(&link->conn->qp, index, le32_to_cpu(frame->size)) ?: 1;
}

/* As send_frame(). Pieces start after it, so that a DONE gets ahead of them. */
static int send_next(struct amrdma_link *link)
{
	int ret = send_frame(link);

	if (ret < 0 || !amrdma_pieces_start(link))
		return ret;
	amrdma_pieces_advance(link);
	return 1;
}

static int loop_frame(struct amrdma_link *link)
{
	int err;

	if (!has_messages(link))
		return 0;
	err = receive_messages(link, link->local_frame, fill(link, link->local_frame), false);
	amrdma_pieces_start(link);
	amrdma_pieces_advance(link);
	return err ?: 1;
}

/* Leaves whatever is beyond @budget frames to the link's work. */
void amrdma_frames_send(struct amrdma_link *link, int budget)
{
	int ret = 1;

	lockdep_assert_held(&link->lock);
	if (!amrdma_link_running(link))
		return;
	for (; budget && ret > 0; budget--)
		ret = link->conn ? send_next(link) : loop_frame(link);
	if (ret < 0)
		fail(link, ret);
	else if (ret)
		amrdma_link_poll_soon(link);
}
