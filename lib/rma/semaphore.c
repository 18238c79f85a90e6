// SPDX-License-Identifier: MIT
/*
 * Semaphores. Each thread that sleeps has an eventfd of its own, which the kernel
 * signals, so that none can swallow another's wake-up.
 */
#include <amrdma/ring.h>
#include <sys/eventfd.h>
#include <unistd.h>

#include "endpoint.h"

/* How often a wait checks for what nothing will wake it for. */
#define POLL_MS		1
#define PEER_CHECK_MS	200

/* An eventfd that the kernel signals. Each has one sleeper at a time, and is then reused. */
struct bell {
	int fd;
	bool in_use;
};

struct amrdma_semaphore {
	struct amrdma_region *region;
	size_t offset;
	bool polled;
	uint64_t taken;
	int error;			/* the bound peer's */

	/* Under the lock of the peer's endpoint, which nests outside the one below. */
	struct amr_mailbox *mailbox;
	struct amrdma_peer *peer;
	struct list node;

	pthread_mutex_t lock;		/* the rest */
	unsigned int waiters;
	int loop_fd;
	unsigned int bell_count;
	struct bell bells[AMRDMA_WATCHES_MAX];
};

uint64_t *amrdma_semaphore_word(const struct amrdma_semaphore *semaphore)
{
	return semaphore ? (uint64_t *)(semaphore->region->data + semaphore->offset) : NULL;
}

static int word_check(const struct amrdma_region *region, size_t offset)
{
	if (!within(offset, sizeof(uint64_t), region->size))
		return -ERANGE;
	if ((uintptr_t)(region->data + offset) % sizeof(uint64_t))
		return -EINVAL;
	return region->flags & AMRDMA_ATOMIC ? 0 : -EACCES;
}

int amrdma_semaphore_create(struct amrdma_endpoint *ep,
			    const struct amrdma_semaphore_options *user_options,
			    struct amrdma_semaphore **result)
{
	struct amrdma_semaphore_options options;
	struct amrdma_semaphore *semaphore;
	int err = result ? amr_check_endpoint(ep) : -EINVAL;

	err = err ?: amr_copy_options(&options, sizeof(options), user_options,
				      END_OF(&options, options.offset));
	if (err)
		return err;
	if (options.flags & ~AMRDMA_POLLED || options.__reserved)
		return -EOPNOTSUPP;
	semaphore = calloc(1, sizeof(*semaphore));
	if (!semaphore)
		return -ENOMEM;
	if (options.region)
		err = word_check(options.region, options.offset);
	else if (options.offset)
		err = -EINVAL;
	else
		err = amr_region_alloc(ep->mailbox->memory, sizeof(uint64_t), AMRDMA_ATOMIC,
				       &semaphore->region);
	if (err) {
		free(semaphore);
		return err;
	}

	if (options.region)
		semaphore->region = amr_region_get(options.region);
	else
		*amrdma_semaphore_word(semaphore) = 0;
	semaphore->offset = options.offset;
	semaphore->polled = options.flags & AMRDMA_POLLED;
	semaphore->loop_fd = -1;
	list_init(&semaphore->node);
	pthread_mutex_init(&semaphore->lock, NULL);
	*result = semaphore;
	return 0;
}

static int semaphore_watch(struct amrdma_semaphore *semaphore, int fd)
{
	struct amrdma_cmd_watch cmd = {
		.size = sizeof(cmd),
		.fd = fd,
		.region = semaphore->region->handle,
		.offset = amr_region_offset(semaphore->region,
					    semaphore->region->data + semaphore->offset),
	};

	return amr_memory_command(semaphore->region->memory, AMRDMA_CMD_WATCH, &cmd);
}

int amrdma_semaphore_destroy(struct amrdma_semaphore *semaphore)
{
	unsigned int waiters;

	if (!semaphore)
		return 0;
	pthread_mutex_lock(&semaphore->lock);
	waiters = semaphore->waiters;
	pthread_mutex_unlock(&semaphore->lock);
	if (waiters)
		return -EBUSY;

	if (semaphore->mailbox) {
		if (amr_mailbox_lock(semaphore->mailbox)) {
			list_remove(&semaphore->node);
			pthread_mutex_unlock(&semaphore->mailbox->lock);
		}
		amr_mailbox_put(semaphore->mailbox);
	}
	if (semaphore->bell_count)
		semaphore_watch(semaphore, -1);
	for (unsigned int i = 0; i < semaphore->bell_count; i++)
		close(semaphore->bells[i].fd);
	amr_region_put(semaphore->region);
	pthread_mutex_destroy(&semaphore->lock);
	free(semaphore);
	return 0;
}

