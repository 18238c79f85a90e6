// SPDX-License-Identifier: MIT
/* Polling and waiting. */
#include <limits.h>
#include <time.h>

#include "internal.h"

#define NS_PER_S	1000000000
#define SPIN_MAX_US	1000

static int64_t now(void)
{
	struct timespec time;

	clock_gettime(CLOCK_MONOTONIC, &time);
	return (int64_t)time.tv_sec * NS_PER_S + time.tv_nsec;
}

int64_t amr_deadline(int timeout_ms)
{
	return timeout_ms < 0 ? NO_DEADLINE : now() + timeout_ms * INT64_C(1000000);
}

bool amr_expired(int64_t deadline)
{
	return deadline != NO_DEADLINE && now() >= deadline;
}

/* A timeout for poll(). */
int amr_ms_until(int64_t deadline)
{
	return deadline == NO_DEADLINE ? -1 :
					 (int)MIN(MAX(deadline - now(), 0) / 1000000 + 1, INT_MAX);
}

/* Leaves event_head alone, so the descriptor stays readable until a poll has acted on these. */
void amr_reap(struct amrdma_endpoint *ep)
{
	uint32_t tail = load_acquire(&ep->control->event_tail);

	while (ep->event_next != tail) {
		const struct amrdma_event *event = &ep->events[ep->event_next++ & ep->event_mask];

		if (event->type == AMRDMA_EVENT_SLOT)
			amr_slot_returned(ep, event);
		else if (event->type == AMRDMA_EVENT_WOKEN)
			amr_woken(ep);
		else if (event->type == AMRDMA_EVENT_TRANSFER)
			amr_transfer_ended(ep, event);
		else
			amr_peer_event(ep, event);
	}
}

bool amr_has_work(const struct amrdma_endpoint *ep)
{
	const struct amrdma_control *control = ep->control;

	return (load_relaxed(&control->recv_tail) != ep->cursor.head && !control->recv_paused) ||
	       load_relaxed(&control->event_tail) != control->event_head;
}

/* Returns the first event that the callbacks may not have heard of. */
static uint32_t take_news(struct amrdma_endpoint *ep)
{
	uint32_t next;

	amr_reap(ep);
	next = ep->event_next;
	ep->pass_due = false;
	amr_queue_pump_all(ep);
	if (ep->ended.first)
		amr_operations_tend(ep);
	if (ep->control)
		amr_peers_tend(ep);
	if (ep->mail_due)
		amr_mail_run(ep);
	return next;
}

static bool has_pulls(const struct amrdma_endpoint *ep)
{
	return !list_empty(&ep->pulls.fetched);
}

/* One pass over what has arrived. Returns how many handlers ran, or -EBADF in a child. */
static int progress(struct amrdma_endpoint *ep, unsigned int budget)
{
	/* Read before the events, so that each entry's peer is known by dispatch. */
	uint32_t tail = load_acquire(&ep->control->recv_tail);
	struct shared *outer;
	unsigned int ran = 0;
	uint32_t event_head;

	if (!amr_has_work(ep) && list_empty(&ep->news))
		return 0;
	ep->in_handler = true;
	outer = amr_current;
	amr_current = ep->shared;
	if (ep->member)
		amr_member_pass_begins(ep);
	event_head = take_news(ep);
	if (ep->control && (tail != ep->cursor.head || has_pulls(ep))) {
		/* An ordered pull has been fetched before the calls behind it can arrive. */
		ran = has_pulls(ep) ? amr_pulls_run(ep, budget) : 0;
		if (ep->control)
			ran += amr_dispatch(ep, tail, budget - ran);
		if (ep->control)
			event_head = take_news(ep);
	}
	if (ep->member)
		amr_member_tend(ep);
	amr_current = outer;
	if (!ep->control)
		return -EBADF;
	ep->in_handler = false;
	ep->control->calls_run += ran;
	if (ep->mail_due || ep->pass_due || ep->ended.first || has_pulls(ep))
		amr_wake(ep->shared);

	store_release(&ep->control->event_head, event_head);
	/* Pairs with the kernel's barrier between need_room and recv_head. */
	__atomic_thread_fence(__ATOMIC_SEQ_CST);
	if (load_relaxed(&ep->control->need_room))
		amr_doorbell(ep, 0);
	return (int)ran;
}

static void relax(void)
{
#if defined(__x86_64__) || defined(__i386__)
	__builtin_ia32_pause();
#elif defined(__aarch64__)
	__asm__ volatile("yield");
#endif
}

/* Returns whether @done said so in time. */
bool amr_spin(bool (*done)(const void *arg), const void *arg, int spin_us, int64_t deadline)
{
	int64_t end = MIN(now() + spin_us * INT64_C(1000), deadline);

	while (!done(arg)) {
		relax();
		if (now() >= end)
			return false;
	}
	return true;
}

struct idling {
	const struct amrdma_endpoint *ep;
	bool (*done)(const void *arg);
	const void *arg;
};

