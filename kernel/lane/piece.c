// SPDX-License-Identifier: GPL-2.0
/*
 * The pieces of transfers on a lane.
 *
 *	asking node				other node
 *	registers its memory, sends PIECE --->	checks the request against its region
 *						moves the data by RDMA READ or WRITE
 *	invalidates the rkey		  <---	sends DONE, with a status
 *
 * So no user's mistake reaches the QP, and no rkey outlives its piece. Pieces are known only
 * by their order. Each direction is a ring, and an entry has the QP's mapping of its index.
 */
#include "lane/lane.h"

/*
 * Frames, DONE among them, queue behind the moves that have started. Other users' pieces queue
 * behind those that were asked for. So both are limited to what the path holds, or else to these.
 */
#define MOVING_LEAST	(SZ_512K + SZ_256K)
#define ASKED_LEAST	SZ_2M
/* What a local lane copies under its lock, for each frame. */
#define STEP_COPY_MAX	SZ_64K

/* An entry's index must not jump when its counter wraps. */
static_assert(!(AMRDMA_PIECES_MANY & (AMRDMA_PIECES_MANY - 1)));

static u32 index_of(u32 counter)
{
	return counter % AMRDMA_PIECES_MANY;
}

static struct amrdma_own_piece *own_at(struct amrdma_lane *lane, u32 counter)
{
	return &lane->pieces.own.ring[index_of(counter)];
}

static struct amrdma_remote_piece *remote_at(struct amrdma_lane *lane, u32 counter)
{
	return &lane->pieces.remote.ring[index_of(counter)];
}

/* An empty piece takes less time than any move could, which would hide the path's delay. */
static void pipe_sample(struct amrdma_pipe *pipe, const struct amrdma_range *range,
			const struct amrdma_piece_start *start)
{
	if (range->length)
		amrdma_pipe_sample(pipe, range->written, start->bytes, ktime_get_ns() - start->ns);
}

/* The bytes of the pieces that this connection was asked for, and that have had no DONE. */
static u32 own_bytes(struct amrdma_lane *lane)
{
	u32 counter, bytes = 0;

	for (counter = lane->pieces.own.done; counter != lane->pieces.own.asked_here; counter++)
		bytes += own_at(lane, counter)->piece.range.length;
	return bytes;
}

static u32 own_rkeys_room(const struct amrdma_lane *lane)
{
	const struct amrdma_qp *qp = amrdma_lane_qp(lane);

	return qp ? amrdma_rkeys_room(&qp->rkeys) : lane->pieces_max;
}

/* How many new pieces can surely be asked for, whatever their sizes. */
static u32 own_free(struct amrdma_lane *lane)
{
	const struct amrdma_lane_pieces *pieces = &lane->pieces;
	u32 limit = amrdma_pipe_limit(&pieces->own.pipe, ASKED_LEAST), bytes = own_bytes(lane);

	/* Those that a broken connection left go first. */
	if (pieces->own.asked_here != pieces->own.asked || bytes >= limit)
		return 0;
	return min3(lane->pieces_max - (pieces->own.asked - pieces->own.retired),
		    own_rkeys_room(lane), DIV_ROUND_UP(limit - bytes, AMRDMA_OWN_PIECE_MAX));
}

static bool own_may_ask_again(const struct amrdma_lane *lane)
{
	return lane->pieces.own.asked_here != lane->pieces.own.asked && own_rkeys_room(lane);
}

/* Returns whether the client may ask for a piece. If not, it is scheduled when it may. */
bool amrdma_client_piece_room(struct amrdma_lane_client *client)
{
	return amrdma_client_claim_piece(client, own_free(client->lane));
}

/* The most that a piece may move, given where @range starts. */
u32 amrdma_client_piece_size(struct amrdma_lane_client *client, const struct amrdma_range *range)
{
	struct amrdma_qp *qp = amrdma_lane_qp(client->lane);
	u32 fits = U32_MAX;

	if (qp)
		fits = qp->rkeys.mr_pages * PAGE_SIZE - amrdma_range_page_offset(range);
	return min_t(u32, fits, AMRDMA_OWN_PIECE_MAX);
}

/* Call when no client is ready. Returns whether an unused turn went to another client. */
bool amrdma_pieces_pass_turn(struct amrdma_lane *lane)
{
	return amrdma_clients_offer_pieces(lane, own_free(lane));
}