struct amrdma_locator amrdma_semaphore_locator(const struct amrdma_semaphore *semaphore)
{
	struct amrdma_locator locator = amrdma_region_locator(semaphore ? semaphore->region : NULL);

	if (semaphore)
		amrdma_locator_narrow(&locator, semaphore->offset, sizeof(uint64_t));
	return locator;
}

/* Call with the lock held. Returns the bell's index, or an error. */
static int bell_take(struct amrdma_semaphore *semaphore)
{
	unsigned int i = 0;
	int fd, err;

	while (i < semaphore->bell_count && semaphore->bells[i].in_use)
		i++;
	if (i == AMRDMA_WATCHES_MAX)
		return -EBUSY;
	if (i == semaphore->bell_count) {
		/* It starts rung, for the signals that came before it. */
		fd = amr_fd_raise(eventfd(1, EFD_CLOEXEC | EFD_NONBLOCK));
		err = fd < 0 ? -errno : semaphore_watch(semaphore, fd);
		if (err && fd >= 0)
			close(fd);
		if (err)
			return err;
		semaphore->bells[semaphore->bell_count++].fd = fd;
	}
	semaphore->bells[i].in_use = true;
	return (int)i;
}

/* Call with the lock held. */
static void bells_ring(struct amrdma_semaphore *semaphore)
{
	for (unsigned int i = 0; i < semaphore->bell_count; i++) {
		if (semaphore->bells[i].in_use)
			eventfd_write(semaphore->bells[i].fd, 1);
	}
}

int amrdma_semaphore_post(struct amrdma_semaphore *semaphore, uint64_t count)
{
	if (!semaphore)
		return -EINVAL;
	/* Under the lock, so that a waiter that sees it cannot destroy the semaphore too soon. */
	pthread_mutex_lock(&semaphore->lock);
	__atomic_add_fetch(amrdma_semaphore_word(semaphore), count, __ATOMIC_SEQ_CST);
	bells_ring(semaphore);
	pthread_mutex_unlock(&semaphore->lock);
	return 0;
}

static void semaphore_peer_ended(struct amrdma_semaphore *semaphore, int error)
{
	list_remove(&semaphore->node);
	semaphore->peer = NULL;
	pthread_mutex_lock(&semaphore->lock);
	store_release(&semaphore->error, error);
	bells_ring(semaphore);
	pthread_mutex_unlock(&semaphore->lock);
}

void amr_semaphores_end(struct amrdma_peer *peer, int error)
{
	struct list *bound = &peer->rma.semaphores;

	pthread_mutex_lock(&peer->ep->mailbox->lock);
	while (!list_empty(bound))
		semaphore_peer_ended(list_owner(bound->next, struct amrdma_semaphore, node), error);
	pthread_mutex_unlock(&peer->ep->mailbox->lock);
}

int amrdma_semaphore_bind(struct amrdma_semaphore *semaphore, struct amrdma_peer *peer)
{
	int err = semaphore ? amr_check_peer(peer) : -EINVAL;

	if (err)
		return err;
	if (semaphore->mailbox)
		return -EALREADY;
	store_release(&semaphore->mailbox, amr_mailbox_get(peer->ep->mailbox));
	pthread_mutex_lock(&semaphore->mailbox->lock);
	semaphore->peer = peer;
	list_append(&peer->rma.semaphores, &semaphore->node);
	if (amr_peer_announced(peer) || amr_peer_leaving(peer))
		semaphore_peer_ended(semaphore, amrdma_peer_error(peer));
	pthread_mutex_unlock(&semaphore->mailbox->lock);
	/* Waits that have begun must start to check the peer. */
	return amrdma_semaphore_post(semaphore, 0);
}

/* Asks the kernel, since the peer's endpoint may not be polled for a long time. */
static void semaphore_check_peer(struct amrdma_semaphore *semaphore, struct amr_mailbox *mailbox)
{
	struct amrdma_cmd_query query;

	if (!amr_mailbox_lock(mailbox))
		return;
	if (semaphore->peer &&
	    !amr_flow_query(&mailbox->device, semaphore->peer - mailbox->ep->peers, &query) &&
	    query.out_ended)
		semaphore_peer_ended(semaphore, -(int)query.out_error ?: -EPIPE);
	pthread_mutex_unlock(&mailbox->lock);
}

/* Returns 1 if it took them, 0 if not, or the error of a peer that will send no more. */
static int semaphore_try_take(struct amrdma_semaphore *semaphore, uint64_t count)
{
	/* Read first: a peer's signals come before its end. */
	int error = load_acquire(&semaphore->error);

	if (amrdma_signals_take(amrdma_semaphore_word(semaphore), &semaphore->taken, count))
		return 1;
	return error;
}

