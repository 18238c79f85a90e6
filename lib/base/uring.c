// SPDX-License-Identifier: MIT
/*
 * The library's own io_urings. Whoever holds one can make its creator run commands,
 * so a child of fork() keeps neither their mappings nor their descriptors.
 */
#include <pthread.h>
#include <unistd.h>

#include "base/base.h"

/* Apart from its endpoint, which a child finds wiped. */
struct ring {
	struct list node;
	int fd;
};

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static struct list rings = { &rings, &rings };
static int watch_error;

static void fork_prepare(void)
{
	pthread_mutex_lock(&lock);
}

static void fork_in_parent(void)
{
	pthread_mutex_unlock(&lock);
}

static void fork_in_child(void)
{
	for (struct list *node = rings.next; node != &rings; node = node->next)
		close(list_owner(node, struct ring, node)->fd);
	list_init(&rings);
	pthread_mutex_unlock(&lock);
}

/* First, so that the program's own fork handlers run while the lock is free. */
static __attribute__((constructor)) void forks_watch(void)
{
	watch_error = -pthread_atfork(fork_prepare, fork_in_parent, fork_in_child);
}

int amr_uring_open(struct io_uring *uring, unsigned int entries, struct io_uring_params *params)
{
	struct ring *ring = malloc(sizeof(*ring));
	int err = ring ? watch_error : -ENOMEM;

	/* Or a fork() on another thread could inherit a ring that is not listed yet. */
	pthread_mutex_lock(&lock);
	err = err ?: io_uring_queue_init_params(entries, uring, params);
	if (!err) {
		uring->ring_fd = amr_fd_raise(uring->ring_fd);
		uring->enter_ring_fd = uring->ring_fd;
		err = uring->ring_fd < 0 ? -errno : io_uring_ring_dontfork(uring);
		if (err)
			io_uring_queue_exit(uring);
	}
	if (!err) {
		ring->fd = uring->ring_fd;
		list_init(&ring->node);
		list_append(&rings, &ring->node);
	}
	pthread_mutex_unlock(&lock);
	if (err)
		free(ring);
	return err;
}

void amr_uring_close(struct io_uring *uring)
{
	struct list *node;

	pthread_mutex_lock(&lock);
	for (node = rings.next; list_owner(node, struct ring, node)->fd != uring->ring_fd;)
		node = node->next;
	list_remove(node);
	io_uring_queue_exit(uring);
	pthread_mutex_unlock(&lock);
	free(list_owner(node, struct ring, node));
}
