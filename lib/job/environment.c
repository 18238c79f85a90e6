// SPDX-License-Identifier: MIT
/* Start-up through the AMRDMA_ variables, which "amrdma run" or any scheduler sets. */
#include <ctype.h>
#include <fcntl.h>
#include <stdio.h>
#include <sys/stat.h>
#include <unistd.h>

#include "job/job.h"

/* Returns -1 if the variable is missing, or is not a possible number of processes. */
int amr_env_number(const char *name)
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
	int fd = amr_env_number("AMRDMA_RUN_FD");
	struct stat file;

	if (fcntl(fd, F_GET_SEALS) == (F_SEAL_SEAL | F_SEAL_SHRINK | F_SEAL_GROW) &&
	    !fstat(fd, &file) && file.st_size == processes)
		(void)!pwrite(fd, "x", 1, process);
}

int amr_launch_by_environment(struct launch *launch)
{
	const char *root = getenv("AMRDMA_ROOT"), *key = getenv("AMRDMA_KEY");
	const char *all = getenv("AMRDMA_RUN_ROOTS");

	launch->process = amr_env_number("AMRDMA_RANK");
	launch->processes = amr_env_number("AMRDMA_SIZE");
	if (launch->process < 0 || launch->process >= launch->processes)
		return -ENOMSG;
	if (launch->processes == 1)
		return 0;
	/* Release 0.1 takes one address, so "amrdma run" gives the whole list apart. */
	if (root && all && !strncmp(all, root, strlen(root)) && all[strlen(root)] == ',')
		root = all;
	if (!root || !key || strlen(root) >= sizeof(launch->root))
		return -ENOMSG;
	return amr_launch_at(launch, root, key);
}
