// SPDX-License-Identifier: GPL-2.0
/* The transfers that an endpoint begins: their order in its flow, and their end. */
#include <linux/slab.h>

#include "flow/copied_slot.h"
#include "flow/flow.h"
#include "region/region.h"
#include "base/trace.h"

/* rdma_rw may have to fit a piece into one MR, which on mlx5 holds 256 pages at any alignment. */
#define PIECE_SIZE	SZ_512K

static bool is_ordered(const struct amrdma_transfer *transfer)
{
	return !(transfer->cmd.flags & AMRDMA_TRANSFER_UNORDERED);
}

static bool is(const struct amrdma_transfer *transfer, enum amrdma_transfer_op op)
{
	return transfer->cmd.op == op;
}

static bool writes_here(const struct amrdma_transfer *transfer)
{
	return is(transfer, AMRDMA_TRANSFER_GET) || is(transfer, AMRDMA_TRANSFER_FETCH);
}

void amrdma_transfers_init(struct amrdma_transfers *transfers)
{
	INIT_LIST_HEAD(&transfers->ordered);
	INIT_LIST_HEAD(&transfers->unordered);
	INIT_LIST_HEAD(&transfers->offers);
	INIT_LIST_HEAD(&transfers->releases);
	transfers->cut = U64_MAX;
}

bool amrdma_transfers_idle(const struct amrdma_transfers *transfers)
{
	return list_empty(&transfers->ordered) && list_empty(&transfers->unordered) &&
	       list_empty(&transfers->offers) && list_empty(&transfers->releases);
}

static int check(struct amrdma_transfer *transfer)
{
	const struct amrdma_cmd_transfer *cmd = &transfer->cmd;
	struct amrdma_region *region;
	enum amrdma_status status;

	if (cmd->flags & ~AMRDMA_TRANSFER_UNORDERED || cmd->__reserved)
		return -EOPNOTSUPP;
	if (cmd->op < AMRDMA_TRANSFER_PUT || cmd->op > AMRDMA_TRANSFER_FETCH ||
	    (cmd->signal.region && !is(transfer, AMRDMA_TRANSFER_PUT)) ||
	    (cmd->span.commit && writes_here(transfer)) || cmd->remote_offset > ~cmd->length)
		return -EINVAL;
	if (is(transfer, AMRDMA_TRANSFER_FETCH))
		transfer->cmd.flags |= AMRDMA_TRANSFER_UNORDERED;
	if (!cmd->length)
		return is(transfer, AMRDMA_TRANSFER_FETCH) ? 0 : -EINVAL;

	region = amrdma_region_get(cmd->local_region, current->mm, NULL);
	status = amrdma_region_check(region, writes_here(transfer) ? AMRDMA_REGION_WRITABLE : 0,
				     cmd->local_offset, cmd->length);
	if (!status)
		transfer->address = region->addr + cmd->local_offset;
	amrdma_region_put(region);
	if (status == AMRDMA_STATUS_STALE)
		return -ESTALE;
	return status == AMRDMA_STATUS_DENIED ? -EFAULT : status ? -ERANGE : 0;
}

/* Copies from the process, so hold no lock. */
struct amrdma_transfer *amrdma_transfer_create(const struct amrdma_cmd_transfer *cmd)
{
	struct amrdma_transfer *transfer = kzalloc(sizeof(*transfer), GFP_KERNEL_ACCOUNT);
	int err;

	if (!transfer)
		return ERR_PTR(-ENOMEM);
	transfer->cmd = *cmd;
	transfer->signal_due = cmd->signal.region;
	INIT_LIST_HEAD(&transfer->copies);
	err = check(transfer);
	if (!err && cmd->span.commit)
		err = amrdma_copies_make_one(&transfer->copies, &cmd->span);
	if (!err)
		return transfer;
	amrdma_transfer_free(transfer);
	return ERR_PTR(err);
}

void amrdma_transfer_free(struct amrdma_transfer *transfer)
{
	amrdma_copies_free(&transfer->copies);
	kfree(transfer);
}

