// SPDX-License-Identifier: MIT
/*
 * PMIx as an exchange: Open MPI's mpirun, and srun --mpi=pmix.
 * libpmix is loaded on demand, so that other programs do not pay for it, and it
 * counts its users, so MPI in the same process may start and stop it too.
 */
#include "job/job.h"

#ifdef HAVE_PMIX
#include <dlfcn.h>
#include <pmix.h>
#include <semaphore.h>
#include <stdio.h>
#include <unistd.h>

static struct {
	__typeof__(PMIx_Init) *init;
	__typeof__(PMIx_Finalize) *finalize;
	__typeof__(PMIx_Put) *put;
	__typeof__(PMIx_Commit) *commit;
	__typeof__(PMIx_Fence_nb) *fence;
	__typeof__(PMIx_Get) *get;
	pmix_proc_t self;
	int pid;		/* of the process that started PMIx; a child of fork() has none */
	sem_t fenced;
	pmix_status_t fence_status;
} pmix;

/* PMIx cannot be relied on to start twice, so it stays until the process ends. */
static void launcher_finalize(void)
{
	if (pmix.pid == getpid())
		pmix.finalize(NULL, 0);
}

static void launcher_load(void)
{
	void *library = dlopen("libpmix.so.2", RTLD_NOW | RTLD_GLOBAL);

	if (!library)
		return;
	pmix.init = dlsym(library, "PMIx_Init");
	pmix.finalize = dlsym(library, "PMIx_Finalize");
	pmix.put = dlsym(library, "PMIx_Put");
	pmix.commit = dlsym(library, "PMIx_Commit");
	pmix.fence = dlsym(library, "PMIx_Fence_nb");
	pmix.get = dlsym(library, "PMIx_Get");
	if (!pmix.init || !pmix.finalize || !pmix.put || !pmix.commit || !pmix.fence || !pmix.get ||
	    pmix.init(&pmix.self, NULL, 0) != PMIX_SUCCESS)
		return;
	sem_init(&pmix.fenced, 0, 0);
	pmix.pid = getpid();
	atexit(launcher_finalize);
}

/* Returns a value to free, with its string if it has one; or NULL. */
static pmix_value_t *launcher_get(pmix_rank_t rank, const char *key, pmix_data_type_t type)
{
	pmix_info_t limit = { .key = PMIX_TIMEOUT, .value = { PMIX_INT, .data.integer = 2 } };
	pmix_proc_t proc = pmix.self;
	pmix_value_t *value = NULL;

	proc.rank = rank;
	if (pmix.get(&proc, key, &limit, 1, &value) == PMIX_SUCCESS && value->type == type)
		return value;
	free(value);
	return NULL;
}

static bool launcher_get_text(const struct launch *launch, int process, const char *name,
			      char *text, size_t size)
{
	pmix_value_t *value = launcher_get(process, name, PMIX_STRING);

	if (!value)
		return false;
	snprintf(text, size, "%s", value->data.string);
	free(value->data.string);
	free(value);
	return true;
}

static void launcher_fence_done(pmix_status_t status, void *arg)
{
	pmix.fence_status = status;
	sem_post(&pmix.fenced);
}

/* The blocking PMIx_Fence() could outlast the deadline. */
static bool launcher_fence(const struct launch *launch)
{
	static pmix_info_t collect = {
		.key = PMIX_COLLECT_DATA,
		.value = { PMIX_BOOL, .data.flag = true },
	};
	const struct timespec end = amr_timespec(launch->deadline);
	pmix_status_t status = pmix.fence(NULL, 0, &collect, 1, launcher_fence_done, NULL);

	if (status != PMIX_SUCCESS)
		return status == PMIX_OPERATION_SUCCEEDED;
	return !TEMP_FAILURE_RETRY(sem_clockwait(&pmix.fenced, CLOCK_MONOTONIC, &end)) &&
	       pmix.fence_status == PMIX_SUCCESS;
}

static bool launcher_put(const struct launch *launch, const char *name, const char *text)
{
	pmix_value_t value = { PMIX_STRING, .data.string = (char *)text };

	return pmix.put(PMIX_GLOBAL, name, &value) == PMIX_SUCCESS && pmix.commit() == PMIX_SUCCESS;
}

static bool launcher_start(struct launch *launch)
{
	static pthread_once_t once = PTHREAD_ONCE_INIT;
	pmix_value_t *size;

	pthread_once(&once, launcher_load);
	if (pmix.pid != getpid())
		return false;
	size = launcher_get(PMIX_RANK_WILDCARD, PMIX_JOB_SIZE, PMIX_UINT32);
	if (!size)
		return false;
	launch->process = (int)pmix.self.rank;
	launch->processes = (int)min(size->data.uint32, MEMBERS_MAX + 1);
	free(size);
	return true;
}

const struct exchange amr_pmix = {
	.start = launcher_start,
	.put = launcher_put,
	.fence = launcher_fence,
	.get = launcher_get_text,
	.names_per_process = true,
};
#else
static bool launcher_start(struct launch *launch)
{
	return false;
}

const struct exchange amr_pmix = { .start = launcher_start };
#endif
