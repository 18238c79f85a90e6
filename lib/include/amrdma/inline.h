/* SPDX-License-Identifier: MIT */
/*
 * The inline part of amrdma_call(). Programs do not use this file themselves: they get it from
 * <amrdma.h>, unless they define AMRDMA_NO_INLINE first.
 */
#ifndef AMRDMA_INLINE_H
#define AMRDMA_INLINE_H

/*
 * The start of every struct amrdma_peer: the run of calls that it is packing. Programs compile
 * this layout in. A library that packs in another way keeps @limit at 0.
 */
struct __attribute__((may_alias)) amrdma_open_run {
	uint64_t commit;	/* the run's tag above bit 32, and a position below */
	uint64_t limit;		/* the highest position */
	uint64_t base;		/* add a position to get its address */
	uint64_t *commit_word;	/* gets each new @commit */
	const uint32_t *need_wakeup;	/* 0 or 1 */
	uint64_t calls;
};

/* For a call that cannot join the open run. */
int amrdma_inline_miss(struct amrdma_peer *peer, unsigned int id, const void *data, size_t size);
/* For one that has joined it while @need_wakeup was set. Returns 0. */
int amrdma_inline_wake(struct amrdma_peer *peer);

#if !defined(AMRDMA_NO_INLINE) && defined(__GNUC__) && \
	(defined(__STDC_VERSION__) || defined(__cplusplus)) && \
	__BYTE_ORDER__ == __ORDER_LITTLE_ENDIAN__
/* Only for inlining: its address, and any call that is not inlined, are the library's. */
extern inline __attribute__((gnu_inline)) int
amrdma_call(struct amrdma_peer *peer, unsigned int id, const void *data, size_t size)
{
	struct amrdma_open_run *run = (struct amrdma_open_run *)peer;
	uint64_t tag = (uint64_t)id << 16 | 1U << 14 | size, commit, end;

	if (!__builtin_constant_p(size) || !size || size > 256 || size % 8)
		return amrdma_inline_miss(peer, id, data, size);
	if (__builtin_expect(!peer || !data || id > AMRDMA_ID_MAX, 0))
		return amrdma_inline_miss(peer, id, data, size);
	commit = run->commit + size;
	/* Another tag leaves high bits set, so one comparison checks the tag and the room. */
	end = commit - (tag << 32);
	if (__builtin_expect(end > run->limit, 0))
		return amrdma_inline_miss(peer, id, data, size);
	/* NOLINTNEXTLINE(performance-no-int-to-ptr): the base alone is no address */
	__builtin_memcpy((void *)(uintptr_t)(run->base + end - size), data, size);
	run->commit = commit;
	run->calls++;
	__atomic_store_n(run->commit_word, commit, __ATOMIC_RELEASE);
	/* No fence: the module reads the commit word again a tick after it sets the flag. */
	__atomic_signal_fence(__ATOMIC_SEQ_CST);
	return __builtin_expect(*run->need_wakeup & 1, 0) ? amrdma_inline_wake(peer) : 0;
}
#endif

#endif