static void update_limit(struct amrdma_flow *flow)
{
	struct amrdma_transfers *transfers = &flow->transfers;
	struct amrdma_transfer *first;

	first = list_first_entry_or_null(&transfers->ordered, struct amrdma_transfer, node);
	flow->sendq.limit = min(transfers->cut, first ? first->position : U64_MAX);
	amrdma_client_schedule(&flow->client, AMRDMA_READY);
}

static void report(struct amrdma_transfer *transfer)
{
	struct amrdma_rings *rings = &transfer->flow->port->rings;
	const struct amrdma_event event = {
		.type = AMRDMA_EVENT_TRANSFER,
		.flags = transfer->error && !transfer->moved ? AMRDMA_EVENT_UNSENT : 0,
		.error = -transfer->error,
		.index = transfer->cmd.id,
		.value = transfer->status,
	};

	if (transfer->reported)
		return;
	transfer->reported = true;
	transfer->flow->transfers.reported++;
	atomic_dec(&rings->transfers);
	amrdma_rings_post(rings, &event);
	amrdma_rings_wake(rings);
}

static void finish(struct amrdma_transfer *transfer)
{
	struct amrdma_flow *flow = transfer->flow;
	struct amrdma_sendq *q = &flow->sendq;

	/* An aborted queue has freed the trailer. */
	if (transfer->trailer && transfer->error && !q->error)
		amrdma_slot_blank(transfer->trailer);
	if (!transfer->error && !q->error && !list_empty(&transfer->copies))
		amrdma_sendq_insert(q, &transfer->copies);
	amrdma_sendq_uncharge(q, &transfer->copies);
	list_del(&transfer->node);
	update_limit(flow);
	report(transfer);
	flow->transfers.reported--;
	amrdma_transfer_free(transfer);
}

static bool has_piece(const struct amrdma_transfer *transfer)
{
	if (transfer->error || is(transfer, AMRDMA_TRANSFER_OFFER))
		return false;
	return transfer->issued < transfer->cmd.length ||
	       (transfer->signal_due && !transfer->pieces);
}

/* Ends the transfer, and so may free it, if nothing is left to do. */
static void settle(struct amrdma_transfer *transfer)
{
	struct amrdma_flow *flow = transfer->flow;

	lockdep_assert_held(&flow->lock);
	if (transfer->pieces || has_piece(transfer))
		return;
	if (is(transfer, AMRDMA_TRANSFER_FETCH) && flow->state != AMRDMA_FLOW_ENDED) {
		list_move_tail(&transfer->node, &flow->transfers.releases);
		amrdma_client_schedule(&flow->client, AMRDMA_READY);
	} else if (!is(transfer, AMRDMA_TRANSFER_OFFER) || transfer->released) {
		finish(transfer);
	} else if (transfer->error && transfer->started && !flow->sendq.error) {
		/* The peer may have it all, so what follows still waits for the RELEASE. */
		report(transfer);
	} else if (transfer->error) {
		finish(transfer);
	}
}

/* Stops a transfer from this side. If its process is going, what follows must not arrive. */
static void give_up(struct amrdma_transfer *transfer, int error)
{
	struct amrdma_flow *flow = transfer->flow;

	if (transfer->error)
		return;
	transfer->error = error;
	if (is(transfer, AMRDMA_TRANSFER_FETCH))
		return;
	if (flow->closing == AMRDMA_REASON_CLOSED)
		flow->closing = AMRDMA_REASON_CUT;
	if (is_ordered(transfer) && (flow->closing || !atomic_read(&flow->port->mm->mm_users))) {
		flow->transfers.cut = min(flow->transfers.cut, transfer->position);
		update_limit(flow);
	}
}

static void place(struct amrdma_flow *flow, struct amrdma_transfer *transfer)
{
	struct amrdma_transfers *transfers = &flow->transfers;
	bool offer = is(transfer, AMRDMA_TRANSFER_OFFER);
	bool has_span = !list_empty(&transfer->copies);
	struct amrdma_sendq *q = &flow->sendq;

	if (offer && has_span)
		amrdma_sendq_insert(q, &transfer->copies);
	if (!is_ordered(transfer)) {
		list_add_tail(&transfer->node, offer ? &transfers->offers : &transfers->unordered);
		return;
	}
	transfer->position = q->tail;
	list_add_tail(&transfer->node, &transfers->ordered);
	if (!offer && has_span) {
		transfer->trailer = list_last_entry(&transfer->copies, struct amrdma_slot, node);
		amrdma_sendq_insert(q, &transfer->copies);
	}
}

