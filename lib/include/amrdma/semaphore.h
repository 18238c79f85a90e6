/* SPDX-License-Identifier: MIT */
/*
 * Semaphores. Include <amrdma.h>, not this. The word in the region counts all the
 * signals there have ever been; the semaphore counts those taken. Any thread may
 * use one.
 */
#ifndef AMRDMA_SEMAPHORE_H
#define AMRDMA_SEMAPHORE_H

struct amrdma_semaphore;

/**
 * struct amrdma_semaphore_options - how to make a semaphore
 * @size: sizeof(struct amrdma_semaphore_options)
 * @flags: %AMRDMA_POLLED
 * @__reserved: must be 0
 * @region: a region with %AMRDMA_ATOMIC that has the word; by default, a new one
 * @offset: where the word is in it. What that holds already counts as signals
 */
struct amrdma_semaphore_options {
	size_t size;
	unsigned int flags;
	unsigned int __reserved;
	struct amrdma_region *region;
	size_t offset;
};

/**
 * amrdma_semaphore_create() - make a semaphore
 * @ep: an endpoint, as for amrdma_region_register()
 * @options: options, or NULL
 * @semaphore: gets the semaphore
 *
 * Return: 0; -ERANGE; -EACCES; -EINVAL if the word is not aligned; or as
 * amrdma_region_alloc().
 */
int amrdma_semaphore_create(struct amrdma_endpoint *ep,
			    const struct amrdma_semaphore_options *options,
			    struct amrdma_semaphore **semaphore);

/**
 * amrdma_semaphore_destroy() - free a semaphore
 * @semaphore: the semaphore, or NULL
 *
 * Return: 0, or -EBUSY while a thread waits on it.
 */
int amrdma_semaphore_destroy(struct amrdma_semaphore *semaphore);

/**
 * amrdma_semaphore_locator() - get what peers need to signal a semaphore
 * @semaphore: the semaphore
 *
 * Return: the locator of its word.
 */
struct amrdma_locator amrdma_semaphore_locator(const struct amrdma_semaphore *semaphore);

/**
 * amrdma_semaphore_word() - get a semaphore's word
 * @semaphore: the semaphore
 *
 * Return: its address.
 */
uint64_t *amrdma_semaphore_word(const struct amrdma_semaphore *semaphore);

/**
 * amrdma_semaphore_bind() - have waits end when a peer does
 * @semaphore: the semaphore
 * @peer: the peer, on whose endpoint's thread this must be called
 *
 * Signals that came first can still be taken.
 *
 * Return: 0, or -EALREADY.
 */
int amrdma_semaphore_bind(struct amrdma_semaphore *semaphore, struct amrdma_peer *peer);

/**
 * amrdma_signal() - signal a peer's semaphore, after the earlier puts to that peer
 * @peer: the peer
 * @semaphore: the locator of the word
 * @count: how many signals
 * @options: options, or NULL
 *
 * Never waits: without room it queues, as a call from a handler does.
 *
 * Return: as amrdma_put().
 */
int amrdma_signal(struct amrdma_peer *peer, const struct amrdma_locator *semaphore, uint64_t count,
		  const struct amrdma_memory_options *options);

/**
 * amrdma_semaphore_post() - signal a semaphore of this process
 * @semaphore: the semaphore
 * @count: how many signals
 *
 * Return: 0.
 */
int amrdma_semaphore_post(struct amrdma_semaphore *semaphore, uint64_t count);

/**
 * amrdma_semaphore_poll() - take one signal, if there is one
 * @semaphore: the semaphore
 *
 * Return: 1 or 0; or with no signal, the error that ended the peer it is bound to.
 */
int amrdma_semaphore_poll(struct amrdma_semaphore *semaphore);

/**
 * amrdma_semaphore_wait() - wait until there are enough signals, and take them
 * @semaphore: the semaphore
 * @count: how many
 * @ep: this thread's endpoint, which is flushed and runs handlers meanwhile; or NULL
 * @timeout_ms: how long to wait
 *
 * Return: 0; or, having taken nothing, -ETIMEDOUT, -EDEADLK in a handler,
 * -EOWNERDEAD, or the error that ended the peer it is bound to.
 */
int amrdma_semaphore_wait(struct amrdma_semaphore *semaphore, uint64_t count,
			  struct amrdma_endpoint *ep, int timeout_ms);

/**
 * amrdma_semaphore_fd() - get a descriptor for an event loop
 * @semaphore: the semaphore
 *
 * When it is readable, call amrdma_semaphore_poll() until that gives no signal. A
 * bound peer's end shows once its endpoint has been polled.
 *
 * Return: the descriptor, which the semaphore owns; or -EOPNOTSUPP with %AMRDMA_POLLED.
 */
int amrdma_semaphore_fd(struct amrdma_semaphore *semaphore);

#endif
