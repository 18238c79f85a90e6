// SPDX-License-Identifier: MIT
/* The table of handlers, and running one where it was registered to run. */
#include "internal.h"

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

const struct handler *amr_find_handler(struct amrdma_endpoint *ep, uint32_t id)
{
	if (unlikely(id > AMRDMA_ID_MAX))
		return ep->member ? amr_member_handler(id) : NULL;
	if (likely(!ep->any.fn))
		return amr_handlers_find(&ep->handlers, id);
	ep->any_id = id;
	return &ep->any;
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
		handler_run(handler, call, data, size);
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
	if (handler.on_worker && !ep->workers) {
		err = amr_workers_start(ep);
		if (err)
			return err;
	}
	/* The run in progress may be this ID's. */
	ep->cursor.stop = NULL;
	return amr_handlers_set(&ep->handlers, id, handler);
}

int amrdma_register(struct amrdma_endpoint *ep, unsigned int id, amrdma_handler_fn handler,
		    void *arg)
{
	return set_handler(ep, id, (struct handler) { .fn = handler, .arg = arg });
}

int amrdma_register_array(struct amrdma_endpoint *ep, unsigned int id, amrdma_array_fn handler,
			  void *arg)
{
	return set_handler(ep, id,
			   (struct handler) { .array_fn = handler, .arg = arg,
					      .takes_array = true });
}

int amrdma_register_worker(struct amrdma_endpoint *ep, unsigned int id, amrdma_handler_fn handler,
			   void *arg)
{
	return set_handler(ep, id,
			   (struct handler) { .fn = handler, .arg = arg, .on_worker = !!handler });
}