/* Takes over @transfer on success. Hold the endpoint's lock, and kick the flow afterwards. */
int amrdma_transfer_start(struct amrdma_flow *flow, struct amrdma_transfer *transfer)
{
	bool fetch = is(transfer, AMRDMA_TRANSFER_FETCH);
	struct amrdma_rings *rings = &flow->port->rings;
	struct amrdma_sendq *q = &flow->sendq;
	int err;

	if (atomic_read(&rings->transfers) >= AMRDMA_TRANSFERS_MAX)
		return -ENOBUFS;
	spin_lock(&flow->lock);
	/* A peer that takes no more data may still be waiting to be fetched from. */
	err = fetch && flow->state != AMRDMA_FLOW_ENDED ? 0 : q->error;
	if (!err && !fetch && flow->transfers.reported >= AMRDMA_TRANSFERS_MAX)
		err = -ENOBUFS;
	if (!err)
		err = flow->closing ? -EPIPE : amrdma_sendq_charge(q, &transfer->copies);
	if (!err) {
		atomic_inc(&rings->transfers);
		transfer->flow = flow;
		if (!fetch)
			amrdma_sendq_seal(q);
		place(flow, transfer);
		update_limit(flow);
		settle(transfer);
	}
	spin_unlock(&flow->lock);
	return err;
}

/* Cancels the transfer with this ID, or with NULL, all of them. */
static void cancel(struct amrdma_flow *flow, const u32 *id)
{
	struct amrdma_transfers *transfers = &flow->transfers;
	struct list_head *lists[] = { &transfers->ordered, &transfers->unordered,
				      &transfers->offers };
	struct amrdma_transfer *transfer, *next;
	int i;

	spin_lock(&flow->lock);
	for (i = 0; i < ARRAY_SIZE(lists); i++) {
		list_for_each_entry_safe(transfer, next, lists[i], node) {
			if (id && transfer->cmd.id != *id)
				continue;
			give_up(transfer, -ECANCELED);
			settle(transfer);
		}
	}
	spin_unlock(&flow->lock);
}

void amrdma_transfer_cancel(struct amrdma_flow *flow, u32 id)
{
	cancel(flow, &id);
}

void amrdma_transfers_cancel(struct amrdma_flow *flow)
{
	cancel(flow, NULL);
}

/* Call after amrdma_sendq_abort(). */
void amrdma_transfers_abort(struct amrdma_flow *flow, int error, bool fetches_too)
{
	struct amrdma_transfers *transfers = &flow->transfers;
	struct list_head *lists[] = { &transfers->ordered, &transfers->unordered,
				      &transfers->offers };
	struct amrdma_transfer *transfer, *next;
	int i;

	for (i = 0; i < ARRAY_SIZE(lists); i++) {
		list_for_each_entry_safe(transfer, next, lists[i], node) {
			bool all_asked = !is(transfer, AMRDMA_TRANSFER_OFFER) &&
					 transfer->issued == transfer->cmd.length &&
					 !transfer->signal_due;

			if (all_asked || (!fetches_too && is(transfer, AMRDMA_TRANSFER_FETCH)))
				continue;
			transfer->error = transfer->error ?: error;
			settle(transfer);
		}
	}
	if (flow->state == AMRDMA_FLOW_ENDED) {
		list_for_each_entry_safe(transfer, next, &transfers->releases, node)
			finish(transfer);
	}
}

struct amrdma_transfer *amrdma_offer_find(struct amrdma_flow *flow, u64 number)
{
	struct list_head *lists[] = { &flow->transfers.offers, &flow->transfers.ordered };
	struct amrdma_transfer *transfer;
	int i;

