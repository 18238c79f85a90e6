// SPDX-License-Identifier: MIT
/* The target's side of bulk calls: admitting a pull, fetching it, and running the handler. */
#include "rma/rma.h"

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

static void admit(struct amrdma_endpoint *ep);

void amr_bulk_end(struct amrdma_endpoint *ep, struct bulk *bulk)
{
	struct amrdma_peer *peer = bulk->call.peer;

	amrdma_buffer_drop(bulk->buffer);
	ep->pulls.bytes -= bulk->charge;
	ep->live_requests--;
	free(bulk);
	amr_peer_work_end(peer);
	admit(ep);
}

/* Returns whether a handler ran. */
static bool run(struct amrdma_endpoint *ep, struct bulk *bulk)
{
	const struct handler *handler = amr_find_handler(ep, bulk->id);
	bool on_worker = handler && handler->on_worker, ran = false;
	struct amrdma_call call = bulk->call;

	if (call.peer->leaving || bulk->error)
		amr_answer(&call, bulk->error ?: -EPIPE, NULL, 0);
	else
		ran = !amr_run_call(ep, &call, bulk->id, bulk->data, bulk->size);
	if (ep->control && !(ran && on_worker))
		amr_bulk_end(ep, bulk);
	return ran;
}

static void fetched(struct amrdma_peer *peer, int error, void *arg)
{
	struct bulk *bulk = arg;

	bulk->error = bulk->error ?: error;
	list_append(&peer->ep->pulls.fetched, &bulk->node);
}

/* Without a buffer it declines the offer, which lets the caller's flow go on. */
static void fetch(struct bulk *bulk)
{
	struct amrdma_peer *peer = bulk->call.peer;
	struct operation *op = amr_operation_create(peer, NULL);

	if (!op) {
		amr_peer_reject(peer, -ENOMEM);
		fetched(peer, -ENOMEM, bulk);
		return;
	}
	op->transfer = AMRDMA_TRANSFER_FETCH;
	op->region = bulk->call.number;
	op->done = fetched;
	op->arg = bulk;
	if (!bulk->error)
		bulk->error = amr_extent_of(bulk->buffer, 0, bulk->size, &op->local);
	bulk->data = op->local.data;
	amr_fetch_submit(op);
}

/* Takes the waiting pulls in turn, for as long as their data stays within the total. */
static void admit(struct amrdma_endpoint *ep)
{
	struct pulls *pulls = &ep->pulls;

	while (!list_empty(&pulls->waiting)) {
		struct bulk *bulk = list_owner(pulls->waiting.next, struct bulk, node);
		int err = -EPIPE;

		if (!bulk->call.peer->ended && !bulk->call.peer->leaving) {
			if (pulls->bytes && pulls->bytes + bulk->size > ep->options.max_bulk_total)
				return;
			err = amr_buffer_alloc(ep->shared->memory, bulk->size, 0, &bulk->buffer);
			if (err && pulls->bytes)
				return;
		}
		bulk->error = err;
		bulk->charge = err ? 0 : bulk->size;
		pulls->bytes += bulk->charge;
		list_remove(&bulk->node);
		fetch(bulk);
	}
}

/* Returns 0, with a buffer if the placer chose one, or why the pull is refused. */
static int place(struct amrdma_endpoint *ep, struct bulk *bulk)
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
	call.answered = true;
	err = handler->placer(&call, bulk->size, &bulk->buffer, handler->arg);
	if (err < 0 || !bulk->buffer)
		return MIN(err, 0);
	/* What a handler keeps is just the data. */
	err = amrdma_buffer_split_off(bulk->buffer, bulk->size, &tail);
	if (!err)
		amrdma_buffer_drop(tail);
	return err;
}

/* The caller only says where it has put the data, so the kernel checks that as it did the put. */
static int resolve(struct amrdma_endpoint *ep, struct bulk *bulk, const struct bulk_header *header)
{
	struct amrdma_cmd_resolve cmd = {
		.size = sizeof(cmd),
		.region = le64toh(header->region),
		.offset = le64toh(header->offset),
		.length = le64toh(header->size),
	};
	int ret = amr_command(&ep->door, AMRDMA_CMD_RESOLVE, (uintptr_t)&cmd);

	/* NOLINTNEXTLINE(performance-no-int-to-ptr) */
	bulk->data = (const void *)(uintptr_t)cmd.out_addr;
	return ret > 0 ? amr_status_error(ret) : ret;
}

/* Takes a CONTROL_BULK record. Returns how many handlers ran, or an error that ends the flow. */
int amr_bulk_arrive(struct amrdma_endpoint *ep, struct amrdma_peer *peer, const void *data,
		    size_t size)
{
	const struct bulk_header *header = data;
	struct bulk *bulk;

	if (size < sizeof(*header) || size - sizeof(*header) > AMRDMA_ARGS_MAX ||
	    le32toh(header->id) > AMRDMA_ID_MAX || !(le64toh(header->number) & BULK_NUMBER) ||
	    peer->bulk_arrived >= BULK_CALLS_MAX)
		return -EPROTO;
	size -= sizeof(*header);
	bulk = malloc(sizeof(*bulk) + size);
	if (!bulk)
		return -ENOMEM;
	*bulk = (struct bulk) {
		.call = {
			.peer = peer,
			.number = le64toh(header->number),
			.wants_answer = true,
			.bulk = bulk,
			.result = { le64toh(header->result_region), le64toh(header->result_offset),
				    le64toh(header->result_length) },
		},
		.id = le32toh(header->id),
		.data = bulk->args,
		.size = MIN(le64toh(header->size), SIZE_MAX / 2),
		.args_size = size,
	};
	memcpy(bulk->args, header + 1, size);
	list_init(&bulk->node);
	ep->live_requests++;
	amr_peer_work_begin(peer);

	if (header->region)
		bulk->error = resolve(ep, bulk, header);
	if (header->region || !bulk->size)
		return run(ep, bulk);

	peer->bulk_arrived++;
	bulk->error = place(ep, bulk);
	if (!ep->control)
		return 0;
	if (bulk->error || bulk->buffer) {
		fetch(bulk);
	} else {
		list_append(&ep->pulls.waiting, &bulk->node);
		admit(ep);
	}
	return 0;
}

/* Runs up to @budget handlers of pulls that have been fetched. Returns how many ran. */
unsigned int amr_pulls_run(struct amrdma_endpoint *ep, unsigned int budget)
{
	struct list *fetched = &ep->pulls.fetched;
	unsigned int ran = 0;

	while (ep->control && !list_empty(fetched) && ran < budget) {
		struct bulk *bulk = list_owner(fetched->next, struct bulk, node);

		list_remove(&bulk->node);
		bulk->call.peer->bulk_arrived--;
		ran += run(ep, bulk);
	}
	return ran;
}

/* For a close, when every peer is leaving. */
void amr_pulls_destroy(struct amrdma_endpoint *ep)
{
	list_append_all(&ep->pulls.fetched, &ep->pulls.waiting);
	amr_pulls_run(ep, 1);
}

int amrdma_register_placer(struct amrdma_endpoint *ep, unsigned int id, amrdma_placer_fn placer)
{
	int err = id > AMRDMA_ID_MAX ? -EINVAL : amr_check_endpoint(ep);

	if (err)
		return err;
	if (!amr_find_handler(ep, id))
		return -ENOSYS;
	ep->handlers.table[id].placer = placer;
	return 0;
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
	return call->bulk && call->bulk->buffer ? amrdma_buffer_clone(call->bulk->buffer, buffer) :
						  -ENODATA;
}
