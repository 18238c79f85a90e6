/* SPDX-License-Identifier: GPL-2.0 */
#ifndef CAST_H
#define CAST_H

#include "../../lib/server.h"

#define NEIGHBOURS	"/sys/fs/cgroup/amrdma-neighbour"
/* Same-node flows take the local lanes in turn, and the guests have this many. */
#define LOCAL_LANES	2

struct cast {
	struct party innocent;
	struct server servers[2];	/* by node */
	struct amrdma_peer *peers[LOCAL_LANES + 1];
	int64_t *progress;		/* shared with the neighbour, which raises it */
};

void cast_open(struct cast *cast, const char *preemption);
void cast_close(void);
/* Makes round trips on every lane, and connects to each node. Returns the longest. */
int64_t innocent_worst_ms(struct cast *cast);

/* Runs @work in the neighbour's cgroup and as its user, until the test ends. Returns its PID. */
int neighbour_start(struct cast *cast, void (*work)(struct cast *cast));
void neighbour_advance(struct cast *cast);
/* Returns once the neighbour has advanced again. */
void neighbour_await(struct cast *cast);
/* Starts processes that only compute. They end with the test. */
void busy_start(int count, bool beside_neighbour);
/* For the calling thread. */
void move_to_cpu(int cpu);

#endif
