// SPDX-License-Identifier: MIT
/*
 * Polling and waiting. Handlers and callbacks run inside a pass, except for worker handlers and
 * the last callbacks of a close. An endpoint's passes never nest. Every wait that runs handlers
 * flushes first, so that no call waits in a batch while its thread sleeps.
 */
#include <limits.h>

#include "send/pack.h"

#define SPIN_MAX_US	1000
#define SHARED_SPIN_US	20
#define SKIPS_MAX	255

bool amr_has_work(const struct amrdma_endpoint *ep)
{
	const struct amrdma_control *control = ep->control;

	if (load_relaxed(&control->event_tail) != control->event_head)
		return true;
	return !control->recv_paused &&
	       (load_relaxed(&control->recv_tail) != ep->cursor.head || amr_shared_have_news(ep));
}

/* Returns the first event that the callbacks may not have heard of. */
static uint32_t pass_run_callbacks(struct amrdma_endpoint *ep)
{
	uint32_t next;

	amr_events_reap(ep);
	next = ep->events.next;
	amr_pass_set_due(ep, false);
	amr_queue_pump_all(ep);
	if (ep->pending.reports.first)
		amr_pending_run_reports(ep);
	if (!amr_forked(ep))
		amr_peers_run_callbacks(ep);
	if (ep->due.mail)
		amr_mail_run(ep);
	return next;
}

/* Runs pulls that are ready and then the calls before @tail. Returns how many handlers ran. */
static unsigned int pass_run_handlers(struct amrdma_endpoint *ep, uint32_t tail,
				      unsigned int budget)
{
	unsigned int ran = 0;

	/* An ordered pull has been fetched before the calls behind it can arrive. */
	if (ep->rma_hooks->pulls_ready(ep))
		ran = ep->rma_hooks->pulls_run(ep, budget);
	if (!amr_forked(ep))
		ran += amr_dispatch(ep, tail, budget - ran);
	return ran;
}

static bool aside_is_due(struct amrdma_endpoint *ep)
{
	return !list_empty(&ep->aside) && !ep->control->recv_paused && amr_aside_find_ready(ep);
}

/* Gives the kernel back the events and the room in the ring that the pass has used. */
static void pass_finish(struct amrdma_endpoint *ep, uint32_t event_head)
{
	/* What is left has no event of its own to keep the descriptor readable. */
	if (ep->due.mail || ep->due.pass || ep->pending.reports.first ||
	    ep->rma_hooks->pulls_ready(ep) || aside_is_due(ep))
		amr_wake(ep->mailbox);
	amr_pending_publish(ep);

	store_release(&ep->control->event_head, event_head);
	/* Pairs with the kernel's barrier between need_room and recv_head. */
	__atomic_thread_fence(__ATOMIC_SEQ_CST);
	if (load_relaxed(&ep->control->need_room))
		amr_doorbell(ep, 0);
}

