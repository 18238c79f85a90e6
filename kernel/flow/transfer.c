// SPDX-License-Identifier: GPL-2.0
/*
 * The transfers that an endpoint begins, from the command to the event.
 *
 * An ordered transfer has a position in the flow. It starts once all before that is
 * acknowledged, and the send queue holds back all after it. So the target needs no order of its
 * own, and its ring holds only what can be consumed now. A transfer's event is posted only when
 * no piece of it is under way, so its memory is then the process's again.
 */
#include <linux/slab.h>

#include "base/compat.h"
#include "base/trace.h"
#include "flow/copied_slot.h"
#include "flow/flow.h"

/* Transfers that an abort ends in its own step. One frame can abort a thousand flows. */
#define FAIL_BUDGET	8

static bool transfer_ordered(const struct amrdma_transfer *transfer)
{
	return !(transfer->cmd.flags & AMRDMA_TRANSFER_UNORDERED);
}

static bool transfer_writes_here(const struct amrdma_transfer *transfer)
{
	return amrdma_transfer_is(transfer, AMRDMA_TRANSFER_GET) ||
	       amrdma_transfer_is(transfer, AMRDMA_TRANSFER_FETCH);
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

/* Gives @region a use of the local memory's region, if the transfer may use that memory. */
static enum amrdma_status local_region_get(const struct amrdma_transfer *transfer,
					   const struct mm_struct *mm,
					   struct amrdma_region **region)
{
	u32 right = transfer_writes_here(transfer) ? AMRDMA_REGION_WRITABLE : 0;
	const struct amrdma_cmd_transfer *cmd = &transfer->cmd;
	enum amrdma_status status;

	*region = amrdma_region_get(cmd->local_region, mm, NULL);
	status = amrdma_region_check(*region, right, cmd->local_offset, cmd->length);
	if (status)
		amrdma_region_put(*region);
	return status;
}

static int transfer_check(struct amrdma_transfer *transfer)
{
	const struct amrdma_cmd_transfer *cmd = &transfer->cmd;
	bool fetch = amrdma_transfer_is(transfer, AMRDMA_TRANSFER_FETCH);
	struct amrdma_region *region;

	if (cmd->flags & ~AMRDMA_TRANSFER_UNORDERED || cmd->__reserved)
		return -EOPNOTSUPP;
	if (cmd->op < AMRDMA_TRANSFER_PUT || cmd->op > AMRDMA_TRANSFER_FETCH ||
	    (cmd->signal.region && !amrdma_transfer_is(transfer, AMRDMA_TRANSFER_PUT)) ||
	    (cmd->span.commit && transfer_writes_here(transfer)) ||
	    cmd->remote_offset > ~cmd->length)
		return -EINVAL;
	if (fetch)
		transfer->cmd.flags |= AMRDMA_TRANSFER_UNORDERED;
	/* An empty fetch declines an offer. */
	if (!cmd->length)
		return fetch ? 0 : -EINVAL;

	switch (local_region_get(transfer, current->mm, &region)) {
	case AMRDMA_STATUS_OK:
		transfer->address = amrdma_region_address(region, cmd->local_offset);
		transfer->region = amrdma_region_hold(region);
		amrdma_region_put(region);
		return 0;
	case AMRDMA_STATUS_STALE:
		return -ESTALE;
	case AMRDMA_STATUS_DENIED:
		return -EFAULT;
	default:
		return -ERANGE;
	}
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
	err = transfer_check(transfer);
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
	amrdma_region_drop(transfer->region);
	kfree(transfer);
}

/* Holds the flow back at its first ordered transfer, or at the cut. */
static void limit_update(struct amrdma_flow *flow)
{
	struct amrdma_transfers *transfers = &flow->transfers;
	struct amrdma_transfer *first;

	first = list_first_entry_or_null(&transfers->ordered, struct amrdma_transfer, node);
	amrdma_sendq_set_limit(&flow->sendq,
			       min(transfers->cut, first ? first->position : U64_MAX));
	amrdma_client_schedule(&flow->client, AMRDMA_READY);
}

/* Posts the transfer's one event. */
static void transfer_report(struct amrdma_transfer *transfer)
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
	amrdma_transfer_count_end(rings, &event);
	amrdma_rings_wake(rings);
}

