// SPDX-License-Identifier: MIT
/*
 * Start-up through PMIx, which only has to carry process 0's address and a key.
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

#define POST_SIZE	(TEAM_KEY_SIZE + sizeof(((struct launch *)0)->root))

static struct {
	__typeof__(PMIx_Init) *init;
	__typeof__(PMIx_Finalize) *finalize;
	__typeof__(PMIx_Put) *put;
	__typeof__(PMIx_Commit) *commit;
	__typeof__(PMIx_Fence_nb) *fence;
	__typeof__(PMIx_Get) *get;
	pmix_proc_t self;
	int pid;		/* of the process that started PMIx; a child of fork() has none */
	unsigned int joins;	/* gives each job of this process its own PMIx key */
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

static bool launcher_get_text(pmix_rank_t rank, const char *key, char *text, size_t size)
{
	pmix_value_t *value = launcher_get(rank, key, PMIX_STRING);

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

/* Waits for every process's post. The blocking PMIx_Fence() could outlast @deadline. */
static bool launcher_fence(int64_t deadline)
{
	static pmix_info_t collect = {
		.key = PMIX_COLLECT_DATA,
		.value = { PMIX_BOOL, .data.flag = true },
	};
	const struct timespec end = { deadline / 1000000000, deadline % 1000000000 };
	pmix_status_t status = pmix.fence(NULL, 0, &collect, 1, launcher_fence_done, NULL);

	if (status != PMIX_SUCCESS)
		return status == PMIX_OPERATION_SUCCEEDED;
	return !TEMP_FAILURE_RETRY(sem_clockwait(&pmix.fenced, CLOCK_MONOTONIC, &end)) &&
	       pmix.fence_status == PMIX_SUCCESS;
}

/* Process 0 posts "KEY ADDRESS". The others post too, to show that they came. */
static int launcher_post(struct launch *launch, const char *name)
{
	char text[POST_SIZE] = "here", host[256];
	pmix_value_t value = { PMIX_STRING, .data.string = text };
	int err;

	if (!launch->process) {
		err = amr_random_key(launch->key);
		if (!err)
			err = amr_meeting_open(launch, 0);
		if (err)
			return err;
		amr_host_name(host, sizeof(host));
		snprintf(text, sizeof(text), "%s %s:%d", launch->key, host,
			 amrdma_port(launch->meeting));
	}
	if (pmix.put(PMIX_GLOBAL, name, &value) != PMIX_SUCCESS || pmix.commit() != PMIX_SUCCESS)
		return -ELIBACC;
	return 0;
}

/* After a fence has failed: names the first process that has posted nothing. */
static int launcher_find_absentee(const struct launch *launch, const char *name, int endpoints)
{
	char text[POST_SIZE];

	for (int process = 0; process < launch->processes; process++) {
		if (process != launch->process &&
		    !launcher_get_text(process, name, text, sizeof(text)))
			return amr_describe_loss(process * endpoints, endpoints, LOSS_NEVER_CAME);
	}
	return -ELIBACC;
}

int amr_launch_by_pmix(struct launch *launch, int endpoints, int64_t deadline)
{
	static pthread_once_t once = PTHREAD_ONCE_INIT;
	char name[32], text[POST_SIZE];
	pmix_value_t *size;
	int err;

	pthread_once(&once, launcher_load);
	if (pmix.pid != getpid())
		return -ELIBACC;
	size = launcher_get(PMIX_RANK_WILDCARD, PMIX_JOB_SIZE, PMIX_UINT32);
	if (!size)
		return -ELIBACC;
	launch->process = (int)pmix.self.rank;
	launch->processes = (int)min(size->data.uint32, MEMBERS_MAX + 1);
	free(size);
	if (launch->processes == 1)
		return 0;

	snprintf(name, sizeof(name), "amrdma.%u", pmix.joins++);
	err = launcher_post(launch, name);
	if (err)
		return err;
	if (!launcher_fence(deadline))
		return launcher_find_absentee(launch, name, endpoints);
	if (!launch->process)
		return 0;
	if (!launcher_get_text(0, name, text, sizeof(text)) || strlen(text) <= TEAM_KEY_SIZE)
		return -ELIBACC;
	memcpy(launch->key, text, AMRDMA_KEY_MAX);
	snprintf(launch->root, sizeof(launch->root), "%s", text + TEAM_KEY_SIZE);
	return amr_meeting_open(launch, 0);
}
#else
/* Running on as a job of one would give N wrong answers. */
int amr_launch_by_pmix(struct launch *launch, int endpoints, int64_t deadline)
{
	return -ELIBACC;
}
#endif
