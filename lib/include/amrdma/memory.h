/* SPDX-License-Identifier: MIT */
/*
 * Regions, locators, buffers and remote operations. Include <amrdma.h>, not this.
 * Any thread may use regions, locators and buffers.
 */
#ifndef AMRDMA_MEMORY_H
#define AMRDMA_MEMORY_H

/* What peers may do to a region. Signals need AMRDMA_ATOMIC. */
#define AMRDMA_READ		(1U << 0)
#define AMRDMA_WRITE		(1U << 1)
#define AMRDMA_ATOMIC		(1U << 2)
/* Beside the rights: the region's locators have addresses of this process for their offsets. */
#define AMRDMA_BY_ADDRESS	(1U << 4)

/* A put or get of up to this many bytes always travels whole in one batch. */
#define AMRDMA_SMALL_MAX	1536U
/* The largest region, and so the largest transfer. */
#define AMRDMA_TRANSFER_MAX	(UINT64_C(1) << 39)

struct amrdma_region;
struct amrdma_buffer;

/**
 * struct amrdma_locator - names some of a region to peers; a plain value
 * @region: the region's random handle
 * @offset: where the range starts in the region; with %AMRDMA_BY_ADDRESS, its address
 * @length: its length
 */
struct amrdma_locator {
	uint64_t region;
	uint64_t offset;
	uint64_t length;
};

/**
 * amrdma_region_register() - pin this process's own memory as a region
 * @ep: an endpoint. Peers reach the region through any of this process's that
 *	has the same key; it outlives them all
 * @data: the memory, with any alignment
 * @size: its length
 * @rights: any of %AMRDMA_READ, %AMRDMA_WRITE, %AMRDMA_ATOMIC and %AMRDMA_BY_ADDRESS
 * @region: gets the region
 *
 * Return: 0; -EDQUOT over RLIMIT_MEMLOCK; -EFAULT if the memory cannot be pinned; or
 * -EOPNOTSUPP for %AMRDMA_BY_ADDRESS with a module of release 0.1.
 */
int amrdma_region_register(struct amrdma_endpoint *ep, void *data, size_t size,
			   unsigned int rights, struct amrdma_region **region);

/**
 * amrdma_region_alloc() - allocate a region, on the calling thread's NUMA node
 * @ep: as for amrdma_region_register()
 * @size: its length
 * @rights: its rights
 * @region: gets the region, page-aligned and not cleared
 *
 * Freed ones are pooled, so this and amrdma_region_free() soon make no system
 * call. One whose locator was taken is not, because that locator has to die. One
 * that has rights is reused only for the same size.
 *
 * Return: 0; -EDQUOT; or -ENOMEM.
 */
int amrdma_region_alloc(struct amrdma_endpoint *ep, size_t size, unsigned int rights,
			struct amrdma_region **region);

/**
 * amrdma_region_free() - deregister a region, and free it
 * @region: the region, or NULL
 *
 * Transfers to or from it fail with -ESTALE. This waits, and runs no handlers, until
 * the pieces that are moving have ended; no peer touches it after that. Each lane has
 * up to 16 each way, and a node that stalls can draw each out to twice the module's
 * timeout_ms.
 */
void amrdma_region_free(struct amrdma_region *region);

/**
 * amrdma_region_data() - get a region's memory
 * @region: the region
 *
 * Return: its start.
 */
void *amrdma_region_data(const struct amrdma_region *region);

/**
 * amrdma_region_size() - get a region's length
 * @region: the region
 *
 * Return: the length.
 */
size_t amrdma_region_size(const struct amrdma_region *region);

/**
 * amrdma_region_locator() - get the locator of a whole region
 * @region: the region
 *
 * Return: the locator.
 */
struct amrdma_locator amrdma_region_locator(struct amrdma_region *region);

/**
 * amrdma_locator_narrow() - make a locator name only part of its range
 * @locator: the locator
 * @offset: where the part starts in the range
 * @length: its length
 *
 * This guards against mistakes, not malice: rights belong to the whole region.
 *
 * Return: 0, or -ERANGE, and then nothing changes.
 */
int amrdma_locator_narrow(struct amrdma_locator *locator, uint64_t offset, uint64_t length);

/**
 * amrdma_buffer_alloc() - make a buffer of memory from amrdma_region_alloc()
 * @ep: an endpoint
 * @size: its length
 * @rights: its region's rights
 * @buffer: gets the buffer
 *
 * Return: as amrdma_region_alloc().
 */
int amrdma_buffer_alloc(struct amrdma_endpoint *ep, size_t size, unsigned int rights,
			struct amrdma_buffer **buffer);

/**
 * amrdma_buffer_adopt() - make a buffer of any memory, which this registers
 * @ep: an endpoint
 * @data: the memory
 * @size: its length
 * @rights: its region's rights
 * @release: NULL, or called when the last reference goes, on whichever thread
 *	drops that, perhaps inside a send. It must not use an endpoint
 * @arg: passed to it
 * @buffer: gets the buffer
 *
 * Return: as amrdma_region_register(). On failure @release is not called.
 */