static void transfer_finish(struct amrdma_transfer *transfer)
{
	struct amrdma_flow *flow = transfer->flow;
	struct amrdma_sendq *q = &flow->sendq;

	/* The span must not run after a put that failed. An aborted queue has freed the trailer. */
	if (transfer->trailer && transfer->error && !q->error)
		amrdma_slot_blank(transfer->trailer);
	/* An unordered put's span takes its place in the flow only now. */
	if (!transfer->error && !list_empty(&transfer->copies)) {
		if (q->error)
			amrdma_ending_lose_span(flow, q->error);
		else
			amrdma_sendq_insert(q, &transfer->copies);
	}
	amrdma_sendq_uncharge(q, &transfer->copies);
	if (amrdma_transfer_is(transfer, AMRDMA_TRANSFER_OFFER) && !transfer->released)
		rb_erase(&transfer->offer_node, &flow->transfers.unreleased);
	list_del(&transfer->node);
	limit_update(flow);
	transfer_report(transfer);
	flow->transfers.reported--;
	amrdma_transfer_free(transfer);
}

/* Ends the transfer, and so may free it, if nothing is left to do. */
static void transfer_settle(struct amrdma_transfer *transfer)
{
	struct amrdma_flow *flow = transfer->flow;

	lockdep_assert_held(&flow->lock);
	if (transfer->pieces || amrdma_transfer_has_piece(transfer))
		return;
	if (amrdma_transfer_is(transfer, AMRDMA_TRANSFER_FETCH) &&
	    flow->state != AMRDMA_FLOW_ENDED) {
		/* It finishes when its RELEASE is in a frame. */
		list_move_tail(&transfer->node, &flow->transfers.releases);
		amrdma_client_schedule(&flow->client, AMRDMA_READY);
		return;
	}
	if (amrdma_transfer_is(transfer, AMRDMA_TRANSFER_OFFER) && !transfer->released) {
		if (!transfer->error)
			return;
		/* The peer may have it all, so what follows still waits for the RELEASE. */
		if (transfer->started && !flow->sendq.error) {
			transfer_report(transfer);
			return;
		}
	}
	transfer_finish(transfer);
}

/*
 * Stops a transfer from this side. If its process is going, what follows must not arrive. A
 * dying process's files end one by one, so its region may go while its flow is still open.
 */
static void transfer_give_up(struct amrdma_transfer *transfer, int error)
{
	struct amrdma_flow *flow = transfer->flow;

	if (transfer->error)
		return;
	transfer->error = error;
	if (amrdma_transfer_is(transfer, AMRDMA_TRANSFER_FETCH))
		return;
	amrdma_ending_mark_cut(&flow->ending);
	if (transfer_ordered(transfer) &&
	    (flow->ending.closing || amrdma_region_abandoned(transfer->region))) {
		flow->transfers.cut = min(flow->transfers.cut, transfer->position);
		limit_update(flow);
	}
}

static int offer_compare(const void *number, const struct rb_node *node)
{
	u64 other = rb_entry(node, struct amrdma_transfer, offer_node)->cmd.remote_region;

	return *(const u64 *)number < other ? -1 : *(const u64 *)number > other;
}

static bool offer_less(struct rb_node *a, const struct rb_node *b)
{
	const struct amrdma_transfer *offer = rb_entry(a, struct amrdma_transfer, offer_node);

	return offer_compare(&offer->cmd.remote_region, b) < 0;
}

