// SPDX-License-Identifier: MIT
/*
 * Handing transfers to the kernel, and sharing out the number that it will take. The kernel
 * may use a transfer's memory until its event comes, even after a cancel.
 */
#include "base/memcheck.h"
#include "endpoint.h"

/* Fetches have their own, or two endpoints that had only offers could wait for each other. */
#define FETCHES_MAX	256
#define OTHERS_MAX	(AMRDMA_TRANSFERS_MAX - FETCHES_MAX)

/* A peer's share is like its share of slots. */
bool amr_transfer_available(const struct amrdma_peer *peer)
{
	uint32_t unused = OTHERS_MAX - peer->ep->rma.transfers.others;

	return peer->rma.transfers ? peer->rma.transfers < unused / 4 : unused;
}

static void transfer_count(struct operation *op, int change)
{
	struct transfers *transfers = &op->peer->ep->rma.transfers;

	if (op->transfer == AMRDMA_TRANSFER_FETCH) {
		transfers->fetches += change;
	} else {
		transfers->others += change;
		op->peer->rma.transfers += change;
	}
}

static int transfer_command(struct operation *op)
{
	struct amrdma_endpoint *ep = op->peer->ep;
	struct transfers *transfers = &ep->rma.transfers;
	struct amrdma_cmd_transfer cmd = {
		.size = sizeof(cmd),
		.flags = op->unordered ? AMRDMA_TRANSFER_UNORDERED : 0,
		.flow = amr_flow(op->peer),
		.op = op->transfer,
		.remote_region = op->region,
		.remote_offset = op->offset,
		.length = op->local.size,
		.signal = op->signal,
	};

	if (!transfers->by_id)
		transfers->by_id = calloc(AMRDMA_TRANSFERS_MAX, sizeof(struct operation *));
	if (!transfers->by_id)
		return -ENOMEM;
	while (transfers->by_id[transfers->next_id % AMRDMA_TRANSFERS_MAX])
		transfers->next_id++;
	op->id = transfers->next_id++ % AMRDMA_TRANSFERS_MAX;
	cmd.id = op->id;
	if (op->local.region) {
		cmd.local_region = op->local.region->handle;
		cmd.local_offset = amr_region_offset(op->local.region, op->local.data);
	}
	if (op->call)
		cmd.span = (struct amrdma_span) { (uintptr_t)op->call, op->call_commit };
	return amr_command(&ep->device, AMRDMA_CMD_TRANSFER, (uintptr_t)&cmd);
}

/* These errors are the transfer's own. Any other is that of its flow. */
static void transfer_fail(struct operation *op, int error, bool not_run)
{
	switch (error) {
	case -ESTALE:
	case -EFAULT:
	case -ERANGE:
	case -EINVAL:
	case -ENOMEM:
	case -ENOBUFS:
	case -ECANCELED:
		amr_operation_moved(op, error, not_run);
		break;
	default:
		amr_operation_lost(op, error, not_run);
	}
}

/* Needs room. A transfer that the kernel refuses ends as if it had failed later. */
static void transfer_submit(struct operation *op)
{
	int err = 0;

	if (op->local.unconfirmed)
		err = amr_extent_confirm(&op->local, op->transfer == AMRDMA_TRANSFER_GET,
					 op->peer->ep->module_features & AMRDMA_HAS_VERIFY);
	if (err) {
		amr_operation_moved(op, err, true);
		return;
	}
	/* The calls made before it must reach the flow before it does. */
	if (op->transfer != AMRDMA_TRANSFER_FETCH)
		amr_seal(op->peer);
	err = transfer_command(op);
	/* The offer must be declined even so, or its flow would wait for ever. */
	if (err && op->transfer == AMRDMA_TRANSFER_FETCH && op->local.size) {
		op->error = err;
		amr_extent_drop(&op->local);
		op->local.size = 0;
		err = transfer_command(op);
	}
	if (err == -ENOMEM && op->transfer == AMRDMA_TRANSFER_FETCH)
		amr_peer_reject(op->peer, err);
	if (err) {
		op->call_lost = true;
		transfer_fail(op, err, true);
		return;
	}
	op->place = OPERATION_IN_KERNEL;
	op->peer->ep->rma.transfers.by_id[op->id] = op;
	transfer_count(op, 1);
}

/* Returns false if the peer's share of transfers is used up. */
bool amr_transfer_pack(struct operation *op)
{
	if (!amr_transfer_available(op->peer)) {
		amr_room_want(op->peer, ROOM_TRANSFER);
		return false;
	}
	amr_request_packed(op->peer, &op->pending);
	transfer_submit(op);
	return true;
}

/* A fetch goes in no queue of its peer's, where it could wait for what waits for it. */
void amr_fetch_submit(struct operation *op)
{
	struct transfers *transfers = &op->peer->ep->rma.transfers;

	if (transfers->fetches < FETCHES_MAX)
		transfer_submit(op);
	else
		amr_pending_append(&transfers->waiting, &op->pending);
}

void amr_transfer_ended(struct amrdma_endpoint *ep, const struct amrdma_event *event)
{
	struct transfers *transfers = &ep->rma.transfers;
	struct operation *op = transfers->by_id[event->index];

	transfers->by_id[event->index] = NULL;
	transfer_count(op, -1);
	if (op->transfer == AMRDMA_TRANSFER_GET || op->transfer == AMRDMA_TRANSFER_FETCH)
		VALGRIND_MAKE_MEM_DEFINED_IF_ADDRESSABLE(op->local.data, op->local.size);
	/* A push's call follows only if its data arrived. */
	op->call_lost = event->error && op->transfer == AMRDMA_TRANSFER_PUT;
	if (event->error == EREMOTE)
		amr_operation_moved(op, amr_status_error(event->value),
				    event->flags & AMRDMA_EVENT_UNSENT);
	else if (event->error)
		transfer_fail(op, -event->error, event->flags & AMRDMA_EVENT_UNSENT);
	else
		amr_operation_moved(op, 0, false);

	while (transfers->fetches < FETCHES_MAX && transfers->waiting.first)
		transfer_submit(operation_of(amr_pending_pop(&transfers->waiting)));
}

void amr_transfer_cancel(struct operation *op)
{
	struct amrdma_cmd_cancel cmd = {
		.size = sizeof(cmd),
		.flow = amr_flow(op->peer),
		.id = op->id,
	};

	amr_command(&op->peer->ep->device, AMRDMA_CMD_CANCEL, (uintptr_t)&cmd);
}

/* For a close, once the flows are disconnected: no transfer touches memory after this. */
void amr_transfers_stop(struct amrdma_endpoint *ep)
{
	struct pollfd fd = { .fd = ep->device.fd, .events = POLLIN };
	struct transfers *transfers = &ep->rma.transfers;
	struct operation *op;

	while ((op = operation_of(amr_pending_pop(&transfers->waiting))))
		amr_operation_moved(op, -ECANCELED, true);
	for (uint32_t id = 0; transfers->by_id && id < AMRDMA_TRANSFERS_MAX; id++) {
		if (transfers->by_id[id])
			amr_transfer_cancel(transfers->by_id[id]);
	}
	/* Or calls that nobody will run would keep the descriptor readable. */
	store_release(&ep->control->recv_paused, 1);
	while (transfers->fetches + transfers->others && !(fd.revents & ~POLLIN)) {
		amr_sleep(&fd, 1, NO_DEADLINE);
		amr_events_reap(ep);
		store_release(&ep->control->event_head, ep->events.next);
	}
}