/* Registers the first piece that this connection has not seen, and adds its PIECE to @frame. */
static int own_ask(struct amrdma_lane *lane, struct amrdma_frame *frame)
{
	u32 counter = lane->pieces.own.asked_here;
	struct amrdma_own_piece *entry = own_at(lane, counter);
	const struct amrdma_range *range = &entry->piece.range;
	struct amrdma_qp *qp = amrdma_lane_qp(lane);
	struct amrdma_wire_piece *body;
	struct amrdma_wire_msg *msg;
	u64 addr = 0;
	u32 rkey = 0;

	/* The send queue keeps order, so the rkey is valid before the frame can arrive. */
	if (qp && range->length) {
		int err = amrdma_rkey_register(qp, index_of(counter), range, &addr, &rkey);

		if (err)
			return err;
	}
	lane->pieces.own.asked_here++;
	entry->start = (struct amrdma_piece_start) { ktime_get_ns(), own_bytes(lane) };

	msg = amrdma_frame_add(frame, AMRDMA_MSG_PIECE, entry->flow, sizeof(*body));
	msg->flags = entry->op;
	msg->arg = cpu_to_le32(range->length);
	msg->value = cpu_to_le64(addr);
	body = (void *)msg->body;
	*body = entry->request;
	body->rkey = cpu_to_le32(rkey);
	return 0;
}

/* Needs room for a piece, and in @frame. After success, the piece_done op will follow. */
int amrdma_client_ask(struct amrdma_lane_client *client, struct amrdma_frame *frame,
		      const struct amrdma_piece *piece, enum amrdma_transfer_op op,
		      const struct amrdma_wire_piece *request)
{
	struct amrdma_lane *lane = client->lane;
	int err;

	*own_at(lane, lane->pieces.own.asked) = (struct amrdma_own_piece) {
		.piece = *piece,
		.flow = client->id,
		.op = op,
		.request = *request,
	};
	err = own_ask(lane, frame);
	if (!err)
		lane->pieces.own.asked++;
	return err;
}

/* Takes a PIECE. @client is NULL if the flow has gone, but the piece keeps its place. */
int amrdma_pieces_receive(struct amrdma_lane *lane, struct amrdma_lane_client *client,
			  const struct amrdma_wire_msg *msg)
{
	const struct amrdma_wire_piece *request = (const void *)msg->body;
	struct amrdma_lane_pieces *pieces = &lane->pieces;
	bool repeated = pieces->remote.received != pieces->remote.ever_received;
	struct amrdma_remote_piece *entry = remote_at(lane, pieces->remote.received);
	u32 length = le32_to_cpu(msg->arg);

	if (pieces->remote.received - pieces->remote.reported == lane->pieces_max)
		return -EPROTO;
	pieces->remote.received++;
	pieces->remote.ever_received += !repeated;
	entry->piece = (struct amrdma_piece) { .range.length = length };
	/* Only its DONE was lost. Doing it again could raise a signal twice. */
	if (repeated && entry->final)
		return 0;

	entry->status = AMRDMA_STATUS_CLOSED;
	if (client)
		entry->status = amrdma_client_ops->resolve_piece(client, msg, &entry->piece);
	entry->addr = le64_to_cpu(msg->value);
	entry->rkey = le32_to_cpu(request->rkey);
	entry->final = entry->status || !length;
	return 0;
}

/* Returns the piece that may start now, if there is one, and notes that as its beginning. */
static struct amrdma_remote_piece *remote_next(struct amrdma_lane *lane)
{
	struct amrdma_lane_pieces *pieces = &lane->pieces;
	struct amrdma_remote_piece *entry;
	u32 counter, moving = 0;

	lockdep_assert_held(&lane->lock);
	if (pieces->remote.started == pieces->remote.received || pieces->remote.starting)
		return NULL;
	for (counter = pieces->remote.moved; counter != pieces->remote.started; counter++) {
		entry = remote_at(lane, counter);
		moving += entry->final ? 0 : entry->piece.range.length;
	}
	if (!amrdma_lane_local(lane) &&
	    moving >= amrdma_pipe_limit(&pieces->remote.pipe, MOVING_LEAST))
		return NULL;
	entry = remote_at(lane, counter);
	entry->start.ns = ktime_get_ns();
	entry->start.bytes = moving + entry->piece.range.length;
	return entry;
}

/* A local lane moves its own pieces, so its two rings are in step. */
static void local_copy(struct amrdma_lane *lane, u32 counter)
{
	const struct amrdma_range *target = &remote_at(lane, counter)->piece.range;
	const struct amrdma_range *own = &own_at(lane, counter)->piece.range;

	if (target->written)
		amrdma_range_copy(target, own);
	else
		amrdma_range_copy(own, target);
}

