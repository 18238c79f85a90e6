// SPDX-License-Identifier: MIT
/*
 * Learning from the launcher which process this is, and where process 0 waits. The AMRDMA_
 * variables come before PMIx. A process that has neither is a job of one.
 */
#include <ctype.h>
#include <fcntl.h>
#include <stdio.h>
#include <sys/stat.h>
#include <unistd.h>

#include "job/job.h"

/* Returns -1 if the variable is missing, or is not a possible number of processes. */
static int env_read_number(const char *name)
{
	const char *text = getenv(name);
	long value;
	char *end;

	if (!text || !isdigit((unsigned char)*text))
		return -1;
	value = strtol(text, &end, 10);
	return *end || value > MEMBERS_MAX ? -1 : (int)value;
}

/*
 * Tells "amrdma run" that this process has seen another fail, so that it does not blame this one
 * for exiting. That has a sealed file with a byte for each process. The program may have closed
 * the descriptor and opened something else in its place, but nothing else looks like that file.
 */
void amr_launcher_excuse(int process, int processes)
{
	int fd = env_read_number("AMRDMA_RUN_FD");
	struct stat file;

	if (fcntl(fd, F_GET_SEALS) == (F_SEAL_SEAL | F_SEAL_SHRINK | F_SEAL_GROW) &&
	    !fstat(fd, &file) && file.st_size == processes)
		(void)!pwrite(fd, "x", 1, process);
}

static int launch_from_environment(struct launch *launch)
{
	const char *root = getenv("AMRDMA_ROOT"), *key = getenv("AMRDMA_KEY");
	struct amrdma_addr addr;
	int err;

	launch->process = env_read_number("AMRDMA_RANK");
	launch->processes = env_read_number("AMRDMA_SIZE");
	if (launch->process < 0 || launch->process >= launch->processes)
		return -ENOMSG;
	if (launch->processes == 1)
		return 0;
	if (!root || !key || strlen(root) >= sizeof(launch->root))
		return -ENOMSG;
	snprintf(launch->root, sizeof(launch->root), "%s", root);
	err = amr_copy_key((uint8_t *)launch->key, key);
	if (err)
		return err;
	err = amr_resolve(root, &addr, 1);
	if (err < 0)
		return err;
	return amr_meeting_open(launch, launch->process ? 0 : addr.port);
}

/* In a job of more than one, opens launch->meeting. */
int amr_launch_find(struct launch *launch, int endpoints, int64_t deadline)
{
	if (getenv("AMRDMA_RANK") || getenv("AMRDMA_SIZE"))
		return launch_from_environment(launch);
	if (getenv("PMIX_NAMESPACE"))
		return amr_launch_by_pmix(launch, endpoints, deadline);
	launch->processes = 1;
	return 0;
}
