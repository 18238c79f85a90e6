// SPDX-License-Identifier: GPL-2.0
/*
 * Which of a flow's transfers may ask for its next piece. This only reads the lists.
 *
 * Ordered transfers must seem to take effect one by one. Neighbours that go the same way may
 * still move at the same time, unless they write the same bytes. A turn from put to get, or
 * back, waits for what came before, and so does whatever follows a signal or an offer.
 */
#include "flow/flow.h"

/* An offer has none, since the peer asks for those. A signal waits for its put's data. */
bool amrdma_transfer_has_piece(const struct amrdma_transfer *transfer)
{
	if (transfer->error || amrdma_transfer_is(transfer, AMRDMA_TRANSFER_OFFER))
		return false;
	return transfer->issued < transfer->cmd.length ||
	       (transfer->signal_due && !transfer->pieces);
}

/* Whether two transfers that go the same way write any of the same bytes. */
static bool transfers_collide(const struct amrdma_transfer *a, const struct amrdma_transfer *b)
{
	bool put = amrdma_transfer_is(a, AMRDMA_TRANSFER_PUT);
	u64 a_start = put ? a->cmd.remote_offset : a->address;
	u64 b_start = put ? b->cmd.remote_offset : b->address;

	if (put && a->cmd.remote_region != b->cmd.remote_region)
		return false;
	return a_start < b_start + b->cmd.length && b_start < a_start + a->cmd.length;
}

/* Devices need not place pieces in order. Only those with pieces under way come earlier. */
static bool transfer_must_wait(const struct amrdma_transfers *transfers,
			       const struct amrdma_transfer *transfer)
{
	const struct amrdma_transfer *earlier;

	list_for_each_entry(earlier, &transfers->ordered, node) {
		if (earlier == transfer)
			break;
		if (transfers_collide(earlier, transfer))
			return true;
	}
	return false;
}

static struct amrdma_transfer *ordered_next(struct amrdma_transfers *transfers, u64 acked)
{
	struct amrdma_transfer *transfer, *first;

	first = list_first_entry_or_null(&transfers->ordered, struct amrdma_transfer, node);
	list_for_each_entry(transfer, &transfers->ordered, node) {
		if (transfer->position > acked || transfer->position >= transfers->cut)
			break;
		if (amrdma_transfer_is(transfer, AMRDMA_TRANSFER_OFFER) ||
		    !amrdma_transfer_is(transfer, first->cmd.op))
			break;
		if (amrdma_transfer_has_piece(transfer))
			return transfer_must_wait(transfers, transfer) ? NULL : transfer;
		if (transfer->signal_due)
			break;
	}
	return NULL;
}

/* @acked is how much of the flow the peer has accepted. Ordered and unordered ones take turns. */
struct amrdma_transfer *amrdma_transfers_next(struct amrdma_transfers *transfers, u64 acked)
{
	struct amrdma_transfer *ordered, *transfer;

	if (transfers->failing)
		return NULL;
	ordered = ordered_next(transfers, acked);
	if (ordered && !transfers->unordered_next)
		return ordered;
	list_for_each_entry(transfer, &transfers->unordered, node) {
		if (amrdma_transfer_has_piece(transfer))
			return transfer;
	}
	return ordered;
}
