// SPDX-License-Identifier: MIT
/*
 * The target's side of bulk calls: admitting a pull, fetching it, and running the handler.
 * Every offer is fetched or declined, since the caller's flow waits for that, and every bulk
 * call gets a reply.
 */
#include "send/pack.h"

/* Pulls of up to half of this share it, so that a handler can keep many without pinning more. */
#define SHARED_PAGE	4096
#define PULL_ALIGN	16

/* From its record's arrival until its handler has returned, it is work for its peer. */
struct bulk {
	struct list node;
	struct amrdma_call call;
	uint32_t id;
	int error;
	const void *data;
	size_t size;
	struct amrdma_buffer *buffer;
	size_t charge;		/* against max_bulk_total */
	size_t args_size;
	uint64_t args[];
};

static void pulls_admit(struct amrdma_endpoint *ep);

void amr_bulk_end(struct amrdma_endpoint *ep, struct bulk *bulk)
{
	struct amrdma_peer *peer = bulk->call.peer;

	amrdma_buffer_drop(bulk->buffer);
	ep->rma.pulls.bytes -= bulk->charge;
	amr_pending_count_out(ep, 1);
	free(bulk);
	amr_peer_work_end(peer);
	pulls_admit(ep);
}

/* Returns whether a handler ran. */
static bool bulk_run(struct amrdma_endpoint *ep, struct bulk *bulk)
{
	const struct handler *handler = amr_find_handler(ep, bulk->id);
	bool on_worker = handler && handler->on_worker, ran = false;
	struct amrdma_call call = bulk->call;

	if (amr_peer_leaving(call.peer) || bulk->error)
		amr_reply(&call, bulk->error ?: -EPIPE);
	else
		ran = !amr_run_call(ep, &call, bulk->id, bulk->data, bulk->size);
	/* A worker's task ends it, once the handler there has returned. */
	if (!amr_forked(ep) && !(ran && on_worker))
		amr_bulk_end(ep, bulk);
	return ran;
}

static void pull_fetched(struct amrdma_peer *peer, int error, void *arg)
{
	struct bulk *bulk = arg;

	bulk->error = bulk->error ?: error;
	list_append(&peer->ep->rma.pulls.fetched, &bulk->node);
}

/* Without a buffer it declines the offer, which lets the caller's flow go on. */
static void pull_fetch(struct bulk *bulk)
{
	struct amrdma_peer *peer = bulk->call.peer;
	struct operation *op = amr_operation_create(peer, NULL);

	if (!op) {
		amr_peer_reject(peer, -ENOMEM);
		pull_fetched(peer, -ENOMEM, bulk);
		return;
	}
	op->transfer = AMRDMA_TRANSFER_FETCH;
	op->region = bulk->call.number;
	op->done = pull_fetched;
	op->arg = bulk;
	if (!bulk->error)
		bulk->error = amr_extent_of(bulk->buffer, 0, bulk->size, &op->local);
	bulk->data = op->local.data;
	amr_fetch_submit(op);
}

static void page_let_go(struct pulls *pulls)
{
	if (pulls->page)
		amr_region_put(pulls->page);
	pulls->page = NULL;
}

static int pull_alloc(struct amrdma_endpoint *ep, struct bulk *bulk)
{
	struct pulls *pulls = &ep->rma.pulls;
	int err = 0;

	if (bulk->size > SHARED_PAGE / 2)
		return amr_buffer_alloc(ep->mailbox->memory, bulk->size, 0, &bulk->buffer);
	if (!pulls->page || pulls->page_used + bulk->size > SHARED_PAGE) {
		page_let_go(pulls);
		pulls->page_used = 0;
		err = amr_region_alloc(ep->mailbox->memory, SHARED_PAGE, 0, &pulls->page);
	}
	err = err ?: amr_buffer_carve(pulls->page, pulls->page_used, bulk->size, &bulk->buffer);
	if (!err)
		pulls->page_used += (bulk->size + PULL_ALIGN - 1) / PULL_ALIGN * PULL_ALIGN;
	return err;
}

/* Takes the waiting pulls in turn, for as long as their data stays within the total. */
static void pulls_admit(struct amrdma_endpoint *ep)
{
	struct pulls *pulls = &ep->rma.pulls;

	while (!list_empty(&pulls->waiting)) {
		struct bulk *bulk = list_owner(pulls->waiting.next, struct bulk, node);
		int err = -EPIPE;

		if (!amr_peer_ended(bulk->call.peer) && !amr_peer_leaving(bulk->call.peer)) {
			if (pulls->bytes && pulls->bytes + bulk->size > ep->options.max_bulk_total)
				return;
			err = pull_alloc(ep, bulk);
			/* The pulls in progress will give back memory that may be pinned. */
			if (err && pulls->bytes)
				return;
		}
		bulk->error = err;
		bulk->charge = err ? 0 : bulk->size;
		pulls->bytes += bulk->charge;
		list_remove(&bulk->node);
		pull_fetch(bulk);
	}
}

/* Returns 0, with a buffer if the placer chose one, or why the pull is refused. */
static int pull_place(struct amrdma_endpoint *ep, struct bulk *bulk)
{
	const struct handler *handler = amr_find_handler(ep, bulk->id);
	struct amrdma_call call = bulk->call;
	struct amrdma_buffer *tail;
	int err;

	if (!handler)
		return -ENOSYS;
	if (bulk->size > ep->options.max_bulk_size)
		return -EFBIG;
	if (!handler->placer)
		return 0;
	/* A placer may look at the call, but not reply to it. */
	call.replied = true;
	err = handler->placer(&call, bulk->size, &bulk->buffer, handler->arg);
	if (err < 0 || !bulk->buffer)
		return min(err, 0);
	/* What a handler keeps is just the data. */
	err = amrdma_buffer_split_off(bulk->buffer, bulk->size, &tail);
	if (!err)
		amrdma_buffer_drop(tail);
	return err;
}

