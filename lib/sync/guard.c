// SPDX-License-Identifier: MIT
/*
 * The checking mode, which aborts when two threads are inside one endpoint. It closes the fast
 * paths, so that those need no test of their own: every call then passes an AMR_GUARD().
 */
#include <stdio.h>
#include <unistd.h>

#include "endpoint.h"

void amr_guard_init(struct amr_guard *guard)
{
	const char *setting = getenv("AMRDMA_CHECK");

	guard->on = setting && *setting && strcmp(setting, "0") != 0;
}

struct amr_guard *amr_guard_enter(struct amrdma_endpoint *ep)
{
	struct amr_guard *guard = &ep->guard;
	int self = gettid(), inside = 0;

	if (!__atomic_compare_exchange_n(&guard->thread, &inside, self, false, __ATOMIC_ACQUIRE,
					 __ATOMIC_RELAXED) && inside != self) {
		fprintf(stderr,
			"amrdma: threads %d and %d are both inside the endpoint on port %u; %s\n",
			inside, self, ep->options.port,
			"give each thread its own endpoint, or have them share a channel");
		abort();
	}
	guard->depth++;
	return guard;
}

/* A child of fork() finds no depth. */
void amr_guard_leave(struct amr_guard *guard)
{
	if (guard->depth && !--guard->depth)
		store_release(&guard->thread, 0);
}
