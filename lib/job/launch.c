// SPDX-License-Identifier: MIT
/*
 * Finding which launcher started this process. Launchers nest, as mpirun does within a Slurm
 * step, so the one that is usually innermost comes first. A process that has none is a job of one.
 */
#include "job/job.h"

/* Whether a launcher has set it for another process, which is in a job already. */
static bool inherited(const char *name)
{
	return getenv(name) && !amr_launcher_setting(name);
}

static int own_number(const char *name)
{
	return inherited(name) ? -1 : amr_env_number(name);
}

static const struct exchange *launcher_exchange(void)
{
	/* MPICH's mpiexec starts its proxies by srun, whose plugin may be pmix. */
	if (amr_launcher_setting("PMI_FD") && getenv("MPI_LOCALRANKID"))
		return &amr_pmi;
	if (amr_launcher_setting("PMIX_NAMESPACE"))
		return &amr_pmix;
	if (amr_launcher_setting("PMI_FD"))
		return &amr_pmi;
	/* A batch script has SLURM_NTASKS too, but is one process. */
	if (amr_env_number("SLURM_STEP_NUM_TASKS") > 1 && !inherited("SLURM_STEP_ID"))
		return &amr_slurm;
	return NULL;
}

/* In a job of more than one, opens launch->meeting. */
int amr_launch_find(struct launch *launch, int endpoints)
{
	static const struct amr_cause unknown = {
		-ELIBACC,
		.text =
			"a launcher started several processes, but offers neither PMIx nor PMI_FD; use its PMI option, or the AMRDMA_* variables",
	};
	const struct exchange *exchange = launcher_exchange();

	/* "amrdma run" clears what launcher_exchange() looks for, so that launcher is inside it. */
	if ((getenv("AMRDMA_RANK") || getenv("AMRDMA_SIZE")) && !inherited("AMRDMA_ROOT") &&
	    !(exchange && getenv("AMRDMA_RUN_FD")))
		return amr_launch_by_environment(launch);
	if (exchange)
		return amr_launch_by_exchange(launch, exchange, endpoints);
	/* Running on as a job of one would give N wrong answers. */
	if (getenv("PMI_PORT") || own_number("PMI_SIZE") > 1 ||
	    own_number("OMPI_COMM_WORLD_SIZE") > 1)
		return amr_cause_set(&unknown);
	launch->processes = 1;
	return 0;
}
