// SPDX-License-Identifier: MIT
/*
 * Handing an endpoint to other threads: a service thread, or those of a channel. An endpoint
 * has no locks, so it has at most one such driver.
 */
#include "endpoint.h"

struct service {
	pthread_t thread;
	bool stopping;
};

static bool service_stopping(const void *service)
{
	return load_acquire(&((const struct service *)service)->stopping);
}

static void *service_thread(void *arg)
{
	struct amrdma_endpoint *ep = arg;

	/* The C library has signals of its own, which no thread can block. */
	while (amr_await(ep, service_stopping, ep->driver.service, NO_DEADLINE) == -EINTR)
		;
	return NULL;
}

int amrdma_service_start(struct amrdma_endpoint *ep)
{
	int err = amr_check_endpoint(ep);

	if (err)
		return err;
	if (ep->driver.service)
		return -EALREADY;
	if (ep->driver.in_channel)
		return -EBUSY;
	if (ep->in_handler)
		return -EDEADLK;
	ep->driver.service = calloc(1, sizeof(*ep->driver.service));
	if (!ep->driver.service)
		return -ENOMEM;
	/* A first pass tells the job of any calls made from it so far. */
	if (ep->roster.hooks)
		ep->roster.hooks->pass_begins(ep);
	amr_wake(ep->mailbox);
	err = amr_thread_start(&ep->driver.service->thread, service_thread, ep);
	if (err) {
		free(ep->driver.service);
		ep->driver.service = NULL;
	}
	return err;
}

int amrdma_service_stop(struct amrdma_endpoint *ep)
{
	int err = amr_check_endpoint(ep);

	if (err || !ep->driver.service)
		return err;
	if (amr_current == ep->mailbox)
		return -EDEADLK;
	store_release(&ep->driver.service->stopping, true);
	amr_wake(ep->mailbox);
	pthread_join(ep->driver.service->thread, NULL);
	free(ep->driver.service);
	ep->driver.service = NULL;
	return 0;
}

int amr_driver_take_for_channel(struct amrdma_endpoint *ep)
{
	int err;

	/* Before all else: any other look at such an endpoint would race with its thread. */
	if (ep->driver.service || ep->driver.in_channel)
		return -EBUSY;
	err = amr_check_may_dispatch(ep);
	if (!err)
		ep->driver.in_channel = true;
	return err;
}

/* Call once no thread of the channel's can use the endpoint any more. */
void amr_driver_return(struct amrdma_endpoint *ep)
{
	ep->driver.in_channel = false;
}