int amrdma_semaphore_poll(struct amrdma_semaphore *semaphore)
{
	eventfd_t rings;
	int ret, fd;

	if (!semaphore)
		return -EINVAL;
	ret = semaphore_try_take(semaphore, 1);
	fd = load_acquire(&semaphore->loop_fd);
	if (ret || fd < 0 || eventfd_read(fd, &rings))
		return ret;
	/* A signal may have come between the try and the read. */
	ret = semaphore_try_take(semaphore, 1);
	if (ret)
		eventfd_write(fd, 1);
	return ret;
}

int amrdma_semaphore_fd(struct amrdma_semaphore *semaphore)
{
	int ret;

	if (!semaphore)
		return -EINVAL;
	if (semaphore->polled)
		return -EOPNOTSUPP;
	pthread_mutex_lock(&semaphore->lock);
	ret = semaphore->loop_fd;
	if (ret < 0) {
		ret = bell_take(semaphore);
		if (ret >= 0) {
			ret = semaphore->bells[ret].fd;
			/* A bell that is reused was not rung for signals that came meanwhile. */
			eventfd_write(ret, 1);
			store_release(&semaphore->loop_fd, ret);
		}
	}
	pthread_mutex_unlock(&semaphore->lock);
	return ret;
}

struct wait {
	struct amrdma_semaphore *semaphore;
	struct amrdma_endpoint *ep;
	uint64_t count;
	int *result;
};

/* Keeps its first result, since signals must be taken only once. */
static bool wait_over(const void *arg)
{
	const struct wait *wait = arg;

	if (!*wait->result)
		*wait->result = semaphore_try_take(wait->semaphore, wait->count);
	if (!*wait->result && wait->ep)
		*wait->result = amr_job_error(wait->ep);
	return *wait->result;
}

/* Returns when the bell rings, if there is one, or sooner. */
static int wait_sleep(const struct wait *wait, int fd, int64_t deadline)
{
	struct pollfd bell = { .fd = fd, .events = POLLIN };
	eventfd_t rings;
	int err = 0;

	if (wait->ep)
		err = amr_step(wait->ep, wait_over, wait, &bell, deadline);
	else if (!amr_spin(wait_over, wait, SPIN_US, deadline) && !amr_expired(deadline))
		amr_sleep(&bell, 1, deadline);
	if (bell.revents)
		eventfd_read(fd, &rings);
	return err;
}

static int wait_run(const struct wait *wait, int fd, int64_t deadline)
{
	struct amrdma_semaphore *semaphore = wait->semaphore;
	int64_t next_check = 0;

	while (!wait_over(wait)) {
		struct amr_mailbox *mailbox = load_acquire(&semaphore->mailbox);
		bool unwatched = mailbox && (!wait->ep || wait->ep->mailbox != mailbox);
		int64_t until = fd < 0 ? min(deadline, amr_deadline(POLL_MS)) : deadline;
		int err;

		if (unwatched && amr_expired(next_check)) {
			semaphore_check_peer(semaphore, mailbox);
			next_check = amr_deadline(PEER_CHECK_MS);
		}
		err = wait_sleep(wait, fd, unwatched ? min(until, next_check) : until);
		if (!wait_over(wait) && (err || amr_expired(deadline)))
			return err ?: -ETIMEDOUT;
	}
	return min(*wait->result, 0);
}

int amrdma_semaphore_wait(struct amrdma_semaphore *semaphore, uint64_t count,
			  struct amrdma_endpoint *ep, int timeout_ms)
{
	int result = 0, bell, err;
	const struct wait wait = { semaphore, ep, count, &result };
	struct amr_signals signals;

	if (!semaphore)
		return -EINVAL;
	err = amr_check_may_wait(ep);
	if (err)
		return err;
	if (wait_over(&wait))
		return min(result, 0);

	/* Without a bell, it polls. */
	pthread_mutex_lock(&semaphore->lock);
	semaphore->waiters++;
	bell = semaphore->polled ? -1 : bell_take(semaphore);
	pthread_mutex_unlock(&semaphore->lock);
	amr_signals_hold(ep, &signals);
	err = wait_run(&wait, bell < 0 ? -1 : semaphore->bells[bell].fd,
		       amr_deadline(timeout_ms));
	amr_signals_release(ep, &signals);
	pthread_mutex_lock(&semaphore->lock);
	semaphore->waiters--;
	if (bell >= 0)
		semaphore->bells[bell].in_use = false;
	pthread_mutex_unlock(&semaphore->lock);
	return err;
}
