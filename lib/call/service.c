// SPDX-License-Identifier: MIT
/* A thread that serves one endpoint. */
#include "internal.h"

struct service {
	pthread_t thread;
	bool stopping;
};

static bool stopping(const void *service)
{
	return load_acquire(&((const struct service *)service)->stopping);
}

static void *serve(void *arg)
{
	struct amrdma_endpoint *ep = arg;

	amr_await(ep, stopping, ep->service, NO_DEADLINE);
	return NULL;
}

int amrdma_service_start(struct amrdma_endpoint *ep)
{
	int err = amr_check_endpoint(ep);

	if (err)
		return err;
	if (ep->service)
		return -EALREADY;
	if (ep->in_channel)
		return -EBUSY;
	if (ep->in_handler)
		return -EDEADLK;
	ep->service = calloc(1, sizeof(*ep->service));
	if (!ep->service)
		return -ENOMEM;
	/* A first pass tells the job of any calls made from it so far. */
	if (ep->member)
		amr_member_pass_begins(ep);
	amr_wake(ep->shared);
	err = amr_thread_start(&ep->service->thread, serve, ep);
	if (err) {
		free(ep->service);
		ep->service = NULL;
	}
	return err;
}

int amrdma_service_stop(struct amrdma_endpoint *ep)
{
	int err = amr_check_endpoint(ep);

	if (err || !ep->service)
		return err;
	if (amr_current == ep->shared)
		return -EDEADLK;
	store_release(&ep->service->stopping, true);
	amr_wake(ep->shared);
	pthread_join(ep->service->thread, NULL);
	free(ep->service);
	ep->service = NULL;
	return 0;
}
