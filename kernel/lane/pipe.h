/* SPDX-License-Identifier: GPL-2.0 */
/*
 * How many bytes of pieces keep a path busy: the product of its bandwidth and its delay. A port's
 * nominal speed tells neither, so both are measured from the pieces themselves. More in flight
 * would only queue, in front of other users' frames and pieces.
 */
#ifndef AMRDMA_PIPE_H
#define AMRDMA_PIPE_H

#include <linux/math64.h>
#include <linux/types.h>

/* All zeros for a path that has not been measured. */
struct amrdma_pipe {
	/* The delay without a queue, for each direction, since a READ adds a round trip. */
	u64 least_ns[2];
	u32 holds;	/* bytes, smoothed */
};

/* A piece has ended @ns after it began. Then it and those before it had @bytes to move. */
static inline void amrdma_pipe_sample(struct amrdma_pipe *pipe, bool inward, u32 bytes, u64 ns)
{
	u64 *least_ns = &pipe->least_ns[inward];

	if (!ns)
		return;
	if (!*least_ns || ns < *least_ns)
		*least_ns = ns;
	pipe->holds -= pipe->holds / 8;
	pipe->holds += div64_u64(bytes * *least_ns, ns) / 8;
}

/* Twice what the path holds, so that a limit which is too low doubles until pieces queue. */
static inline u32 amrdma_pipe_limit(const struct amrdma_pipe *pipe, u32 least)
{
	return 2 * pipe->holds > least ? 2 * pipe->holds : least;
}

#endif