/* The caller only says where it has put the data, so the kernel checks that as it did the put. */
static int push_resolve(struct amrdma_endpoint *ep, struct bulk *bulk,
			const struct bulk_header *header)
{
	struct amrdma_cmd_resolve cmd = {
		.size = sizeof(cmd),
		.region = le64toh(header->region),
		.offset = le64toh(header->offset),
		.length = le64toh(header->size),
	};
	int ret = amr_command(&ep->device, AMRDMA_CMD_RESOLVE, (uintptr_t)&cmd);

	/* NOLINTNEXTLINE(performance-no-int-to-ptr) */
	bulk->data = (const void *)(uintptr_t)cmd.out_addr;
	return ret > 0 ? amr_status_error(ret) : ret;
}

/*
 * A caller has too few transfers to pass the limit with pulls alone. One that may pass it at all
 * has its calls set aside while their replies wait to be put, unless it ignores a CONTROL_HOLD.
 */
static bool bulk_calls_overrun(const struct amrdma_peer *peer)
{
	bool unlimited = amr_peer_has_feature(peer, RECORD_FEATURE_UNLIMITED) &&
			 peer->aside.bytes <= ASIDE_MAX;

	return peer->rma.pulls + (unlimited ? 0 : peer->rma.deliveries) >= BULK_CALLS_MAX;
}

/* Takes a CONTROL_BULK record. Returns how many handlers ran, or an error that ends the flow. */
int amr_bulk_arrive(struct amrdma_endpoint *ep, struct amrdma_peer *peer, const void *data,
		    size_t size)
{
	const struct bulk_header *header = data;
	struct bulk *bulk;

	if (size < sizeof(*header) || size - sizeof(*header) > AMRDMA_ARGS_MAX ||
	    le32toh(header->id) > AMRDMA_ID_MAX || !(le64toh(header->number) & BULK_NUMBER) ||
	    bulk_calls_overrun(peer))
		return -EPROTO;
	size -= sizeof(*header);
	bulk = malloc(sizeof(*bulk) + size);
	if (!bulk)
		return -ENOMEM;
	*bulk = (struct bulk) {
		.call = {
			.peer = peer,
			.number = le64toh(header->number),
			.wants_reply = true,
			.handler = amr_cause_handler(le32toh(header->id)),
			.bulk = bulk,
			.deliver = header->result_region ? amr_deliver : NULL,
			.result = { le64toh(header->result_region), le64toh(header->result_offset),
				    le64toh(header->result_length) },
		},
		.id = le32toh(header->id),
		.data = bulk->args,
		.size = min(le64toh(header->size), SIZE_MAX / 2),
		.args_size = size,
	};
	memcpy(bulk->args, header + 1, size);
	list_init(&bulk->node);
	amr_pending_count_in(ep, NULL);
	amr_peer_work_begin(peer);

	if (header->region)
		bulk->error = push_resolve(ep, bulk, header);
	if (header->region || !bulk->size)
		return bulk_run(ep, bulk);

	peer->rma.pulls++;
	bulk->error = pull_place(ep, bulk);
	if (amr_forked(ep))
		return 0;
	if (bulk->error || bulk->buffer) {
		pull_fetch(bulk);
	} else {
		list_append(&ep->rma.pulls.waiting, &bulk->node);
		pulls_admit(ep);
	}
	return 0;
}

bool amr_pulls_ready(const struct amrdma_endpoint *ep)
{
	return !list_empty(&ep->rma.pulls.fetched);
}

/* Runs up to @budget handlers of pulls that have been fetched. Returns how many ran. */
unsigned int amr_pulls_run(struct amrdma_endpoint *ep, unsigned int budget)
{
	struct list *fetched = &ep->rma.pulls.fetched;
	unsigned int ran = 0;

	while (!amr_forked(ep) && !list_empty(fetched) && ran < budget) {
		struct bulk *bulk = list_owner(fetched->next, struct bulk, node);

		list_remove(&bulk->node);
		bulk->call.peer->rma.pulls--;
		ran += bulk_run(ep, bulk);
	}
	return ran;
}

/* For a close. Every peer is leaving, so no handler runs and a budget of 1 covers them all. */
void amr_pulls_destroy(struct amrdma_endpoint *ep)
{
	list_append_all(&ep->rma.pulls.fetched, &ep->rma.pulls.waiting);
	amr_pulls_run(ep, 1);
	page_let_go(&ep->rma.pulls);
}

const void *amrdma_call_args(const struct amrdma_call *call, size_t *size)
{
	const struct bulk *bulk = call ? call->bulk : NULL;

	if (size)
		*size = bulk ? bulk->args_size : 0;
	return bulk ? bulk->args : NULL;
}

int amrdma_call_buffer(const struct amrdma_call *call, struct amrdma_buffer **buffer)
{
	if (!call)
		return -EINVAL;
	if (!call->bulk || !call->bulk->buffer)
		return -ENODATA;
	return amrdma_buffer_clone(call->bulk->buffer, buffer);
}
