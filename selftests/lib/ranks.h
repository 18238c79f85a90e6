/* SPDX-License-Identifier: GPL-2.0 */
/* Jobs whose processes are roles, on this node and the next in turn. */
#ifndef RANKS_H
#define RANKS_H

#include "node.h"
#include "party.h"

#define PROCESSES_MAX	16

#define JOB_OPTIONS(...) \
	(&(struct amrdma_job_options) { .size = sizeof(struct amrdma_job_options), __VA_ARGS__ })

struct ranks {
	struct process processes[PROCESSES_MAX];
	int count;
	int port;
};

void ranks_plan(struct ranks *ranks, int count);
void ranks_start_one(struct ranks *ranks, int process, const char *role, int64_t arg);
void ranks_start(struct ranks *ranks, int count, const char *role, int64_t arg);
/* Returns how many failed. */
int ranks_wait(struct ranks *ranks);

/* In the role: sets the job's environment, and returns the test's argument. */
int64_t rank_prepare(void);
struct amrdma_peer *rank_peer(struct amrdma_endpoint *ep, int rank);
struct amrdma_completion *new_completion(void);
/* Gives each of the process's endpoints a thread, and waits for them. */
void run_threads(struct amrdma_job *job, void (*run)(struct amrdma_job *job, int local));

#endif