/* Starts @entry, which is the next. Returns as amrdma_move_start() does. */
static int remote_start(struct amrdma_lane *lane, struct amrdma_remote_piece *entry, u32 *copied)
{
	u32 counter = lane->pieces.remote.started;

	if (entry->final)
		return 0;
	if (!amrdma_lane_local(lane))
		return amrdma_move_start(amrdma_lane_qp(lane), index_of(counter),
					 &entry->piece.range, entry->addr, entry->rkey);
	*copied += entry->piece.range.length;
	if (*copied > STEP_COPY_MAX)
		return -EAGAIN;
	local_copy(lane, counter);
	return 0;
}

/*
 * Call after sending what is due. Starts the pieces that a step has time for, and leaves the
 * others to the worker. Returns whether it started any. Those may have nothing left to move.
 */
bool amrdma_pieces_start(struct amrdma_lane *lane)
{
	u32 first = lane->pieces.remote.started, copied = 0;
	struct amrdma_remote_piece *entry;
	int err = 0;

	while (!err && (entry = remote_next(lane))) {
		err = remote_start(lane, entry, &copied);
		lane->pieces.remote.started += !err;
	}
	if (err == -EAGAIN)
		amrdma_lane_move_soon(lane);
	return lane->pieces.remote.started != first;
}

/*
 * Starts @entry, which is the next, and lets go of lane->lock for the copy, or for rdma_rw's
 * allocations. Meanwhile heal.lock keeps the QP, and the piece with it.
 */
static void remote_start_slow(struct amrdma_lane *lane, struct amrdma_remote_piece *entry)
	__must_hold(&lane->lock)
{
	struct amrdma_qp *qp = amrdma_lane_qp(lane);
	u32 counter = lane->pieces.remote.started;
	int err = 0;

	lockdep_assert_held(&lane->heal.lock);
	lane->pieces.remote.starting = true;
	amrdma_unlock(&lane->lock);
	if (qp)
		err = amrdma_move_prepare(qp, index_of(counter), &entry->piece.range, entry->addr,
					  entry->rkey);
	else
		local_copy(lane, counter);
	amrdma_lock(&lane->lock);
	lane->pieces.remote.starting = false;
	if (err) {
		entry->status = AMRDMA_STATUS_NO_MEMORY;
		entry->final = true;
	} else if (qp) {
		amrdma_move_post(qp, index_of(counter), entry->addr, entry->rkey);
	}
}

/* For the worker: starts the next piece, even if a step has no time for it. */
void amrdma_pieces_start_slow(struct amrdma_lane *lane) __must_hold(&lane->lock)
{
	struct amrdma_remote_piece *entry = remote_next(lane);
	u32 copied = 0;
	int err;

	if (!entry)
		return;
	/* It may not be the piece that the worker was woken for. */
	err = remote_start(lane, entry, &copied);
	if (err == -EBUSY)
		return;
	if (err)
		remote_start_slow(lane, entry);
	lane->pieces.remote.started++;
	amrdma_pieces_advance(lane);
}

/* Takes a DONE, which is for the oldest piece that has had none. */
int amrdma_pieces_receive_done(struct amrdma_lane *lane, const struct amrdma_wire_msg *msg)
{
	struct amrdma_qp *qp = amrdma_lane_qp(lane);
	u32 counter = lane->pieces.own.done;
	struct amrdma_own_piece *entry = own_at(lane, counter);

	if (counter == lane->pieces.own.asked_here)
		return -EPROTO;
	lane->pieces.own.done++;
	entry->status = le32_to_cpu(msg->arg);
	/* A refused piece, or one that an earlier connection moved, says nothing of the path. */
	if (!entry->status && !entry->piece.repeated)
		pipe_sample(&lane->pieces.own.pipe, &entry->piece.range, &entry->start);
	if (qp)
		amrdma_rkey_invalidate(qp, index_of(counter));
	return 0;
}

