// SPDX-License-Identifier: GPL-2.0
/*
 * The target's side of a transfer: which memory a PIECE may move, if any.
 *
 * The target keeps nothing between pieces. Each PIECE is checked for the whole rest of its
 * transfer, and for its signal, so a transfer with a wrong range or right changes nothing.
 */
#include "flow/flow.h"
#include "region/access.h"

static enum amrdma_status offer_resolve(struct amrdma_flow *flow,
					const struct amrdma_wire_piece *request,
					struct amrdma_piece *piece)
{
	struct amrdma_transfer *offer = amrdma_offer_find(flow, le64_to_cpu(request->region));
	u64 offset = le64_to_cpu(request->offset);

	if (!offer || offer->error || flow->sendq.error)
		return AMRDMA_STATUS_STALE;
	if (offset > offer->cmd.length || le64_to_cpu(request->extent) > offer->cmd.length - offset)
		return AMRDMA_STATUS_RANGE;
	if (amrdma_transfer_begin_piece(offer, offset, piece))
		return AMRDMA_STATUS_STALE;
	return AMRDMA_STATUS_OK;
}

static enum amrdma_status signal_resolve(struct amrdma_port *port,
					 const struct amrdma_signal_op *signal,
					 bool raise)
{
	u64 offset = le64_to_cpu(signal->offset);
	struct amrdma_region *region;
	enum amrdma_status status;

	if (!signal->region)
		return AMRDMA_STATUS_OK;
	region = amrdma_region_get(le64_to_cpu(signal->region), port->mm, port->key);
	status = amrdma_region_check_word(region, offset);
	if (!status && raise)
		amrdma_region_atomic(region, offset, AMRDMA_OP_SIGNAL, le64_to_cpu(signal->count),
				     0);
	amrdma_region_put(region);
	return status;
}

static enum amrdma_status region_resolve(struct amrdma_port *port,
					 const struct amrdma_wire_piece *request,
					 struct amrdma_piece *piece)
{
	u32 right = piece->range.written ? AMRDMA_REGION_WRITE : AMRDMA_REGION_READ;
	u64 offset = le64_to_cpu(request->offset);
	struct amrdma_region *region;
	enum amrdma_status status;

	region = amrdma_region_get(le64_to_cpu(request->region), port->mm, port->key);
	status = amrdma_region_check(region, right, offset, le64_to_cpu(request->extent));
	/* The signal is an empty piece of its own, asked for once all the data has landed. */
	if (!status)
		status = signal_resolve(port, &request->signal, !piece->range.length);
	if (status || !piece->range.length) {
		amrdma_region_put(region);
		return status;
	}
	piece->range.region = region;
	piece->range.offset = offset;
	return AMRDMA_STATUS_OK;
}

/* @piece comes with its length, which is within the extent. */
enum amrdma_status amrdma_flow_resolve_piece(struct amrdma_lane_client *client,
					     const struct amrdma_wire_msg *msg,
					     struct amrdma_piece *piece)
{
	struct amrdma_flow *flow = amrdma_client_flow(client);
	const struct amrdma_wire_piece *request = (const void *)msg->body;
	enum amrdma_status status = AMRDMA_STATUS_CLOSED;

	piece->range.written = msg->flags == AMRDMA_TRANSFER_PUT;
	amrdma_lock(&flow->lock);
	/* A PIECE can come ahead of the ACK that accepts the flow. */
	if (flow->state != AMRDMA_FLOW_OPEN && flow->state != AMRDMA_FLOW_OPENING)
		goto out;
	if (msg->flags == AMRDMA_TRANSFER_FETCH)
		status = offer_resolve(flow, request, piece);
	else if (msg->flags != AMRDMA_TRANSFER_PUT && msg->flags != AMRDMA_TRANSFER_GET)
		status = AMRDMA_STATUS_INVALID;
	else if (!flow->ending.closing)
		status = region_resolve(flow->port, request, piece);
out:
	amrdma_unlock(&flow->lock);
	return status;
}
