// SPDX-License-Identifier: MIT
/*
 * The table of handlers, and running one where it was registered to run. A handler may change
 * the table, so no pointer into it is used after running one.
 */
#include "endpoint.h"

int amr_handlers_set(struct handlers *handlers, unsigned int id, struct handler handler)
{
	if (handler.fn && amr_handlers_find(handlers, id))
		return -EEXIST;
	if (id >= handlers->count) {
		unsigned int count = (id | 63) + 1;
		struct handler *table = realloc(handlers->table, count * sizeof(*table));

		if (!table)
			return -ENOMEM;
		memset(table + handlers->count, 0, (count - handlers->count) * sizeof(*table));
		*handlers = (struct handlers) { table, count };
	}
	handlers->table[id] = handler;
	return 0;
}

/* Has @fn take every call, whatever its ID, until this is called with NULL. */
void amr_handlers_divert(struct amrdma_endpoint *ep, amrdma_handler_fn fn, void *arg)
{
	ep->calls.any = (struct handler) { .fn = fn, .arg = arg };
}

const struct handler *amr_find_handler(struct amrdma_endpoint *ep, uint32_t id)
{
	if (unlikely(id > AMRDMA_ID_MAX))
		return ep->roster.hooks ? ep->roster.hooks->find_handler(id) : NULL;
	if (likely(!ep->calls.any.fn))
		return amr_handlers_find(&ep->calls.handlers, id);
	ep->calls.any_id = id;
	return &ep->calls.any;
}

/* Returns 0, or why the call was refused. If it wants a reply, that says so too. */
int amr_run_call(struct amrdma_endpoint *ep, struct amrdma_call *call, uint32_t id,
		 const void *data, size_t size)
{
	const struct handler *handler = amr_find_handler(ep, id);
	int err = 0;

	call->handler = amr_cause_handler(id);
	if (!handler)
		err = -ENOSYS;
	else if (!data)
		err = -ENOMEM;
	else if (handler->on_worker)
		err = amr_worker_submit(ep, call, handler, data, size);
	else
		handler_run(handler, call, data, size);
	if (!amr_forked(ep) && !call->replied)
		amr_reply(call, err);
	return err;
}

static int handler_register(struct amrdma_endpoint *ep, unsigned int id, struct handler handler)
{
	AMR_GUARD(ep);
	int err = amr_check_endpoint(ep);

	if (err)
		return err;
	if (id > AMRDMA_ID_MAX)
		return amr_cause_invalid(BAD_ID_TEXT);
	if (handler.on_worker && !ep->work.workers) {
		err = amr_workers_start(ep);
		if (err)
			return err;
	}
	/* The run in progress may be this ID's. */
	amr_run_interrupt(ep);
	return amr_handlers_set(&ep->calls.handlers, id, handler);
}

int amrdma_register(struct amrdma_endpoint *ep, unsigned int id, amrdma_handler_fn handler,
		    void *arg)
{
	return handler_register(ep, id, (struct handler) { .fn = handler, .arg = arg });
}

int amrdma_register_array(struct amrdma_endpoint *ep, unsigned int id, amrdma_array_fn handler,
			  void *arg)
{
	const struct handler entry = { .array_fn = handler, .arg = arg, .takes_array = true };

	return handler_register(ep, id, entry);
}

int amrdma_register_worker(struct amrdma_endpoint *ep, unsigned int id, amrdma_handler_fn handler,
			   void *arg)
{
	const struct handler entry = { .fn = handler, .arg = arg, .on_worker = !!handler };

	return handler_register(ep, id, entry);
}

int amrdma_register_placer(struct amrdma_endpoint *ep, unsigned int id, amrdma_placer_fn placer)
{
	int err = id > AMRDMA_ID_MAX ? -EINVAL : amr_check_endpoint(ep);

	if (err)
		return err;
	if (!amr_find_handler(ep, id))
		return -ENOSYS;
	ep->calls.handlers.table[id].placer = placer;
	return 0;
}
