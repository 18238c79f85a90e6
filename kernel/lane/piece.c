// SPDX-License-Identifier: GPL-2.0
/*
 * The pieces of transfers on a link. The side that asks lends its memory for one
 * piece; the other checks the request, moves the data and answers with DONE. So
 * no user's mistake reaches the QP, and no rkey outlives its piece.
 */
#include <linux/highmem.h>

#include "lane/lane.h"

/* Frames, DONE among them, queue behind the moves that have started. This keeps the wire busy. */
#define MOVING_MAX	(SZ_512K + SZ_256K)

/* Gives free entries to the clients that have waited longest. */
static void feed_starved(struct amrdma_pieces *pieces)
{
	u32 room = AMRDMA_PIECES - (pieces->asked_count - pieces->retired);
	struct amrdma_client *client;

	for (; room && !list_empty(&pieces->starved); room--) {
		client = list_first_entry(&pieces->starved, struct amrdma_client, starved);
		list_del_init(&client->starved);
		amrdma_client_schedule(client, AMRDMA_READY);
		client->has_turn = true;
	}
}

/*
 * Returns how far past the start of its first page a piece may reach. With 0, the
 * client is scheduled again when its turn has come.
 */
u32 amrdma_client_piece_room(struct amrdma_client *client)
{
	struct amrdma_link *link = client->link;
	struct amrdma_pieces *pieces = &link->pieces;
	bool its_turn = client->has_turn || list_empty(&pieces->starved);

	lockdep_assert_held(&link->lock);
	client->has_turn = false;
	if (its_turn && pieces->asked_count - pieces->retired < AMRDMA_PIECES)
		return (link->conn ? link->conn->qp.lend_pages : AMRDMA_PIECE_PAGES) * PAGE_SIZE;
	if (list_empty(&client->starved))
		list_add_tail(&client->starved, &pieces->starved);
	return 0;
}

static int ask(struct amrdma_link *link, struct amrdma_frame *frame)
{
	u32 index = link->pieces.asked_here % AMRDMA_PIECES;
	const struct amrdma_asked *entry = &link->pieces.asked[index];
	struct amrdma_wire_piece *body;
	struct amrdma_wire_msg *msg;
	u64 addr = 0;
	u32 rkey = 0;

	if (link->conn && entry->piece.length) {
		int err = amrdma_rdma_lend(&link->conn->qp, index, &entry->piece, &addr, &rkey);

		if (err)
			return err;
	}
	link->pieces.asked_here++;

	msg = amrdma_frame_add(frame, AMRDMA_MSG_PIECE, entry->flow, sizeof(*body));
	msg->flags = entry->op;
	msg->arg = cpu_to_le32(entry->piece.length);
	msg->value = cpu_to_le64(addr);
	body = (void *)msg->body;
	*body = entry->request;
	body->rkey = cpu_to_le32(rkey);
	return 0;
}

/* Needs room for a piece, and in @frame. After success, amrdma_piece_done() will follow. */
int amrdma_client_ask(struct amrdma_client *client, struct amrdma_frame *frame,
		      const struct amrdma_piece *piece, enum amrdma_transfer_op op,
		      const struct amrdma_wire_piece *request)
{
	struct amrdma_pieces *pieces = &client->link->pieces;
	int err;

	pieces->asked[pieces->asked_count % AMRDMA_PIECES] = (struct amrdma_asked) {
		.piece = *piece,
		.flow = client->id,
		.op = op,
		.request = *request,
	};
	err = ask(client->link, frame);
	if (!err)
		pieces->asked_count++;
	return err;
}

static void copy_piece(const struct amrdma_piece *to, const struct amrdma_piece *from)
{
	u32 done, part;

	for (done = 0; done < to->length; done += part) {
		u32 to_pos = to->offset + done, from_pos = from->offset + done;
		struct page *page = to->pages[to_pos >> PAGE_SHIFT];
		void *dst = kmap_local_page(page);
		void *src = kmap_local_page(from->pages[from_pos >> PAGE_SHIFT]);

		part = PAGE_SIZE - max(offset_in_page(to_pos), offset_in_page(from_pos));
		part = min(part, to->length - done);
		/* The two regions may share pages. */
		memmove(dst + offset_in_page(to_pos), src + offset_in_page(from_pos), part);
		flush_dcache_page(page);
		kunmap_local(src);
		kunmap_local(dst);
	}
	cond_resched();
}