int amrdma_buffer_adopt(struct amrdma_endpoint *ep, void *data, size_t size, unsigned int rights,
			void (*release)(void *data, size_t size, void *arg), void *arg,
			struct amrdma_buffer **buffer);

/**
 * amrdma_buffer_view() - make a buffer of a region
 * @region: the region, which is still the caller's to free
 * @buffer: gets the buffer
 *
 * Return: 0, or -ENOMEM.
 */
int amrdma_buffer_view(struct amrdma_region *region, struct amrdma_buffer **buffer);

/**
 * amrdma_buffer_clone() - make another reference, with the same view
 * @buffer: the buffer
 * @clone: gets the new one
 *
 * Return: 0, or -ENOMEM.
 */
int amrdma_buffer_clone(const struct amrdma_buffer *buffer, struct amrdma_buffer **clone);

/**
 * amrdma_buffer_drop() - give up a reference; transfers hold their own
 * @buffer: the buffer, or NULL
 */
void amrdma_buffer_drop(struct amrdma_buffer *buffer);

/**
 * amrdma_buffer_data() - get the start of a buffer's view
 * @buffer: the buffer
 *
 * Return: the start.
 */
void *amrdma_buffer_data(const struct amrdma_buffer *buffer);

/**
 * amrdma_buffer_size() - get the length of a buffer's view
 * @buffer: the buffer
 *
 * Return: the length.
 */
size_t amrdma_buffer_size(const struct amrdma_buffer *buffer);

/**
 * amrdma_buffer_locator() - get the locator of a buffer's view
 * @buffer: the buffer
 *
 * Return: the locator.
 */
struct amrdma_locator amrdma_buffer_locator(const struct amrdma_buffer *buffer);

/**
 * amrdma_buffer_split() - split a buffer in two
 * @buffer: the buffer, whose reference passes to the two
 * @at: the length of the first
 * @first: gets the first part
 * @second: gets the rest
 *
 * Return: 0; or -ERANGE or -ENOMEM, and then nothing changes.
 */
int amrdma_buffer_split(struct amrdma_buffer *buffer, size_t at, struct amrdma_buffer **first,
			struct amrdma_buffer **second);

/**
 * amrdma_buffer_split_off() - shorten a buffer, and make a buffer of its tail
 * @buffer: the buffer
 * @at: its new length
 * @tail: gets the rest
 *
 * Return: as amrdma_buffer_split().
 */
int amrdma_buffer_split_off(struct amrdma_buffer *buffer, size_t at, struct amrdma_buffer **tail);

/**
 * amrdma_buffer_is_sole() - ask whether no other buffer or transfer has this memory
 * @buffer: the buffer
 *
 * Return: 1 or 0.
 */
int amrdma_buffer_is_sole(const struct amrdma_buffer *buffer);

/**
 * amrdma_buffer_when_sole() - have a completion count until only one reference is left
 * @buffer: the buffer
 * @completion: the completion
 *
 * Return: 0, or -EBUSY if another completion waits for that.
 */
int amrdma_buffer_when_sole(struct amrdma_buffer *buffer, struct amrdma_completion *completion);

/**
 * amrdma_buffer_reset() - have the sole owner view the whole memory again
 * @buffer: the buffer
 *
 * Return: 0, or -EBUSY if it is not the sole owner.
 */
int amrdma_buffer_reset(struct amrdma_buffer *buffer);

/**
 * amrdma_buffer_reclaim() - end the sole owner, and take the whole memory back
 * @buffer: the buffer. Its release callback is not called
 * @data: gets the memory
 * @size: gets its length
 *
 * Return: 0; -EBUSY if it is not the sole owner; or -EOPNOTSUPP if the memory is
 * the library's own.
 */
int amrdma_buffer_reclaim(struct amrdma_buffer *buffer, void **data, size_t *size);

/**
 * struct amrdma_memory_options - how to do one remote operation
 * @size: sizeof(struct amrdma_memory_options)
 * @flags: %AMRDMA_UNBATCHED, %AMRDMA_NONBLOCK; for a put, %AMRDMA_REUSABLE; for an atomic,
 *	%AMRDMA_32_BIT
 * @timeout_ms: how long to wait for room; by default, as long as the peer lives
 * @completion: counts the operation until it has taken effect, and its result is
 *	in place. amrdma_sync() waits for that too. With neither this nor @on_done, errors go
 *	to on_error
 * @signal: for a put, a semaphore of the peer's to signal once the data is there
 * @signal_count: by how much; 1
 * @on_done: gets the operation's error, or 0, once it has taken effect and its result is in
 *	place. It runs as a handler does, and not if the function that starts the operation fails
 * @arg: passed to @on_done
 */
struct amrdma_memory_options {
	size_t size;
	unsigned int flags;
	int timeout_ms;
	struct amrdma_completion *completion;
	const struct amrdma_locator *signal;
	uint64_t signal_count;
	void (*on_done)(struct amrdma_peer *peer, int error, void *arg);
	void *arg;
};