	lockdep_assert_held(&flow->lock);
	for (i = 0; i < ARRAY_SIZE(lists); i++) {
		list_for_each_entry(transfer, lists[i], node) {
			if (is(transfer, AMRDMA_TRANSFER_OFFER) && !transfer->released &&
			    transfer->cmd.remote_region == number)
				return transfer;
		}
	}
	return NULL;
}

void amrdma_offer_release(struct amrdma_flow *flow, u64 number)
{
	struct amrdma_transfer *transfer = amrdma_offer_find(flow, number);

	if (transfer) {
		transfer->released = true;
		settle(transfer);
	}
}

/* Begins a piece at @offset in the transfer. On failure, @transfer may have been freed. */
int amrdma_transfer_piece(struct amrdma_transfer *transfer, u64 offset, struct amrdma_piece *piece)
{
	const struct amrdma_cmd_transfer *cmd = &transfer->cmd;
	struct amrdma_flow *flow = transfer->flow;
	struct amrdma_region *region;

	lockdep_assert_held(&flow->lock);
	piece->written = writes_here(transfer);
	if (offset < cmd->length) {
		/* Checked again, because a later region could draw the same handle. */
		region = amrdma_region_get(cmd->local_region, flow->port->mm, NULL);
		if (amrdma_region_check(region, piece->written ? AMRDMA_REGION_WRITABLE : 0,
					cmd->local_offset, cmd->length)) {
			amrdma_region_put(region);
			give_up(transfer, -ESTALE);
			settle(transfer);
			return -ESTALE;
		}
		amrdma_region_piece(region, cmd->local_offset + offset, piece);
	}
	piece->transfer = transfer;
	transfer->pieces++;
	transfer->started = true;
	kref_get(&flow->ref);
	return 0;
}

void amrdma_piece_done(struct amrdma_piece *piece, int error, enum amrdma_status status)
{
	struct amrdma_transfer *transfer = piece->transfer;
	struct amrdma_flow *flow;

	amrdma_region_put(piece->region);
	if (!transfer)
		return;
	flow = transfer->flow;
	trace_amrdma_piece(flow->sendq.name, piece->length, error, status);
	if (!error && !status)
		atomic64_add(piece->length, &flow->port->rings.counts.bytes_moved);
	spin_lock(&flow->lock);
	transfer->pieces--;
	transfer->moved |= !status || piece->repeated;
	if (!transfer->error && (error || status)) {
		transfer->error = error ?: -EREMOTE;
		transfer->status = status;
	}
	if (has_piece(transfer))
		amrdma_client_schedule(&flow->client, AMRDMA_READY);
	settle(transfer);
	spin_unlock(&flow->lock);
	amrdma_flow_put(flow);
}

/* Whether two transfers that go the same way write any of the same bytes. */
static bool collide(const struct amrdma_transfer *a, const struct amrdma_transfer *b)
{
	bool put = is(a, AMRDMA_TRANSFER_PUT);
	u64 a_start = put ? a->cmd.remote_offset : a->address;
	u64 b_start = put ? b->cmd.remote_offset : b->address;

	if (put && a->cmd.remote_region != b->cmd.remote_region)
		return false;
	return a_start < b_start + b->cmd.length && b_start < a_start + a->cmd.length;
}

/* Devices need not place pieces in order. Only those with pieces under way come earlier. */
static bool must_wait(struct amrdma_flow *flow, const struct amrdma_transfer *transfer)
{
	const struct amrdma_transfer *earlier;

	list_for_each_entry(earlier, &flow->transfers.ordered, node) {
		if (earlier == transfer)
			break;
		if (collide(earlier, transfer))
			return true;
	}
	return false;
}

/*
 * Neighbours that go the same way may move at the same time. A turn from put to
 * get, or back, and a signal wait for what came before.
 */
static struct amrdma_transfer *next_ordered(struct amrdma_flow *flow)
{
	struct amrdma_transfer *transfer, *first = NULL;

	list_for_each_entry(transfer, &flow->transfers.ordered, node) {
		first = first ?: transfer;
		if (transfer->position > flow->sendq.acked ||
		    transfer->position >= flow->transfers.cut ||
		    is(transfer, AMRDMA_TRANSFER_OFFER) || !is(transfer, first->cmd.op))
			break;
		if (has_piece(transfer))
			return must_wait(flow, transfer) ? NULL : transfer;
		if (transfer->signal_due)
			break;
	}
	return NULL;
}