static void transfer_place(struct amrdma_flow *flow, struct amrdma_transfer *transfer)
{
	struct amrdma_transfers *transfers = &flow->transfers;
	bool offer = amrdma_transfer_is(transfer, AMRDMA_TRANSFER_OFFER);
	bool has_span = !list_empty(&transfer->copies);
	struct amrdma_sendq *q = &flow->sendq;

	if (offer)
		rb_add(&transfer->offer_node, &transfers->unreleased, offer_less);
	/* An offer's span goes first, since it is what tells the peer to fetch. */
	if (offer && has_span)
		amrdma_sendq_insert(q, &transfer->copies);
	if (!transfer_ordered(transfer)) {
		list_add_tail(&transfer->node, offer ? &transfers->offers : &transfers->unordered);
		return;
	}
	transfer->position = q->tail;
	list_add_tail(&transfer->node, &transfers->ordered);
	/* A put's span waits right behind it. */
	if (!offer && has_span) {
		transfer->trailer = list_last_entry(&transfer->copies, struct amrdma_slot, node);
		amrdma_sendq_insert(q, &transfer->copies);
	}
}

/* Returns 0, with the transfer's span charged, if the flow can take it. */
static int transfer_admit(struct amrdma_flow *flow, struct amrdma_transfer *transfer)
{
	bool fetch = amrdma_transfer_is(transfer, AMRDMA_TRANSFER_FETCH);

	/* A peer that takes no more data may still be waiting to be fetched from. */
	if (flow->sendq.error && (!fetch || flow->state == AMRDMA_FLOW_ENDED))
		return flow->sendq.error;
	/* Cancelled offers stay until the peer releases them, which it might never do. */
	if (!fetch && flow->transfers.reported >= AMRDMA_TRANSFERS_MAX)
		return -ENOBUFS;
	if (flow->ending.closing)
		return -EPIPE;
	return amrdma_sendq_charge(&flow->sendq, &transfer->copies);
}

/* Takes over @transfer on success. Hold the endpoint's lock, and kick the flow afterwards. */
int amrdma_transfer_start(struct amrdma_flow *flow, struct amrdma_transfer *transfer)
{
	struct amrdma_rings *rings = &flow->port->rings;
	int err = amrdma_transfer_count_add(rings, transfer->cmd.id);

	if (err)
		return err;
	amrdma_lock(&flow->lock);
	err = transfer_admit(flow, transfer);
	if (err) {
		amrdma_transfer_count_end(rings, NULL);
	} else {
		transfer->flow = flow;
		/* The calls made so far come before it, and no later one may join their slot. */
		if (!amrdma_transfer_is(transfer, AMRDMA_TRANSFER_FETCH))
			amrdma_sendq_seal(&flow->sendq);
		transfer_place(flow, transfer);
		limit_update(flow);
		transfer_settle(transfer);
	}
	amrdma_unlock(&flow->lock);
	return err;
}

/* Cancels the transfer with this ID, or with NULL, all of them. */
void amrdma_transfers_cancel(struct amrdma_flow *flow, const u32 *id)
{
	struct amrdma_transfers *transfers = &flow->transfers;
	struct list_head *lists[] = { &transfers->ordered, &transfers->unordered,
				      &transfers->offers };
	struct amrdma_transfer *transfer, *next;
	int i;

	amrdma_lock(&flow->lock);
	for (i = 0; i < ARRAY_SIZE(lists); i++) {
		list_for_each_entry_safe(transfer, next, lists[i], node) {
			if (id && transfer->cmd.id != *id)
				continue;
			transfer_give_up(transfer, -ECANCELED);
			transfer_settle(transfer);
		}
	}
	amrdma_unlock(&flow->lock);
}

/* Such a transfer may yet succeed, and its pieces will tell. */
static bool transfer_all_asked(const struct amrdma_transfer *transfer)
{
	return !amrdma_transfer_is(transfer, AMRDMA_TRANSFER_OFFER) &&
	       transfer->issued == transfer->cmd.length && !transfer->signal_due;
}