/**
 * amrdma_put() - write to a peer's region
 * @peer: the peer
 * @to: a locator of its
 * @offset: where in that
 * @data: the bytes. Up to %AMRDMA_SMALL_MAX are copied at once. More are read
 *	from where they are, and may be pinned, until the put ends
 * @size: how many
 * @options: options, or NULL
 *
 * Waits for room as amrdma_call() does. The target refuses with -ESTALE, -ERANGE
 * or -EACCES, and then changes nothing.
 *
 * Return: as amrdma_call_with(); -ERANGE beyond the locator; or as
 * amrdma_region_register().
 */
int amrdma_put(struct amrdma_peer *peer, const struct amrdma_locator *to, uint64_t offset,
	       const void *data, size_t size, const struct amrdma_memory_options *options);

/**
 * amrdma_get() - read from a peer's region
 * @peer: the peer
 * @from: a locator of its
 * @offset: where in that
 * @data: where the bytes go; as for amrdma_put(), any memory
 * @size: how many
 * @options: options, or NULL
 *
 * Return: as amrdma_put().
 */
int amrdma_get(struct amrdma_peer *peer, const struct amrdma_locator *from, uint64_t offset,
	       void *data, size_t size, const struct amrdma_memory_options *options);

/**
 * amrdma_put_buffer() - amrdma_put() from a buffer, which may be dropped at once
 * @peer: the peer
 * @to: a locator of its
 * @offset: where in that
 * @buffer: the buffer
 * @buffer_offset: where in its view
 * @size: how many bytes
 * @options: options, or NULL
 *
 * Return: as amrdma_put().
 */
int amrdma_put_buffer(struct amrdma_peer *peer, const struct amrdma_locator *to, uint64_t offset,
		      const struct amrdma_buffer *buffer, size_t buffer_offset, size_t size,
		      const struct amrdma_memory_options *options);

/**
 * amrdma_get_buffer() - amrdma_get() into a buffer, which may be dropped at once
 * @peer: the peer
 * @from: a locator of its
 * @offset: where in that
 * @buffer: the buffer
 * @buffer_offset: where in its view
 * @size: how many bytes
 * @options: options, or NULL
 *
 * Return: as amrdma_put().
 */
int amrdma_get_buffer(struct amrdma_peer *peer, const struct amrdma_locator *from, uint64_t offset,
		      struct amrdma_buffer *buffer, size_t buffer_offset, size_t size,
		      const struct amrdma_memory_options *options);

/**
 * amrdma_add() - add to a 64-bit word, atomically also against its owner's own atomics
 * @peer: the peer
 * @at: a locator of its
 * @offset: where the word is in that. Its address must be a multiple of 8
 * @value: the addend
 * @options: options, or NULL
 *
 * With %AMRDMA_32_BIT, this and the other atomics work on a 32-bit word at a multiple of 4. The
 * low halves of their operands count, and an old value is extended with zeros. A node of release
 * 0.1 refuses that with -EINVAL.
 *
 * Return: as amrdma_put(). Only the target sees that a word is misaligned, so the operation then
 * ends with -EINVAL.
 */
int amrdma_add(struct amrdma_peer *peer, const struct amrdma_locator *at, uint64_t offset,
	       uint64_t value, const struct amrdma_memory_options *options);

/**
 * amrdma_fetch_add() - amrdma_add(), and get the old value
 * @peer: the peer
 * @at: a locator of its
 * @offset: where the word is in that
 * @value: the addend
 * @old: gets the old value by the time the operation ends
 * @options: options, or NULL
 *
 * Return: as amrdma_put().
 */
int amrdma_fetch_add(struct amrdma_peer *peer, const struct amrdma_locator *at, uint64_t offset,
		     uint64_t value, uint64_t *old, const struct amrdma_memory_options *options);

/**
 * amrdma_swap() - replace a word, and get the old value
 * @peer: the peer
 * @at: a locator of its
 * @offset: where the word is in that
 * @value: the new value
 * @old: as for amrdma_fetch_add()
 * @options: options, or NULL
 *
 * Return: as amrdma_put().
 */
int amrdma_swap(struct amrdma_peer *peer, const struct amrdma_locator *at, uint64_t offset,
		uint64_t value, uint64_t *old, const struct amrdma_memory_options *options);

/**
 * amrdma_compare_swap() - amrdma_swap(), if the word is as expected
 * @peer: the peer
 * @at: a locator of its
 * @offset: where the word is in that
 * @expected: what it must be
 * @value: the new value
 * @old: gets what it was
 * @options: options, or NULL
 *
 * Return: as amrdma_put().
 */
int amrdma_compare_swap(struct amrdma_peer *peer, const struct amrdma_locator *at, uint64_t offset,
			uint64_t expected, uint64_t value, uint64_t *old,
			const struct amrdma_memory_options *options);

#endif
