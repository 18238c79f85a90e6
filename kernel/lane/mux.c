// SPDX-License-Identifier: GPL-2.0
/*
 * The messages in a frame: taking them from the clients in turn, and handing those that arrive
 * to theirs. Only a node that breaks the protocol causes an error here. A user's mistake gets
 * a reply, because the lane is everyone's.
 */
#include "base/parse.h"
#include "lane/lane.h"

/* More than a frame has room for. Processes can make clients ready that add nothing to it. */
#define TURNS_MAX	2048

/* An entry's index must not jump when its counter wraps. */
static_assert(!(AMRDMA_OPENING_MAX & (AMRDMA_OPENING_MAX - 1)));

static void refusals_fill(struct amrdma_lane_refusals *refusals, struct amrdma_frame *frame)
{
	struct amrdma_wire_msg *msg;

	for (; refusals->sent != refusals->added; refusals->sent++) {
		u32 index = refusals->sent % AMRDMA_OPENING_MAX;

		msg = amrdma_frame_add(frame, AMRDMA_MSG_CLOSE, refusals->ids[index], 0);
		if (!msg)
			break;
		msg->arg = cpu_to_le32(refusals->reasons[index]);
	}
}

static int open_receive(struct amrdma_lane *lane, u64 id, const struct amrdma_wire_msg *msg)
{
	enum amrdma_reason reason = amrdma_client_ops->accept(lane, id, msg);
	struct amrdma_lane_refusals *refusals = &lane->refusals;

	if (!reason)
		return 0;
	if (refusals->added - refusals->sent == AMRDMA_OPENING_MAX)
		return -EPROTO;
	refusals->ids[refusals->added % AMRDMA_OPENING_MAX] = id;
	refusals->reasons[refusals->added++ % AMRDMA_OPENING_MAX] = reason;
	return 0;
}

static int message_receive(struct amrdma_lane *lane, const struct amrdma_wire_msg *msg)
{
	/* The two ends of a flow have IDs that differ in the lowest bit. */
	u64 id = le64_to_cpu(msg->flow) ^ 1;
	struct amrdma_lane_client *client = amrdma_client_find(lane, id);

	if (msg->type == AMRDMA_MSG_OPEN)
		return client ? -EPROTO : open_receive(lane, id, msg);
	if (msg->type == AMRDMA_MSG_PIECE)
		return amrdma_pieces_receive(lane, client, msg);
	if (msg->type == AMRDMA_MSG_DONE)
		return amrdma_pieces_receive_done(lane, msg);
	/* It crossed this side's CLOSE. */
	if (!client)
		return 0;
	if (client->opening)
		amrdma_client_open_acked(client);
	switch (amrdma_client_ops->receive(client, msg)) {
	case AMRDMA_VIOLATION:
		return -EPROTO;
	case AMRDMA_FINISHED:
		amrdma_client_detach(client, 0);
		return 0;
	default:
		return 0;
	}
}

/* Takes the messages of one frame. */
int amrdma_mux_receive(struct amrdma_lane *lane, const void *pos, size_t left, bool resent)
{
	size_t charged = left;
	int err = 0;

	while (left && !err) {
		const struct amrdma_wire_msg *msg = pos;
		size_t size = amrdma_parse_message(msg, left);

		if (!size)
			return -EPROTO;
		if (msg->type == AMRDMA_MSG_GET)
			charged += le32_to_cpu(msg->arg);
		if (charged > AMRDMA_FRAME_SIZE)
			return -EPROTO;
		/* These two speak of memory that was registered on an earlier connection. */
		if (!resent || (msg->type != AMRDMA_MSG_PIECE && msg->type != AMRDMA_MSG_DONE))
			err = message_receive(lane, msg);
		pos += size;
		left -= size;
	}
	return err;
}

/* Whether some message is worth a frame. Lazy clients are not, and only ride along. */
bool amrdma_mux_due(const struct amrdma_lane *lane)
{
	/* No queue_lock is needed: whoever makes a client ready after this kicks the lane. */
	return READ_ONCE(lane->clients.ready.count) ||
	       lane->refusals.sent != lane->refusals.added || amrdma_pieces_due(lane);
}

static struct amrdma_lane_client *client_next(struct amrdma_lane *lane)
{
	struct amrdma_lane_client *client;

	do {
		client = amrdma_clients_next_ready(lane);
	} while (!client && amrdma_pieces_pass_turn(lane));
	return client;
}

/* Returns the bytes of messages put at @start, or an error with none. */
int amrdma_mux_fill(struct amrdma_lane *lane, void *start)
{
	struct amrdma_frame frame = {
		.pos = start,
		.end = start + AMRDMA_FRAME_SIZE - sizeof(struct amrdma_wire_frame),
	};
	struct amrdma_lane_client *client;
	unsigned int turns = 0;

	/* What frees the other side's resources goes first, so that data cannot crowd it out. */
	if (amrdma_pieces_fill(lane, &frame))
		return -EIO;
	refusals_fill(&lane->refusals, &frame);
	amrdma_clients_hurry(lane);

	while ((client = client_next(lane))) {
		size_t room = amrdma_frame_room(&frame);
		enum amrdma_verdict verdict;

		if (++turns > TURNS_MAX) {
			amrdma_client_requeue(client, false);
			amrdma_lane_poll_soon(lane);
			break;
		}
		verdict = amrdma_client_ops->fill(client, &frame);
		amrdma_client_end_turn(client, room - amrdma_frame_room(&frame));
		if (verdict == AMRDMA_FINISHED) {
			amrdma_client_detach(client, 0);
		} else if (verdict == AMRDMA_FRAME_FULL) {
			amrdma_client_requeue(client, room != amrdma_frame_room(&frame));
			break;
		}
	}
	return frame.pos - start;
}