/* Ends the transfers of a flow that has been aborted, once its slots have gone back. */
void amrdma_transfers_fail(struct amrdma_flow *flow)
{
	struct amrdma_transfers *transfers = &flow->transfers;
	struct list_head *lists[] = { &transfers->ordered, &transfers->unordered,
				      &transfers->offers };
	struct amrdma_transfer *transfer, *next;
	int i;

	lockdep_assert_held(&flow->lock);
	transfers->failing = false;
	for (i = 0; i < ARRAY_SIZE(lists); i++) {
		list_for_each_entry_safe(transfer, next, lists[i], node) {
			bool fetch = amrdma_transfer_is(transfer, AMRDMA_TRANSFER_FETCH);
			int error = fetch ? transfers->fetch_error : flow->sendq.error;

			if (!error || transfer_all_asked(transfer))
				continue;
			transfer->error = transfer->error ?: error;
			transfer_settle(transfer);
		}
	}
	if (flow->state == AMRDMA_FLOW_ENDED) {
		list_for_each_entry_safe(transfer, next, &transfers->releases, node)
			transfer_finish(transfer);
	}
}

static bool transfers_few(const struct amrdma_transfers *transfers)
{
	const struct list_head *lists[] = { &transfers->ordered, &transfers->unordered,
					    &transfers->offers, &transfers->releases };
	const struct list_head *node;
	int i, count = 0;

	for (i = 0; i < ARRAY_SIZE(lists); i++) {
		list_for_each(node, lists[i]) {
			if (++count > FAIL_BUDGET)
				return false;
		}
	}
	return true;
}

/* Gives up on all that the flow has yet to send. More than a little is left to its user's chore. */
void amrdma_flow_abort(struct amrdma_flow *flow, int error, bool fetches_too)
{
	struct amrdma_transfers *transfers = &flow->transfers;

	lockdep_assert_held(&flow->lock);
	/* First, so that a transfer which finishes below adds nothing to the queue. */
	amrdma_sendq_abort(&flow->sendq, error);
	if (fetches_too && !transfers->fetch_error)
		transfers->fetch_error = error;
	if (!flow->sendq.slot_count && transfers_few(transfers)) {
		amrdma_transfers_fail(flow);
	} else {
		transfers->failing = true;
		/* The chore takes the lock before it drops this reference. */
		if (amrdma_chore_queue(&flow->ending.drain_chore, 0))
			kref_get(&flow->ref);
	}
	amrdma_rings_wake(&flow->port->rings);
}

/* The peer chooses @number, and can send a thousand of them in one frame. */
struct amrdma_transfer *amrdma_offer_find(struct amrdma_flow *flow, u64 number)
{
	lockdep_assert_held(&flow->lock);
	return rb_entry_safe(rb_find_first(&number, &flow->transfers.unreleased, offer_compare),
			     struct amrdma_transfer, offer_node);
}

void amrdma_offer_release(struct amrdma_flow *flow, u64 number)
{
	struct amrdma_transfer *transfer = amrdma_offer_find(flow, number);

	if (transfer) {
		/* The flow may have been aborted, with its chore still to come. */
		transfer->error = transfer->error ?: flow->sendq.error;
		transfer->released = true;
		rb_erase(&transfer->offer_node, &flow->transfers.unreleased);
		transfer_settle(transfer);
	}
}

/* Begins a piece at @offset in the transfer. On failure, @transfer may have been freed. */
int amrdma_transfer_begin_piece(struct amrdma_transfer *transfer, u64 offset,
				struct amrdma_piece *piece)
{
	const struct amrdma_cmd_transfer *cmd = &transfer->cmd;
	struct amrdma_flow *flow = transfer->flow;
	struct amrdma_region *region;

	lockdep_assert_held(&flow->lock);
	piece->range.written = transfer_writes_here(transfer);
	if (offset < cmd->length) {
		/* Checked again, because a later region could draw the same handle. */
		if (local_region_get(transfer, flow->port->mm, &region)) {
			transfer_give_up(transfer, -ESTALE);
			transfer_settle(transfer);
			return -ESTALE;
		}
		piece->range.region = region;
		piece->range.offset = cmd->local_offset + offset;
	}
	piece->context = transfer;
	transfer->pieces++;
	transfer->started = true;
	/* A piece may outlive the flow's place on the lane. */
	kref_get(&flow->ref);
	return 0;
}

