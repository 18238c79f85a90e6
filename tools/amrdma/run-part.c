// SPDX-License-Identifier: MIT
/* The processes of a job that are on this node. */
#include <errno.h>
#include <fcntl.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

#include "cli.h"
#include "crew.h"
#include "job/host.h"
#include "run.h"

static struct part part;
/* A file, in which each process that sees another fail sets its own byte. */
static int excuses;

static void set_number(const char *name, int value)
{
	char text[16];

	snprintf(text, sizeof(text), "%d", value);
	setenv(name, text, 1);
}

static void set_from_input(const char *name)
{
	char line[ADDRESS_LIST_SIZE + 1];

	if (!fgets(line, sizeof(line), stdin))
		die(EXIT_FAILURE, "the remote shell has not passed its input on");
	/* The first part has failed to start, and that is what gets reported. */
	if (*line == '\n')
		exit(EXIT_SUCCESS);
	line[strcspn(line, "\n")] = '\0';
	setenv(name, line, 1);
}

/* The module hands out ports in turn, so one that was just free stays free for long. */
static void root_choose(void)
{
	char root[ADDRESS_LIST_SIZE];
	struct amrdma_endpoint *ep;
	int err = amrdma_open(NULL, &ep);

	if (err)
		die(EXIT_FAILURE, "%s", amrdma_strerror(err));
	if (part.count < part.size)
		amr_host_addresses(root, sizeof(root), amrdma_port(ep));
	else
		snprintf(root, sizeof(root), "127.0.0.1:%d", amrdma_port(ep));
	amrdma_close(ep);
	setenv("AMRDMA_RUN_ROOTS", root, 1);
	if (part.remote)
		printf(ROOT_LABEL "%s\n", root);
}

static void job_describe(const char *key)
{
	char first[ADDRESS_LIST_SIZE];

	/* An outer launcher's, which the library would take for one that a process started. */
	unsetenv("PMIX_NAMESPACE");
	unsetenv("PMI_FD");
	unsetenv("AMRDMA_JOINED");
	unsetenv("SLURM_STEP_NUM_TASKS");

	if (part.remote)
		set_from_input("AMRDMA_KEY");
	else
		setenv("AMRDMA_KEY", key, 1);
	if (part.first)
		set_from_input("AMRDMA_RUN_ROOTS");
	else
		root_choose();
	snprintf(first, sizeof(first), "%s", getenv("AMRDMA_RUN_ROOTS") ?: "");
	first[strcspn(first, ",")] = '\0';
	setenv("AMRDMA_ROOT", first, 1);
	set_number("AMRDMA_SIZE", part.size);
}

/* The process that fails first is not always the first to be reaped. See amr_launcher_excuse(). */
static void excuses_open(void)
{
	excuses = memfd_create("amrdma-run", MFD_ALLOW_SEALING);
	if (excuses < 0 || ftruncate(excuses, part.size) ||
	    fcntl(excuses, F_ADD_SEALS, F_SEAL_SEAL | F_SEAL_SHRINK | F_SEAL_GROW))
		die(EXIT_FAILURE, "cannot make a file in memory: %s", strerror(errno));
	set_number("AMRDMA_RUN_FD", excuses);
}

static void become(int child, char **argv)
{
	/* No terminal ends what a remote process leaves behind, so process_ended() does. */
	if (part.remote)
		setpgid(0, 0);
	if (child || part.remote)
		dup2(open("/dev/null", O_RDONLY | O_CLOEXEC), STDIN_FILENO);
	set_number("AMRDMA_RANK", part.first + child);
	execvp(argv[0], argv);
	die(errno == ENOENT ? 127 : 126, "cannot run %s: %s", argv[0], strerror(errno));
}

static bool process_ended(const struct crew *crew, int child, int status)
{
	char excused = 0;

	if (part.remote)
		kill(-crew->pids[child], SIGKILL);
	return pread(excuses, &excused, 1, part.first + child) == 1 && excused;
}

static void process_signal(const struct crew *crew, int child, int signal)
{
	kill(crew->pids[child], signal);
}

static void culprit_report(const struct crew *crew)
{
	/* The true culprit is most likely on another node. */
	if (part.remote && crew->blame == BLAME_EXCUSED)
		return;
	if (WIFSIGNALED(crew->status))
		fprintf(stderr, "amrdma: process %d was killed: %s\n", part.first + crew->culprit,
			strsignal(WTERMSIG(crew->status)));
	else
		fprintf(stderr, "amrdma: process %d exited with status %d\n",
			part.first + crew->culprit, WEXITSTATUS(crew->status));
	if (crew->blame == BLAME_EXCUSED && crew->first_done)
		fprintf(stderr,
			"amrdma: it had lost a rank; process %d was the first to exit with 0\n",
			crew->first_done - 1);
}

static void *input_follow(void *arg)
{
	unsigned char signal;

	while (read(STDIN_FILENO, &signal, 1) == 1)
		kill(getpid(), signal);
	kill(getpid(), SIGALRM);
	return NULL;
}

int run_part(const struct part *given, const char *key, char **argv)
{
	struct crew crew = {
		.count = given->count,
		.keep_going = given->keep_going,
		.ended = process_ended,
		.signal = process_signal,
		.report = culprit_report,
	};
	pthread_t follower;
	int status;

	part = *given;
	/* A buffer could swallow the signals that follow the lines. */
	setvbuf(stdin, NULL, _IONBF, 0);
	job_describe(key);
	excuses_open();
	crew_begin(&crew);
	for (int child = 0; child < crew.count; child++) {
		if (crew_fork(&crew, child))
			become(child, argv);
	}
	if (part.remote && pthread_create(&follower, NULL, input_follow, NULL))
		die(EXIT_FAILURE, "cannot start a thread");
	status = crew_supervise(&crew);
	/* That would be taken for the remote shell's own. */
	if (part.remote && part.keep_going && status == 255)
		return EXIT_FAILURE;
	return part.remote && crew.blame == BLAME_EXCUSED ? EXIT_EXCUSED : status;
}