/* One pass over what has arrived. Returns how many handlers ran, or -EBADF in a child. */
static int pass_run(struct amrdma_endpoint *ep, unsigned int budget)
{
	/* Read before the events, so that each entry's peer is known by dispatch. */
	uint32_t tail = load_acquire(&ep->control->recv_tail);
	struct amr_mailbox *outer;
	unsigned int ran = 0;
	uint32_t event_head;

	if (!amr_has_work(ep) && list_empty(&ep->table.due))
		return 0;
	ep->in_handler = true;
	ep->passes++;
	/* A handler of one endpoint may poll another. */
	outer = amr_current;
	amr_current = ep->mailbox;
	if (ep->roster.hooks)
		ep->roster.hooks->pass_begins(ep);
	/* Before the handlers, so that a peer's arrival comes before its first call. */
	event_head = pass_run_callbacks(ep);
	if (!amr_forked(ep) && (tail != ep->cursor.head || amr_shared_have_news(ep) ||
				ep->rma_hooks->pulls_ready(ep) || !list_empty(&ep->aside))) {
		ran = pass_run_handlers(ep, tail, budget);
		/* And after them, so that its end follows its last call without another pass. */
		if (!amr_forked(ep))
			event_head = pass_run_callbacks(ep);
	}
	if (ep->roster.hooks)
		ep->roster.hooks->pass_ends(ep);
	amr_current = outer;
	if (amr_forked(ep))
		return -EBADF;
	ep->in_handler = false;
	ep->control->calls_run += ran;
	pass_finish(ep, event_head);
	return (int)ran;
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
 * A shared ring needs no system call, so a short spin here comes before the module's. It is in
 * vain if the sender needs this CPU, or is on another node. So each failure skips it for longer.
 */
static bool shared_rings_watch(struct amrdma_endpoint *ep, const struct idling *idling,
			       uint32_t flags, int64_t end)
{
	struct amr_spinning *spinning = &ep->spinning;
	bool over;

	if (list_empty(&ep->shared.list))
		return false;
	if (spinning->skips) {
		spinning->skips--;
		return false;
	}
	amr_ring_if_due(ep, flags);
	over = amr_spin_until(idling_over, idling, end);
	spinning->backoff = over ? 0 : min(2 * spinning->backoff + 1, SKIPS_MAX);
	spinning->skips = spinning->backoff / 2;
	return over;
}

/*
 * Flushes, and returns whether spinning then brought an end to the wait. The module spins
 * better, since it polls the link and gives way to other tasks. But it cannot see @done.
 */
static bool idle_flush_and_spin(struct amrdma_endpoint *ep, const struct idling *idling,
				int64_t most_us, int64_t start, int64_t deadline)
{
	int64_t spin_us = min(most_us, (deadline - start) / 1000);
	uint32_t flags = amr_seal_all(ep);

	if (spin_us > 0 &&
	    shared_rings_watch(ep, idling, flags, start + min(spin_us, SHARED_SPIN_US) * 1000))
		return true;
	if (spin_us > 0 && spin_us <= AMRDMA_SPIN_MAX_US && !idling->done &&
	    ep->device.path != PATH_SQPOLL && !amr_has_work(ep)) {
		amr_doorbell(ep, flags | AMRDMA_DOORBELL_SPIN(spin_us));
		return amr_has_work(ep);
	}
	amr_ring_if_due(ep, flags);
	if (idling->done && !ep->options.spin_us)
		spin_us = min(spin_us, SPIN_US);
	return amr_spin(idling_over, idling, (int)spin_us, deadline);
}

/* After a wait that had to sleep: spin if that would have spared the sleep, and else less. */
static void spin_adapt(struct amrdma_endpoint *ep, int64_t waited_us)
{
	if (ep->options.spin_us)
		return;
	if (waited_us < SPIN_MAX_US)
		ep->spinning.us = (int)min(max(2 * waited_us, ep->spinning.us), SPIN_MAX_US);
	else
		ep->spinning.us /= 2;
}

static int idle_spin_or_sleep(struct amrdma_endpoint *ep, const struct idling *idling,
			      struct pollfd *other, int64_t deadline)
{
	struct pollfd fds[] = {
		{ .fd = ep->device.fd, .events = POLLIN },
		{ .fd = other ? other->fd : -1, .events = POLLIN },
	};
	int64_t start = amr_now();
	int ret;

	if (idle_flush_and_spin(ep, idling, ep->spinning.us, start, deadline)) {
		/* Only another task's turn on this CPU makes a spin so long. Sleepers get ahead. */
		if (amr_now() - start > 2 * SPIN_MAX_US * 1000)
			spin_adapt(ep, SPIN_MAX_US);
		return 0;
	}
	if (amr_expired(deadline))
		return 0;

	ret = amr_sleep_masked(fds, other ? 2 : 1, deadline, ep->spinning.mask);
	if (ret < 0)
		return ret;
	spin_adapt(ep, (amr_now() - start) / 1000);
	if (other)
		other->revents = fds[1].revents;
	return fds[0].revents & ~POLLIN ? -EBADF : 0;
}

/* Flushes, spins and sleeps until there is work, @other is readable, or the deadline comes. */
static int idle_wait(struct amrdma_endpoint *ep, const struct idling *idling, struct pollfd *other,
		     int64_t deadline)
{
	int err = idle_spin_or_sleep(ep, idling, other, deadline);

	/* A busy endpoint never sleeps, so its signals must be let in here. */
	if (!err && ep->spinning.mask)
		err = amr_sleep_masked(NULL, 0, 0, ep->spinning.mask);
	return err;
}

/*
 * Begins a wait. With AMRDMA_INTERRUPTIBLE, signals then come only in idle_wait(). One that came
 * during a spin or a pass would otherwise go unnoticed. @ep may be NULL.
 */
void amr_signals_hold(struct amrdma_endpoint *ep, struct amr_signals *signals)
{
	static const int faults[] = { SIGSEGV, SIGBUS, SIGFPE, SIGILL, SIGTRAP, SIGSYS };
	sigset_t held;

	signals->held = ep && ep->options.flags & AMRDMA_INTERRUPTIBLE;
	if (!signals->held)
		return;
	sigfillset(&held);
	for (size_t i = 0; i < sizeof(faults) / sizeof(faults[0]); i++)
		sigdelset(&held, faults[i]);
	pthread_sigmask(SIG_BLOCK, &held, &signals->mask);
	ep->spinning.mask = &signals->mask;
}

void amr_signals_release(struct amrdma_endpoint *ep, const struct amr_signals *signals)
{
	if (!signals->held)
		return;
	ep->spinning.mask = NULL;
	pthread_sigmask(SIG_SETMASK, &signals->mask, NULL);
}

/* Idles, and makes one pass. @done, if any, ends the spinning. Only held signals are an error. */
int amr_step(struct amrdma_endpoint *ep, bool (*done)(const void *arg), const void *arg,
	     struct pollfd *other, int64_t deadline)
{
	AMR_GUARD(ep);
	int ret = idle_wait(ep, &(struct idling) { ep, done, arg }, other, deadline);

	if (!ret || (ret == -EINTR && !ep->spinning.mask))
		ret = pass_run(ep, INT_MAX);
	/* Whatever its callbacks were told has nothing to do with how this wait ends. */
	amr_cause_clear();
	return min(ret, 0);
}

/* Runs handlers until @done says so. */
int amr_await(struct amrdma_endpoint *ep, bool (*done)(const void *arg), const void *arg,
	      int64_t deadline)
{
	struct amr_signals signals;
	int err;

	if (done(arg))
		return 0;
	amr_signals_hold(ep, &signals);
	while (!(err = amr_step(ep, NULL, NULL, NULL, deadline)) && !done(arg)) {
		if (amr_expired(deadline)) {
			err = -ETIMEDOUT;
			break;
		}
	}
	amr_signals_release(ep, &signals);
	return err;
}

int amr_check_may_dispatch(const struct amrdma_endpoint *ep)
{
	int err = amr_check_endpoint(ep);

	amr_cause_clear();
	if (err)
		return err;
	return ep->in_handler ? -EDEADLK : 0;
}

/* For a wait that polls @ep meanwhile, or with NULL only sleeps. No handler may do either. */
int amr_check_may_wait(const struct amrdma_endpoint *ep)
{
	if (ep)
		return amr_check_may_dispatch(ep);
	amr_cause_clear();
	return amr_current ? -EDEADLK : 0;
}

int amrdma_poll(struct amrdma_endpoint *ep, unsigned int budget, unsigned int flags)
{
	AMR_GUARD(ep);
	int ret = amr_check_may_dispatch(ep);

	if (ret)
		return ret;
	if (flags & ~AMRDMA_FLUSH)
		return -EOPNOTSUPP;
	ret = pass_run(ep, budget ?: INT_MAX);
	if (ret >= 0 && flags & AMRDMA_FLUSH)
		amr_flush_all(ep);
	return ret ?: amr_job_error(ep);
}

static int wait_for_news(struct amrdma_endpoint *ep, int64_t deadline)
{
	int ret;

	ep->notified = false;
	do {
		/* Once the job has lost a rank, it still runs what has come, but does not sleep. */
		if (amr_job_error(ep))
			deadline = 0;
		ret = idle_wait(ep, &(struct idling) { .ep = ep }, NULL, deadline);
		if (!ret)
			ret = pass_run(ep, INT_MAX);
		if (!ret)
			ret = amr_job_error(ep);
		if (ret || ep->notified)
			return ret;
	} while (!amr_expired(deadline));
	return -ETIMEDOUT;
}

int amrdma_wait(struct amrdma_endpoint *ep, int timeout_ms)
{
	AMR_GUARD(ep);
	int ret = amr_check_may_dispatch(ep);
	struct amr_signals signals;

	if (ret)
		return ret;
	amr_signals_hold(ep, &signals);
	ret = wait_for_news(ep, amr_deadline(timeout_ms));
	amr_signals_release(ep, &signals);
	return ret;
}

int amrdma_spin(struct amrdma_endpoint *ep, unsigned int us)
{
	AMR_GUARD(ep);
	int err = amr_check_may_dispatch(ep);

	if (err)
		return err;
	if (us > AMRDMA_SPIN_MAX_US)
		return amr_cause_invalid("that is too long to spin; use amrdma_wait()");
	idle_flush_and_spin(ep, &(struct idling) { .ep = ep }, us, amr_now(), NO_DEADLINE);
	return amrdma_poll(ep, 0, 0);
}
