// SPDX-License-Identifier: MIT
/*
 * The library's own io_urings. Whoever holds one can make its creator run commands,
 * so a child of fork() keeps neither their mappings nor their descriptors.
 */
#include <pthread.h>
#include <unistd.h>

#include "internal.h"

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static pthread_once_t once = PTHREAD_ONCE_INIT;
static int watch_error;
/* Not in the endpoints, which a child finds wiped. */
static int *fds;
static size_t count;

static void before_fork(void)
{
	pthread_mutex_lock(&lock);
}

static void in_parent(void)
{
	pthread_mutex_unlock(&lock);
}

static void in_child(void)
{
	while (count)
		close(fds[--count]);
	pthread_mutex_unlock(&lock);
}

static void watch_forks(void)
{
	watch_error = -pthread_atfork(before_fork, in_parent, in_child);
}

static int open_locked(struct io_uring *uring, unsigned int entries, struct io_uring_params *params)
{
	int *more = reallocarray(fds, count + 1, sizeof(*fds));
	int err;

	if (!more)
		return -ENOMEM;
	fds = more;
	err = io_uring_queue_init_params(entries, uring, params);
	if (err)
		return err;
	err = io_uring_ring_dontfork(uring);
	if (err)
		io_uring_queue_exit(uring);
	else
		fds[count++] = uring->ring_fd;
	return err;
}

int amr_uring_open(struct io_uring *uring, unsigned int entries, struct io_uring_params *params)
{
	int err;

	pthread_once(&once, watch_forks);
	pthread_mutex_lock(&lock);
	err = watch_error ?: open_locked(uring, entries, params);
	pthread_mutex_unlock(&lock);
	return err;
}

void amr_uring_close(struct io_uring *uring)
{
	pthread_mutex_lock(&lock);
	for (size_t i = 0; i < count; i++) {
		if (fds[i] == uring->ring_fd)
			fds[i] = fds[--count];
	}
	io_uring_queue_exit(uring);
	pthread_mutex_unlock(&lock);
}