static struct amrdma_transfer *next_transfer(struct amrdma_flow *flow)
{
	struct amrdma_transfer *ordered = next_ordered(flow), *transfer;

	if (ordered && !flow->transfers.unordered_next)
		return ordered;
	list_for_each_entry(transfer, &flow->transfers.unordered, node) {
		if (has_piece(transfer))
			return transfer;
	}
	return ordered;
}

/* Makes the transfer's next piece, of up to @room bytes from the start of its first page. */
static int cut_piece(struct amrdma_transfer *transfer, u32 room, struct amrdma_piece *piece,
		     struct amrdma_wire_piece *request)
{
	struct amrdma_transfers *transfers = &transfer->flow->transfers;
	const struct amrdma_cmd_transfer *cmd = &transfer->cmd;
	u64 left = cmd->length - transfer->issued;
	int err = amrdma_transfer_piece(transfer, transfer->issued, piece);

	if (err)
		return err;
	piece->length = min_t(u64, left, min(room - piece->offset, PIECE_SIZE));
	*request = (struct amrdma_wire_piece) {
		.region = cpu_to_le64(cmd->remote_region),
		.offset = cpu_to_le64(cmd->remote_offset + transfer->issued),
		.extent = cpu_to_le64(left),
		.signal = cmd->signal,
	};
	transfer->issued += piece->length;
	transfer->signal_due &= left != 0;

	/* Take turns, so that a huge transfer does not keep the others waiting. */
	transfers->unordered_next = is_ordered(transfer);
	if (!is_ordered(transfer))
		list_move_tail(&transfer->node, &transfers->unordered);
	return 0;
}

/* Asks for as many pieces as the link allows. Returns false if @frame filled up first. */
bool amrdma_transfers_ask(struct amrdma_flow *flow, struct amrdma_frame *frame)
{
	for (;;) {
		struct amrdma_wire_piece request;
		struct amrdma_transfer *transfer;
		struct amrdma_piece piece = {};
		int err = 0;
		u32 room;

		if (!amrdma_frame_fits(frame, sizeof(request)))
			return false;
		spin_lock(&flow->lock);
		transfer = next_transfer(flow);
		room = transfer ? amrdma_client_piece_room(&flow->client) : 0;
		if (room)
			err = cut_piece(transfer, room, &piece, &request);
		spin_unlock(&flow->lock);
		if (!room)
			return true;
		if (err)
			continue;
		/* The piece keeps the transfer. Lending its memory may sleep. */
		err = amrdma_client_ask(&flow->client, frame, &piece, transfer->cmd.op, &request);
		if (err)
			amrdma_piece_done(&piece, err, AMRDMA_STATUS_OK);
	}
}

/* Whether a transfer waits for nothing but an ACK that has not been asked for. */
bool amrdma_transfers_want_ack(struct amrdma_flow *flow)
{
	const struct amrdma_sendq *q = &flow->sendq;

	return q->sent == q->limit && q->acked < q->limit && flow->transfers.ack_asked != q->limit;
}

/* Sends the releases, and cuts the flow if it is time. Returns false if @frame filled up. */
bool amrdma_transfers_fill(struct amrdma_flow *flow, struct amrdma_frame *frame)
{
	struct amrdma_transfer *transfer, *next;
	struct amrdma_wire_msg *msg;

	if (flow->sendq.acked >= flow->transfers.cut && !flow->sendq.error)
		amrdma_flow_abort(flow, -ECONNABORTED, false);

	/* The event comes first, and so before anything that the offer was holding back. */
	list_for_each_entry_safe(transfer, next, &flow->transfers.releases, node) {
		msg = amrdma_frame_add(frame, AMRDMA_MSG_RELEASE, flow->client.id, 0);
		if (!msg)
			return false;
		msg->value = cpu_to_le64(transfer->cmd.remote_region);
		finish(transfer);
	}
	return true;
}