static enum amrdma_status move(struct amrdma_link *link, u32 index)
{
	const struct amrdma_served *entry = &link->pieces.served[index];
	const struct amrdma_piece *piece = &entry->piece;
	/* A local link serves its own requests, so its two rings are in step. */
	const struct amrdma_piece *own = &link->pieces.asked[index].piece;

	if (!link->conn)
		copy_piece(piece->written ? piece : own, piece->written ? own : piece);
	else if (amrdma_rdma_move(&link->conn->qp, index, piece, entry->addr, entry->rkey))
		return AMRDMA_STATUS_NO_MEMORY;
	return AMRDMA_STATUS_OK;
}

/* Call after sending what is due. Returns whether it came to any piece with nothing to move. */
bool amrdma_pieces_start(struct amrdma_link *link)
{
	struct amrdma_pieces *pieces = &link->pieces;
	struct amrdma_served *entry;
	u32 i, moving = 0;
	bool idle = false;

	lockdep_assert_held(&link->lock);
	for (i = pieces->moved; i != pieces->served_count; i++) {
		entry = &pieces->served[i % AMRDMA_PIECES];
		if (i == pieces->started) {
			if (link->conn && moving >= MOVING_MAX)
				break;
			pieces->started++;
			if (!entry->final)
				entry->status = move(link, i % AMRDMA_PIECES);
			entry->final |= !!entry->status;
			idle |= entry->final;
		}
		moving += entry->final ? 0 : entry->piece.length;
	}
	return idle;
}

/* @client is NULL if the flow has gone. */
int amrdma_pieces_receive(struct amrdma_link *link, struct amrdma_client *client,
			  const struct amrdma_wire_msg *msg)
{
	const struct amrdma_wire_piece *request = (const void *)msg->body;
	struct amrdma_pieces *pieces = &link->pieces;
	bool repeated = pieces->served_count != pieces->ever_served;
	u32 index = pieces->served_count % AMRDMA_PIECES;
	struct amrdma_served *entry = &pieces->served[index];
	u32 length = le32_to_cpu(msg->arg);

	if (pieces->served_count - pieces->reported == AMRDMA_PIECES)
		return -EPROTO;
	pieces->served_count++;
	pieces->ever_served += !repeated;
	entry->piece = (struct amrdma_piece) { .length = length };
	if (repeated && entry->final)
		return 0;

	entry->status = AMRDMA_STATUS_CLOSED;
	if (client)
		entry->status = amrdma_client_serve(client, msg, &entry->piece);
	entry->addr = le64_to_cpu(msg->value);
	entry->rkey = le32_to_cpu(request->rkey);
	entry->final = entry->status || !length;
	return 0;
}

int amrdma_pieces_receive_done(struct amrdma_link *link, const struct amrdma_wire_msg *msg)
{
	struct amrdma_pieces *pieces = &link->pieces;
	u32 index = pieces->answered % AMRDMA_PIECES;

	if (pieces->answered == pieces->asked_here)
		return -EPROTO;
	pieces->answered++;
	pieces->asked[index].status = le32_to_cpu(msg->arg);
	if (link->conn)
		amrdma_rdma_recall(&link->conn->qp, index);
	return 0;
}

/* Ends the pieces whose memory the device has finished with. */
void amrdma_pieces_advance(struct amrdma_link *link)
{
	struct amrdma_pieces *pieces = &link->pieces;
	struct amrdma_served *served;
	struct amrdma_asked *asked;

	lockdep_assert_held(&link->lock);
	for (; pieces->moved != pieces->started; pieces->moved++) {
		if (link->conn &&
		    !amrdma_rdma_moved(&link->conn->qp, pieces->moved % AMRDMA_PIECES))
			break;
		served = &pieces->served[pieces->moved % AMRDMA_PIECES];
		/* A READ has surely landed. A WRITE on iWARP has only left. */
		served->final |= served->piece.written;
		amrdma_piece_done(&served->piece, 0, served->status);
		pieces->served_looks = 0;
	}
	for (; pieces->retired != pieces->answered; pieces->retired++) {
		if (link->conn &&
		    !amrdma_rdma_recalled(&link->conn->qp, pieces->retired % AMRDMA_PIECES))
			break;
		asked = &pieces->asked[pieces->retired % AMRDMA_PIECES];
		amrdma_piece_done(&asked->piece, 0, asked->status);
		pieces->asked_looks = 0;
	}
	feed_starved(pieces);
}

