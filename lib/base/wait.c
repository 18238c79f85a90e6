// SPDX-License-Identifier: MIT
/*
 * Time, spinning and sleeping. Every timed wait in the library, but for PMIx's fence, goes
 * through here, with a deadline and not a timeout, so that a wait which is resumed still ends on
 * time.
 */
#include <limits.h>
#include <time.h>

#include "base/base.h"

#define NS_PER_S	1000000000
#define ASKS_PER_CLOCK	16

int64_t amr_now(void)
{
	struct timespec time;

	clock_gettime(CLOCK_MONOTONIC, &time);
	return (int64_t)time.tv_sec * NS_PER_S + time.tv_nsec;
}

/* Any other negative timeout means none. */
int64_t amr_deadline(int timeout_ms)
{
	if (timeout_ms == AMRDMA_NO_WAIT)
		return amr_now();
	return timeout_ms < 0 ? NO_DEADLINE : amr_now() + timeout_ms * INT64_C(1000000);
}

bool amr_expired(int64_t deadline)
{
	return deadline != NO_DEADLINE && amr_now() >= deadline;
}

/* The timeout that would end just after @deadline. */
int amr_ms_until(int64_t deadline)
{
	if (deadline == NO_DEADLINE)
		return -1;
	return (int)min(max(deadline - amr_now(), 0) / 1000000 + 1, INT_MAX);
}

static void cpu_relax(void)
{
#if defined(__x86_64__) || defined(__i386__)
	__builtin_ia32_pause();
#elif defined(__aarch64__)
	__asm__ volatile("yield");
#endif
}

/* Returns whether @done said so in time. Reading the clock takes longer than asking it does. */
bool amr_spin_until(bool (*done)(const void *arg), const void *arg, int64_t end)
{
	for (unsigned int asked = 1; !done(arg); asked++) {
		cpu_relax();
		if (asked % ASKS_PER_CLOCK == 0 && amr_now() >= end)
			return false;
	}
	return true;
}

bool amr_spin(bool (*done)(const void *arg), const void *arg, int spin_us, int64_t deadline)
{
	if (spin_us <= 0)
		return done(arg);
	return amr_spin_until(done, arg, min(amr_now() + spin_us * INT64_C(1000), deadline));
}

struct timespec amr_timespec(int64_t ns)
{
	return (struct timespec) { ns / NS_PER_S, ns % NS_PER_S };
}

/*
 * Returns how many of @fds are ready, 0 at the deadline, or an error such as -EINTR. It looks
 * at them once even if the deadline has passed.
 */
int amr_sleep(struct pollfd *fds, unsigned int count, int64_t deadline)
{
	return amr_sleep_masked(fds, count, deadline, NULL);
}

/* The same, with the thread's signal mask set to @mask meanwhile, unless that is NULL. */
int amr_sleep_masked(struct pollfd *fds, unsigned int count, int64_t deadline, const sigset_t *mask)
{
	const struct timespec left = amr_timespec(max(deadline - amr_now(), 0));
	int ready = ppoll(fds, count, deadline == NO_DEADLINE ? NULL : &left, mask);

	return ready < 0 ? -errno : ready;
}

/* For amr_cond_sleep(). By default a condition would use the clock that can be set. */
void amr_cond_init(pthread_cond_t *cond)
{
	pthread_condattr_t attr;

	pthread_condattr_init(&attr);
	pthread_condattr_setclock(&attr, CLOCK_MONOTONIC);
	pthread_cond_init(cond, &attr);
	pthread_condattr_destroy(&attr);
}

/* Call with @lock held, in a loop. Returns false, without sleeping, once the time is up. */
bool amr_cond_sleep(pthread_cond_t *cond, pthread_mutex_t *lock, int64_t deadline)
{
	const struct timespec end = amr_timespec(deadline);

	if (amr_expired(deadline))
		return false;
	pthread_cond_timedwait(cond, lock, &end);
	return true;
}
