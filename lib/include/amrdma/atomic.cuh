/* SPDX-License-Identifier: MIT */
/* The atomics of <amrdma/ring.h>, in device code. Include <amrdma/cuda.cuh>, not this. */
#ifndef AMRDMA_ATOMIC_CUH
#define AMRDMA_ATOMIC_CUH

#include <cuda/atomic>

#define AMRDMA_ANYWHERE __host__ __device__

#ifdef __CUDA_ARCH__
#define AMRDMA_WORD(p, scope)	cuda::atomic_ref<uint64_t, cuda::thread_scope_##scope>(*(p))
#define amrdma_word_load(p)	AMRDMA_WORD(p, system).load(cuda::memory_order_acquire)
#define amrdma_word_store(p, v)	AMRDMA_WORD(p, system).store(v, cuda::memory_order_release)
/* Most buses cannot change host memory atomically for the whole system. Only one device has to. */
#define amrdma_word_add(p, v)	AMRDMA_WORD(p, device).fetch_add(v, cuda::memory_order_acq_rel)
#define amrdma_word_change(p, old, v) \
	AMRDMA_WORD(p, device).compare_exchange_strong(*(old), v, cuda::memory_order_acq_rel)
#endif

#endif
