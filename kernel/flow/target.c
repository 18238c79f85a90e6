// SPDX-License-Identifier: GPL-2.0
/* The target's side of a transfer: which memory a PIECE may move, if any. */
#include "flow/flow.h"
#include "region/region.h"

static enum amrdma_status serve_offer(struct amrdma_flow *flow,
				      const struct amrdma_wire_piece *request,
				      struct amrdma_piece *piece)
{
	struct amrdma_transfer *offer = amrdma_offer_find(flow, le64_to_cpu(request->region));
	u64 offset = le64_to_cpu(request->offset);

	if (!offer || offer->error)
		return AMRDMA_STATUS_STALE;
	if (offset > offer->cmd.length || le64_to_cpu(request->extent) > offer->cmd.length - offset)
		return AMRDMA_STATUS_RANGE;
	return amrdma_transfer_piece(offer, offset, piece) ? AMRDMA_STATUS_STALE : AMRDMA_STATUS_OK;
}

static enum amrdma_status serve_signal(struct amrdma_port *port,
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

static enum amrdma_status serve_region(struct amrdma_port *port,
				       const struct amrdma_wire_piece *request,
				       struct amrdma_piece *piece)
{
	u32 right = piece->written ? AMRDMA_REGION_WRITE : AMRDMA_REGION_READ;
	u64 offset = le64_to_cpu(request->offset);
	struct amrdma_region *region;
	enum amrdma_status status;

	region = amrdma_region_get(le64_to_cpu(request->region), port->mm, port->key);
	status = amrdma_region_check(region, right, offset, le64_to_cpu(request->extent)) ?:
		 serve_signal(port, &request->signal, !piece->length);
	if (status || !piece->length)
		amrdma_region_put(region);
	else
		amrdma_region_piece(region, offset, piece);
	return status;
}

/* @piece comes with its length, which is within the extent. */
enum amrdma_status amrdma_client_serve(struct amrdma_client *client,
				       const struct amrdma_wire_msg *msg,
				       struct amrdma_piece *piece)
{
	struct amrdma_flow *flow = container_of(client, struct amrdma_flow, client);
	const struct amrdma_wire_piece *request = (const void *)msg->body;
	enum amrdma_status status = AMRDMA_STATUS_CLOSED;

	piece->written = msg->flags == AMRDMA_TRANSFER_PUT;
	spin_lock(&flow->lock);
	/* A PIECE can come ahead of the ACK that accepts the flow. */
	if (flow->state != AMRDMA_FLOW_OPEN && flow->state != AMRDMA_FLOW_OPENING)
		goto out;
	if (msg->flags == AMRDMA_TRANSFER_FETCH)
		status = serve_offer(flow, request, piece);
	else if (msg->flags != AMRDMA_TRANSFER_PUT && msg->flags != AMRDMA_TRANSFER_GET)
		status = AMRDMA_STATUS_INVALID;
	else if (!flow->closing)
		status = serve_region(flow->port, request, piece);
out:
	spin_unlock(&flow->lock);
	return status;
}
