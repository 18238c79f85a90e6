// SPDX-License-Identifier: MIT
/*
 * Plain srun as an exchange, through Slurm's libpmi, which is loaded on demand. Slurm's variables
 * alone could name process 0's node, but they hold no secret from which to make a key.
 */
#include <dlfcn.h>
#include <unistd.h>

#include "job/job.h"

static struct {
	int (*put)(const char *store, const char *name, const char *text);
	int (*commit)(const char *store);
	int (*barrier)(void);
	int (*get)(const char *store, const char *name, char *text, int size);
	int pid;		/* of the process that has started libpmi, while that is usable */
	char store[257];
} slurm;

static void launcher_load(void)
{
	/* Slurm's plugins look for its symbols, and must stay loaded once they have started. */
	void *library = dlopen("libpmi.so.0", RTLD_NOW | RTLD_GLOBAL);
	int (*init)(int *spawned), (*name)(char *store, int size), spawned;

	if (!library)
		return;
	init = dlsym(library, "PMI_Init");
	name = dlsym(library, "PMI_KVS_Get_my_name");
	slurm.put = dlsym(library, "PMI_KVS_Put");
	slurm.commit = dlsym(library, "PMI_KVS_Commit");
	slurm.barrier = dlsym(library, "PMI_Barrier");
	slurm.get = dlsym(library, "PMI_KVS_Get");
	if (init && name && slurm.put && slurm.commit && slurm.barrier && slurm.get &&
	    !init(&spawned) && !name(slurm.store, sizeof(slurm.store)))
		slurm.pid = getpid();
}

static bool launcher_start(struct launch *launch)
{
	static pthread_once_t once = PTHREAD_ONCE_INIT;

	pthread_once(&once, launcher_load);
	launch->process = amr_env_number("SLURM_PROCID");
	launch->processes = amr_env_number("SLURM_STEP_NUM_TASKS");
	return slurm.pid == getpid();
}

static bool launcher_put(const struct launch *launch, const char *name, const char *text)
{
	return !slurm.put(slurm.store, name, text) && !slurm.commit(slurm.store);
}

static void *barrier_run(void *arg)
{
	return slurm.barrier() ? NULL : arg;
}

/* PMI_Barrier() has no timeout, so a thread makes the call, and may be left behind in it. */
static bool launcher_fence(const struct launch *launch)
{
	const struct timespec end = amr_timespec(launch->deadline);
	void *passed = NULL;
	pthread_t thread;

	if (amr_thread_start(&thread, barrier_run, &slurm))
		return false;
	if (pthread_clockjoin_np(thread, &passed, CLOCK_MONOTONIC, &end)) {
		pthread_detach(thread);
		slurm.pid = 0;
	}
	return passed;
}

static bool launcher_get(const struct launch *launch, int process, const char *name, char *text,
			 size_t size)
{
	return !slurm.get(slurm.store, name, text, (int)size);
}

const struct exchange amr_slurm = {
	.start = launcher_start,
	.put = launcher_put,
	.fence = launcher_fence,
	.get = launcher_get,
	.failure =
		"srun started this with no PMI plugin, and Slurm's libpmi is missing or failed; use srun --mpi=pmi2",
};
