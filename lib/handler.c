// SPDX-License-Identifier: MIT
/* The table of handlers, and running one where it was registered to run. */
#include "internal.h"

const struct handler *amr_find_handler(const struct amrdma_endpoint *ep, uint32_t id)
{
	if (id < ep->handler_count)
		return ep->handlers[id].fn ? &ep->handlers[id] : NULL;
	return id > AMRDMA_ID_MAX && ep->member ? amr_member_handler(id) : NULL;
}

/* Returns 0, or why the call was refused. If it wants an answer, that says so too. */
int amr_run_call(struct amrdma_endpoint *ep, struct amrdma_call *call, uint32_t id,
		 const void *data, size_t size)
{
	const struct handler *handler = amr_find_handler(ep, id);
	int err = 0;

	if (!handler)
		err = -ENOSYS;
	else if (!data)
		err = -ENOMEM;
	else if (handler->on_worker)
		err = amr_worker_submit(ep, call, handler, data, size);
	else
		handler->fn(call, data, size, handler->arg);
	if (ep->control && !call->answered)
		amr_answer(call, err, NULL, 0);
	return err;
}

static int set_handler(struct amrdma_endpoint *ep, unsigned int id, struct handler handler)
{
	int err = amr_check_endpoint(ep);

	if (err)
		return err;
	if (id > AMRDMA_ID_MAX)
		return -EINVAL;
	if (handler.fn && amr_find_handler(ep, id))
		return -EEXIST;
	if (handler.on_worker && !ep->workers) {
		err = amr_workers_start(ep);
		if (err)
			return err;
	}
	if (id >= ep->handler_count) {
		unsigned int count = (id | 63) + 1;
		struct handler *handlers = realloc(ep->handlers, count * sizeof(*handlers));

		if (!handlers)
			return -ENOMEM;
		memset(handlers + ep->handler_count, 0,
		       (count - ep->handler_count) * sizeof(*handlers));
		ep->handlers = handlers;
		ep->handler_count = count;
	}
	ep->handlers[id] = handler;
	/* The run in progress may be this ID's. */
	ep->cursor.stop = NULL;
	return 0;
}

int amrdma_register(struct amrdma_endpoint *ep, unsigned int id, amrdma_handler_fn handler,
		    void *arg)
{
	return set_handler(ep, id, (struct handler) { handler, arg, false });
}

int amrdma_register_worker(struct amrdma_endpoint *ep, unsigned int id, amrdma_handler_fn handler,
			   void *arg)
{
	return set_handler(ep, id, (struct handler) { handler, arg, handler != NULL });
}