bool amrdma_pieces_due(const struct amrdma_pieces *pieces)
{
	return pieces->reported != pieces->moved || pieces->asked_here != pieces->asked_count;
}

bool amrdma_pieces_idle(const struct amrdma_pieces *pieces)
{
	return pieces->reported == pieces->served_count && pieces->retired == pieces->asked_count;
}

/* @frame is empty. If this fails, nothing more may be asked on the connection. */
int amrdma_pieces_fill(struct amrdma_link *link, struct amrdma_frame *frame)
{
	struct amrdma_pieces *pieces = &link->pieces;
	struct amrdma_wire_msg *msg;

	while (pieces->asked_here != pieces->asked_count) {
		pieces->asked[pieces->asked_here % AMRDMA_PIECES].piece.repeated = true;
		if (ask(link, frame))
			return -EIO;
	}
	for (; pieces->reported != pieces->moved; pieces->reported++) {
		msg = amrdma_frame_add(frame, AMRDMA_MSG_DONE, 0, 0);
		msg->arg = cpu_to_le32(pieces->served[pieces->reported % AMRDMA_PIECES].status);
	}
	return 0;
}

/* Call when no client is ready. Returns whether an unused turn went to another client. */
bool amrdma_pieces_pass_turn(struct amrdma_link *link)
{
	struct amrdma_pieces *pieces = &link->pieces;

	if (list_empty(&pieces->starved) || pieces->asked_count - pieces->retired == AMRDMA_PIECES)
		return false;
	feed_starved(pieces);
	return true;
}

/* Returns for how many calls of this function the oldest piece, either way, has not ended. */
unsigned int amrdma_pieces_look(struct amrdma_pieces *pieces)
{
	pieces->asked_looks += pieces->retired != pieces->asked_count;
	pieces->served_looks += pieces->moved != pieces->served_count;
	return max(pieces->asked_looks, pieces->served_looks);
}

/* Call once the QP is gone. Only the pieces that were asked for and not answered stay. */
void amrdma_pieces_interrupt(struct amrdma_link *link)
{
	struct amrdma_pieces *pieces = &link->pieces;
	struct amrdma_served *served;

	lockdep_assert_held(&link->lock);
	for (; pieces->moved != pieces->served_count; pieces->moved++) {
		served = &pieces->served[pieces->moved % AMRDMA_PIECES];
		amrdma_piece_done(&served->piece, 0, served->status);
	}
	pieces->started = pieces->moved;
	pieces->served_looks = 0;
	pieces->asked_here = pieces->answered;
	amrdma_pieces_advance(link);
}

/* The other side will ask again for all from @answered on. */
int amrdma_pieces_resume(struct amrdma_link *link, u32 answered)
{
	struct amrdma_pieces *pieces = &link->pieces;

	lockdep_assert_held(&link->lock);
	if (pieces->ever_served - answered > AMRDMA_PIECES)
		return -EPROTO;
	pieces->served_count = answered;
	pieces->started = answered;
	pieces->moved = answered;
	pieces->reported = answered;
	return 0;
}

/* Call after amrdma_pieces_interrupt(). */
void amrdma_pieces_fail(struct amrdma_link *link)
{
	struct amrdma_pieces *pieces = &link->pieces;

	lockdep_assert_held(&link->lock);
	for (; pieces->retired != pieces->asked_count; pieces->retired++)
		amrdma_piece_done(&pieces->asked[pieces->retired % AMRDMA_PIECES].piece, -ENOLINK,
				  AMRDMA_STATUS_OK);
}
