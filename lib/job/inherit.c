// SPDX-License-Identifier: MIT
/*
 * Keeping a launcher's settings from the programs that a rank starts. They cannot be removed,
 * since MPI or a later job may need them. So while a process is in a job, AMRDMA_JOINED lists the
 * settings that name its launchers. Any other process ignores one that is still as listed.
 */
#include <stdio.h>
#include <sys/stat.h>
#include <unistd.h>

#include "job/job.h"

#define MARK		"AMRDMA_JOINED"
#define ENTRY_SIZE	320

static const char *const settings[] = {
	"AMRDMA_ROOT", "PMIX_NAMESPACE", "PMI_FD", "PMI_SIZE", "OMPI_COMM_WORLD_SIZE",
	"SLURM_STEP_ID",
};

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static unsigned int claims;

/*
 * A nested launcher may use the same descriptor, but not the same socket. Returns false if closed.
 */
static bool entry_write(char *entry, const char *name, const char *value)
{
	struct stat file = {};
	bool open = strcmp(name, "PMI_FD") != 0 || !fstat(amr_env_number(name), &file);

	snprintf(entry, ENTRY_SIZE, " %s=%.255s:%lu ", name, value, (unsigned long)file.st_ino);
	return open;
}

/* Returns the value of one of those settings, or NULL if it was meant for another process. */
const char *amr_launcher_setting(const char *name)
{
	const char *value = getenv(name), *mark = getenv(MARK);
	char entry[ENTRY_SIZE];

	if (!value || !mark || !*mark || strtol(mark, NULL, 10) == getpid())
		return value;
	return entry_write(entry, name, value) && !strstr(mark, entry) ? value : NULL;
}

/* For a process that has joined others. Without memory, its children just see the settings. */
void amr_launcher_claim(void)
{
	char mark[16 + ENTRY_SIZE * sizeof(settings) / sizeof(*settings)];
	size_t used = snprintf(mark, sizeof(mark), "%d", getpid());

	for (size_t i = 0; i < sizeof(settings) / sizeof(*settings); i++) {
		const char *value = getenv(settings[i]);

		if (value)
			entry_write(mark + used, settings[i], value);
		used = strlen(mark);
	}
	pthread_mutex_lock(&lock);
	claims++;
	setenv(MARK, mark, 1);
	pthread_mutex_unlock(&lock);
}

/*
 * It empties the mark, since removing it would move variables that another thread may be reading.
 */
void amr_launcher_release(void)
{
	pthread_mutex_lock(&lock);
	if (!--claims)
		setenv(MARK, "", 1);
	pthread_mutex_unlock(&lock);
}