void amrdma_transfer_piece_done(struct amrdma_piece *piece, int error, enum amrdma_status status)
{
	struct amrdma_transfer *transfer = piece->context;
	struct amrdma_flow *flow;

	amrdma_region_put(piece->range.region);
	/* A piece of the peer's own put or get has no transfer here. */
	if (!transfer)
		return;
	flow = transfer->flow;
	trace_amrdma_piece(flow->sendq.name, piece->range.length, error, status);
	if (!error && !status)
		atomic64_add(piece->range.length, &flow->port->rings.counts.bytes_moved);
	amrdma_lock(&flow->lock);
	transfer->pieces--;
	transfer->moved |= !status || piece->repeated;
	if (!transfer->error && (error || status)) {
		transfer->error = error ?: -EREMOTE;
		transfer->status = status;
	}
	if (amrdma_transfer_has_piece(transfer))
		amrdma_client_schedule(&flow->client, AMRDMA_READY);
	transfer_settle(transfer);
	amrdma_unlock(&flow->lock);
	amrdma_flow_put(flow);
}

/* Makes the transfer's next piece. */
static int piece_cut(struct amrdma_transfer *transfer, struct amrdma_piece *piece,
		     struct amrdma_wire_piece *request)
{
	struct amrdma_transfers *transfers = &transfer->flow->transfers;
	const struct amrdma_cmd_transfer *cmd = &transfer->cmd;
	u64 left = cmd->length - transfer->issued;
	int err = amrdma_transfer_begin_piece(transfer, transfer->issued, piece);
	u32 room;

	if (err)
		return err;
	room = amrdma_client_piece_size(&transfer->flow->client, &piece->range);
	piece->range.length = min_t(u64, left, room);
	*request = (struct amrdma_wire_piece) {
		.region = cpu_to_le64(cmd->remote_region),
		.offset = cpu_to_le64(cmd->remote_offset + transfer->issued),
		.extent = cpu_to_le64(left),
		.signal = cmd->signal,
	};
	transfer->issued += piece->range.length;
	/* The empty piece after the data is the signal. */
	transfer->signal_due &= left != 0;

	/* Take turns, so that a huge transfer does not keep the others waiting. */
	transfers->unordered_next = transfer_ordered(transfer);
	if (!transfer_ordered(transfer))
		list_move_tail(&transfer->node, &transfers->unordered);
	return 0;
}

/* Asks for as many pieces as the lane allows. Returns false if @frame filled up first. */
bool amrdma_transfers_ask(struct amrdma_flow *flow, struct amrdma_frame *frame)
{
	for (;;) {
		struct amrdma_wire_piece request;
		struct amrdma_transfer *transfer;
		struct amrdma_piece piece = {};
		int err = 0;
		bool room;

		if (!amrdma_frame_fits(frame, sizeof(request)))
			return false;
		amrdma_lock(&flow->lock);
		transfer = amrdma_transfers_next(&flow->transfers, flow->sendq.acked);
		room = transfer && amrdma_client_piece_room(&flow->client);
		if (room)
			err = piece_cut(transfer, &piece, &request);
		amrdma_unlock(&flow->lock);
		if (!room)
			return true;
		if (err)
			continue;
		/* The piece keeps the transfer. */
		err = amrdma_client_ask(&flow->client, frame, &piece, transfer->cmd.op, &request);
		if (err)
			amrdma_transfer_piece_done(&piece, err, AMRDMA_STATUS_OK);
	}
}

/*
 * The peer may delay its ACK, and a transfer that waits for nothing else would then stall. So
 * this asks for one, once for each position. Returns false if @frame is full.
 */
bool amrdma_transfers_ask_ack(struct amrdma_flow *flow, struct amrdma_frame *frame)
{
	const struct amrdma_sendq *q = &flow->sendq;

	if (q->sent != q->limit || q->acked >= q->limit || flow->transfers.ack_asked == q->limit)
		return true;
	if (!amrdma_inbox_add_ack(flow, frame, AMRDMA_ACK_ASK))
		return false;
	flow->transfers.ack_asked = q->limit;
	return true;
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
		transfer_finish(transfer);
	}
	return true;
}
