/* SPDX-License-Identifier: MIT */
/*
 * Channels and semaphores for CUDA device code, on compute capability 7.0 or later.
 * The host compiles the same functions, so that a test can run them on CPU threads.
 * Functions return as their host forms in <amrdma.h> do.
 */
#ifndef AMRDMA_CUDA_CUH
#define AMRDMA_CUDA_CUH

#include <amrdma.h>
#include <amrdma/ring.h>
#include <errno.h>
#include <sched.h>
#include <string.h>
#include <time.h>

static inline AMRDMA_ANYWHERE
int64_t amrdma_device_now_ns(void)
{
#ifdef __CUDA_ARCH__
	uint64_t now;

	asm volatile("mov.u64 %0, %%globaltimer;" : "=l"(now));
	return (int64_t)now;
#else
	struct timespec now;

	clock_gettime(CLOCK_MONOTONIC, &now);
	return now.tv_sec * INT64_C(1000000000) + now.tv_nsec;
#endif
}

/* Pauses, and returns false once the time is up. @start is 0 at first. */
static inline AMRDMA_ANYWHERE
bool amrdma_device_pause(int64_t *start, int timeout_ms)
{
	int64_t now = amrdma_device_now_ns();

	if (!*start)
		*start = now;
	if (timeout_ms >= 0 && now - *start >= timeout_ms * INT64_C(1000000))
		return false;
#ifdef __CUDA_ARCH__
	__nanosleep(1000);
#else
	sched_yield();
#endif
	return true;
}

/* An add that the host may be waiting for. The add itself orders only this device's writes. */
static inline AMRDMA_ANYWHERE
void amrdma_device_publish(uint64_t *word, uint64_t count)
{
#ifdef __CUDA_ARCH__
	__threadfence_system();
#endif
	amrdma_word_add(word, count);
}

/* memcpy() knows no alignment here, and would cross the bus once for each byte. */
static inline AMRDMA_ANYWHERE
void amrdma_device_copy(uint64_t *to, const unsigned char *from, size_t size)
{
	for (size_t at = 0; at < size; at += 8) {
		uint64_t word = 0;

		for (size_t i = 0; i < 8 && at + i < size; i++)
			word |= (uint64_t)from[at + i] << 8 * i;
		to[at / 8] = word;
	}
}

/**
 * amrdma_device_push_to() - write a record that names its peer
 * @channel: the device's address of the memory given to amrdma_channel_open()
 * @target: from amrdma_channel_target(); or 0 for the channel's own reader
 * @id: the handler's ID
 * @data: the payload
 * @size: its length
 *
 * Return: as amrdma_channel_push(). A wait polls.
 */
static inline AMRDMA_ANYWHERE
int amrdma_device_push_to(void *channel, unsigned int target, unsigned int id,
			  const void *data, size_t size)
{
	struct amrdma_ring *ring = (struct amrdma_ring *)channel;
	unsigned int duties = 0;
	int64_t start = 0;
	uint64_t *record;

	if (id > AMRDMA_ID_MAX || target > AMRDMA_RECORD_TARGET(UINT64_MAX))
		return -EINVAL;
	if (size > amrdma_ring_record_max(ring))
		return -EMSGSIZE;
	for (;;) {
		int error = (int)amrdma_word_load(&ring->error);

		if (error)
			return -error;
		record = amrdma_ring_reserve(ring, size, &duties);
		if (record)
			break;
		if (amrdma_ring_open(ring))
			continue;
		if (ring->when_full == AMRDMA_FULL_FAIL)
			return -EAGAIN;
		if (ring->when_full == AMRDMA_FULL_DROP) {
			amrdma_word_add(&ring->dropped, 1);
			return AMRDMA_DROPPED;
		}
		if (!amrdma_device_pause(&start, ring->timeout_ms))
			return -ETIMEDOUT;
	}
	amrdma_device_copy(record + 1, (const unsigned char *)data, size);
	/* The duties are the host's, which polls. */
	amrdma_ring_commit(ring, record, AMRDMA_RECORD(target, id, size));
	return 0;
}

/**
 * amrdma_device_push() - write a record
 * @channel: as for amrdma_device_push_to()
 * @id: the handler's ID
 * @data: the payload
 * @size: its length
 *
 * Return: as amrdma_channel_push().
 */
static inline AMRDMA_ANYWHERE
int amrdma_device_push(void *channel, unsigned int id, const void *data, size_t size)
{
	return amrdma_device_push_to(channel, 0, id, data, size);
}

/**
 * amrdma_device_flush() - have the host take what is committed, without waiting for the deadline
 * @channel: as for amrdma_device_push_to()
 */
static inline AMRDMA_ANYWHERE
void amrdma_device_flush(void *channel)
{
	amrdma_device_publish(&((struct amrdma_ring *)channel)->flushes, 1);
}

/**
 * struct amrdma_device_semaphore - a semaphore as its waiters on one device see it
 * @word: counts all signals: amrdma_semaphore_word() as the device maps it, or any
 *	word that starts at 0. Either one device or the host and its peers may raise it
 * @taken: counts those taken, from 0, in memory that only these waiters use
 */
struct amrdma_device_semaphore {
	uint64_t *word;
	uint64_t *taken;
};

/**
 * amrdma_device_signal() - raise a semaphore's word, after this thread's earlier writes
 * @word: the word. A host that waits on it needs %AMRDMA_POLLED
 * @count: how many signals
 */
static inline AMRDMA_ANYWHERE
void amrdma_device_signal(uint64_t *word, uint64_t count)
{
	amrdma_device_publish(word, count);
}

/**
 * amrdma_device_poll() - take one signal, if there is one
 * @semaphore: the semaphore
 *
 * Return: 1 or 0.
 */
static inline AMRDMA_ANYWHERE
int amrdma_device_poll(struct amrdma_device_semaphore semaphore)
{
	return amrdma_signals_take(semaphore.word, semaphore.taken, 1);
}

/**
 * amrdma_device_wait() - poll until there are enough signals, and take them
 * @semaphore: the semaphore
 * @count: how many
 * @timeout_ms: how long to wait
 *
 * Return: 0, or -ETIMEDOUT having taken nothing.
 */
static inline AMRDMA_ANYWHERE
int amrdma_device_wait(struct amrdma_device_semaphore semaphore, uint64_t count,
		       int timeout_ms)
{
	int64_t start = 0;

	while (!amrdma_signals_take(semaphore.word, semaphore.taken, count)) {
		if (!amrdma_device_pause(&start, timeout_ms))
			return -ETIMEDOUT;
	}
	return 0;
}

#endif
