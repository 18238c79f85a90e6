// SPDX-License-Identifier: GPL-2.0
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>

#include "ranks.h"

#define THREADS_MAX	8

void ranks_plan(struct ranks *ranks, int count)
{
	struct amrdma_endpoint *ep;

	CHECK(count <= PROCESSES_MAX);
	CHECK_OK(amrdma_open(NULL, &ep));
	*ranks = (struct ranks) { .count = count, .port = amrdma_port(ep) };
	CHECK_OK(amrdma_close(ep));
}

void ranks_start_one(struct ranks *ranks, int process, const char *role, int64_t arg)
{
	const int64_t words[] = { process, ranks->count, ranks->port, arg };

	process_start(&ranks->processes[process], node_count() > 1 ? process % 2 : HERE, role);
	process_send(&ranks->processes[process], words, sizeof(words));
}

void ranks_start(struct ranks *ranks, int count, const char *role, int64_t arg)
{
	ranks_plan(ranks, count);
	for (int i = count - 1; i >= 0; i--)
		ranks_start_one(ranks, i, role, arg);
}

int ranks_wait(struct ranks *ranks)
{
	int failed = 0;

	for (int i = 0; i < ranks->count; i++)
		failed += ranks->processes[i].pid && process_wait(&ranks->processes[i]);
	return failed;
}

static void set_number(const char *name, int64_t value)
{
	char text[32];

	snprintf(text, sizeof(text), "%ld", (long)value);
	setenv(name, text, 1);
}

int64_t rank_prepare(void)
{
	set_number("AMRDMA_RANK", role_hear());
	set_number("AMRDMA_SIZE", role_hear());
	setenv("AMRDMA_ROOT", node_address(HERE, (int)role_hear()), 1);
	setenv("AMRDMA_KEY", "selftest", 1);
	return role_hear();
}

struct amrdma_peer *rank_peer(struct amrdma_endpoint *ep, int rank)
{
	struct amrdma_peer *peer;

	CHECK_OK(amrdma_rank_peer(ep, rank, &peer));
	return peer;
}

struct amrdma_completion *new_completion(void)
{
	struct amrdma_completion *completion;

	CHECK_OK(amrdma_completion_create(&completion));
	return never_freed(completion);
}

struct thread {
	pthread_t id;
	struct amrdma_job *job;
	int local;
	void (*run)(struct amrdma_job *job, int local);
};

static void *thread_main(void *arg)
{
	struct thread *thread = arg;

	thread->run(thread->job, thread->local);
	return NULL;
}

void run_threads(struct amrdma_job *job, void (*run)(struct amrdma_job *job, int local))
{
	int count = amrdma_job_size(job) / amrdma_job_processes(job);
	struct thread threads[THREADS_MAX];

	CHECK(count <= THREADS_MAX);
	for (int i = 0; i < count; i++) {
		threads[i] = (struct thread) { .job = job, .local = i, .run = run };
		CHECK(!pthread_create(&threads[i].id, NULL, thread_main, &threads[i]));
	}
	for (int i = 0; i < count; i++)
		CHECK(!pthread_join(threads[i].id, NULL));
}