/* Ends the pieces whose memory the device has finished with. */
void amrdma_pieces_advance(struct amrdma_lane *lane)
{
	struct amrdma_lane_pieces *pieces = &lane->pieces;
	struct amrdma_qp *qp = amrdma_lane_qp(lane);
	struct amrdma_remote_piece *remote;
	struct amrdma_own_piece *own;

	lockdep_assert_held(&lane->lock);
	for (; pieces->remote.moved != pieces->remote.started; pieces->remote.moved++) {
		if (qp && !amrdma_move_done(qp, index_of(pieces->remote.moved)))
			break;
		remote = remote_at(lane, pieces->remote.moved);
		if (!remote->final)
			pipe_sample(&pieces->remote.pipe, &remote->piece.range, &remote->start);
		/* A READ has surely landed. A WRITE on iWARP has only left. */
		remote->final |= remote->piece.range.written;
		amrdma_client_ops->piece_done(&remote->piece, 0, remote->status);
		pieces->remote.ticks = 0;
	}
	for (; pieces->own.retired != pieces->own.done; pieces->own.retired++) {
		if (qp && !amrdma_rkey_invalidated(qp, index_of(pieces->own.retired)))
			break;
		own = own_at(lane, pieces->own.retired);
		amrdma_client_ops->piece_done(&own->piece, 0, own->status);
		pieces->own.ticks = 0;
	}
	amrdma_pieces_pass_turn(lane);
}

/* Whether amrdma_pieces_fill() has anything to add. */
bool amrdma_pieces_due(const struct amrdma_lane *lane)
{
	return lane->pieces.remote.reported != lane->pieces.remote.moved || own_may_ask_again(lane);
}

bool amrdma_pieces_idle(const struct amrdma_lane_pieces *pieces)
{
	return pieces->remote.reported == pieces->remote.received &&
	       pieces->own.retired == pieces->own.asked;
}

/*
 * Asks again for what a broken connection left, and adds the DONEs. @frame is empty, so all
 * of them fit. If this fails, nothing more may be asked on the connection.
 */
int amrdma_pieces_fill(struct amrdma_lane *lane, struct amrdma_frame *frame)
{
	struct amrdma_lane_pieces *pieces = &lane->pieces;
	struct amrdma_wire_msg *msg;

	while (own_may_ask_again(lane)) {
		own_at(lane, pieces->own.asked_here)->piece.repeated = true;
		if (own_ask(lane, frame))
			return -EIO;
	}
	for (; pieces->remote.reported != pieces->remote.moved; pieces->remote.reported++) {
		msg = amrdma_frame_add(frame, AMRDMA_MSG_DONE, 0, 0);
		msg->arg = cpu_to_le32(remote_at(lane, pieces->remote.reported)->status);
	}
	return 0;
}

/* Returns for how many ticks the oldest piece, either way, has not ended. */
unsigned int amrdma_pieces_tick(struct amrdma_lane_pieces *pieces)
{
	pieces->own.ticks += pieces->own.retired != pieces->own.asked;
	pieces->remote.ticks += pieces->remote.moved != pieces->remote.received;
	return max(pieces->own.ticks, pieces->remote.ticks);
}

/*
 * Call once the QP is gone, and with it the device's hold on the memory. Only this node's own
 * pieces that have had no DONE stay, to be asked for again.
 */
void amrdma_pieces_interrupt(struct amrdma_lane *lane)
{
	struct amrdma_lane_pieces *pieces = &lane->pieces;
	struct amrdma_remote_piece *remote;

	lockdep_assert_held(&lane->lock);
	for (; pieces->remote.moved != pieces->remote.received; pieces->remote.moved++) {
		remote = remote_at(lane, pieces->remote.moved);
		amrdma_client_ops->piece_done(&remote->piece, 0, remote->status);
	}
	pieces->remote.started = pieces->remote.moved;
	pieces->remote.ticks = 0;
	pieces->own.asked_here = pieces->own.done;
	amrdma_pieces_advance(lane);
}

/* The other side has had @done DONEs, and will ask again for all the later pieces. */
int amrdma_pieces_resume(struct amrdma_lane *lane, u32 done)
{
	struct amrdma_lane_pieces *pieces = &lane->pieces;

	lockdep_assert_held(&lane->lock);
	if (pieces->remote.ever_received - done > lane->pieces_max)
		return -EPROTO;
	pieces->remote.received = done;
	pieces->remote.started = done;
	pieces->remote.moved = done;
	pieces->remote.reported = done;
	/* The new connection may take another path. */
	pieces->own.pipe = (struct amrdma_pipe) {};
	pieces->remote.pipe = (struct amrdma_pipe) {};
	return 0;
}

/* For a dead lane, after amrdma_pieces_interrupt(). */
void amrdma_pieces_fail(struct amrdma_lane *lane)
{
	struct amrdma_lane_pieces *pieces = &lane->pieces;

	lockdep_assert_held(&lane->lock);
	for (; pieces->own.retired != pieces->own.asked; pieces->own.retired++)
		amrdma_client_ops->piece_done(&own_at(lane, pieces->own.retired)->piece, -ENOLINK,
					      AMRDMA_STATUS_OK);
}