static bool idling_over(const void *arg)
{
	const struct idling *idling = arg;

	return amr_has_work(idling->ep) || (idling->done && idling->done(idling->arg));
}

/*
 * Flushes, and returns whether spinning then brought an end to the wait. The module spins
 * better, since it polls the link and gives way to other tasks. But it cannot see @done.
 */
static bool flush_and_spin(struct amrdma_endpoint *ep, const struct idling *idling, int64_t start,
			   int64_t deadline)
{
	int64_t spin_us = MIN(ep->spin_us, (deadline - start) / 1000);
	uint32_t flags = amr_seal_all(ep);

	if (spin_us > 0 && spin_us <= AMRDMA_SPIN_MAX_US && !idling->done &&
	    ep->door.kind != DOOR_SQPOLL && !amr_has_work(ep)) {
		amr_doorbell(ep, flags | AMRDMA_DOORBELL_SPIN(spin_us));
		return amr_has_work(ep);
	}
	amr_ring_if_due(ep, flags);
	if (idling->done && !ep->options.spin_us)
		spin_us = MIN(spin_us, SPIN_US);
	return amr_spin(idling_over, idling, (int)spin_us, deadline);
}

/* After a wait that had to sleep: spin if that would have spared the sleep, and else less. */
static void adapt_spin(struct amrdma_endpoint *ep, int64_t waited_us)
{
	if (ep->options.spin_us)
		return;
	if (waited_us < SPIN_MAX_US)
		ep->spin_us = (int)MIN(MAX(2 * waited_us, ep->spin_us), SPIN_MAX_US);
	else
		ep->spin_us /= 2;
}

/* Flushes, spins and sleeps until there is work, @other is readable, or the deadline comes. */
static int idle(struct amrdma_endpoint *ep, const struct idling *idling, struct pollfd *other,
		int64_t deadline)
{
	struct pollfd fds[] = { { ep->door.fd, POLLIN, 0 }, { other ? other->fd : -1, POLLIN, 0 } };
	int64_t start = now(), left;
	struct timespec timeout;

	if (flush_and_spin(ep, idling, start, deadline)) {
		/* Only another task's turn on this CPU makes a spin so long. Sleepers get ahead. */
		if (now() - start > 2 * SPIN_MAX_US * 1000)
			adapt_spin(ep, SPIN_MAX_US);
		return 0;
	}
	left = deadline - now();
	if (left <= 0)
		return 0;

	timeout = (struct timespec) { left / NS_PER_S, left % NS_PER_S };
	if (ppoll(fds, other ? 2 : 1, deadline == NO_DEADLINE ? NULL : &timeout, NULL) < 0)
		return -errno;
	adapt_spin(ep, (now() - start) / 1000);
	if (other)
		other->revents = fds[1].revents;
	return fds[0].revents & ~POLLIN ? -EBADF : 0;
}

/* Idles, and makes one pass. @done, if any, ends the spinning. Signals are no error. */
int amr_step(struct amrdma_endpoint *ep, bool (*done)(const void *arg), const void *arg,
	     struct pollfd *other, int64_t deadline)
{
	int ret = idle(ep, &(struct idling) { ep, done, arg }, other, deadline);

	if (!ret || ret == -EINTR)
		ret = progress(ep, INT_MAX);
	return MIN(ret, 0);
}

/* Runs handlers until @done says so. */
int amr_await(struct amrdma_endpoint *ep, bool (*done)(const void *arg), const void *arg,
	      int64_t deadline)
{
	while (!done(arg)) {
		int err = amr_step(ep, NULL, NULL, NULL, deadline);

		if (err)
			return err;
		if (!done(arg) && amr_expired(deadline))
			return -ETIMEDOUT;
	}
	return 0;
}

int amr_check_may_dispatch(const struct amrdma_endpoint *ep)
{
	return amr_check_endpoint(ep) ?: ep->in_handler ? -EDEADLK : 0;
}

int amrdma_poll(struct amrdma_endpoint *ep, unsigned int budget, unsigned int flags)
{
	int ret = amr_check_may_dispatch(ep);

	if (ret)
		return ret;
	if (flags & ~AMRDMA_FLUSH)
		return -EOPNOTSUPP;
	ret = progress(ep, budget ?: INT_MAX);
	if (ret >= 0 && flags & AMRDMA_FLUSH)
		amr_flush_all(ep);
	return ret ?: amr_job_error(ep);
}

int amrdma_wait(struct amrdma_endpoint *ep, int timeout_ms)
{
	int ret = amr_check_may_dispatch(ep);
	int64_t deadline;

	if (ret)
		return ret;
	deadline = amr_deadline(timeout_ms);
	ep->had_news = false;
	do {
		ret = idle(ep, &(struct idling) { .ep = ep }, NULL,
			   amr_job_error(ep) ? 0 : deadline) ?:
		      progress(ep, INT_MAX) ?: amr_job_error(ep);
		if (ret || ep->had_news)
			return ret;
	} while (!amr_expired(deadline));
	return -ETIMEDOUT;
}
