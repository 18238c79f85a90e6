// SPDX-License-Identifier: MIT
/* Starting children, passing signals on to them, and stopping the rest when one fails. */
#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include "cli.h"
#include "crew.h"

/* After a failure: time to report it, and then time to obey SIGTERM. */
#define GRACE_S		3

void crew_begin(struct crew *crew)
{
	const int taken[] = {
		SIGCHLD, SIGALRM, SIGHUP, SIGINT, SIGQUIT, SIGTERM, SIGUSR1, SIGUSR2, SIGPIPE
	};

	signal(SIGCHLD, SIG_DFL);
	sigemptyset(&crew->signals);
	for (size_t i = 0; i < sizeof(taken) / sizeof(taken[0]); i++)
		sigaddset(&crew->signals, taken[i]);
	sigprocmask(SIG_BLOCK, &crew->signals, &crew->old_signals);
	/* It stays blocked, since a write to a node that has gone is no reason to die. */
	sigdelset(&crew->signals, SIGPIPE);
	crew->pids = must_alloc(crew->count * sizeof(*crew->pids));
}

bool crew_fork(struct crew *crew, int child)
{
	int parent = getpid();

	crew->pids[child] = fork();
	if (crew->pids[child] < 0)
		die(EXIT_FAILURE, "cannot start process %d: %s", child, strerror(errno));
	crew->running++;
	if (crew->pids[child])
		return false;
	if (prctl(PR_SET_PDEATHSIG, SIGKILL) || getppid() != parent)
		_exit(EXIT_FAILURE);
	sigprocmask(SIG_SETMASK, &crew->old_signals, NULL);
	return true;
}

static void signal_all(const struct crew *crew, int signal)
{
	for (int i = 0; i < crew->count; i++) {
		if (crew->pids[i])
			crew->signal(crew, i, signal);
	}
}

static int exit_code(int status)
{
	return WIFSIGNALED(status) ? 128 + WTERMSIG(status) : WEXITSTATUS(status);
}

/* With keep_going, each failure is reported. The first that a child has chosen is the job's. */
static void note_failure(struct crew *crew, int child, int status)
{
	int earlier = crew->blame == BLAME_EXITED ? crew->status : 0, code = exit_code(status);
	/* ssh gives 255 for a node that it has lost. */
	bool killed = (code > 128 && code <= 128 + SIGRTMAX) || (crew->relays && code == 255);

	crew->blame = killed ? BLAME_KILLED : BLAME_EXITED;
	crew->culprit = child;
	crew->status = status;
	crew->report(crew);
	if (earlier) {
		crew->blame = BLAME_EXITED;
		crew->status = earlier;
	}
}

/* One that is excused is reported at the end, if no other has failed of its own accord. */
static void note_exit(struct crew *crew, int child, int status)
{
	/* A shell that ran the process reports a signal by a status over 128 too. */
	enum blame blame = crew->ended(crew, child, status) ? BLAME_EXCUSED :
			   exit_code(status) > 128 ? BLAME_KILLED : BLAME_EXITED;

	crew->pids[child] = 0;
	crew->running--;
	if (!status && blame != BLAME_EXCUSED && !crew->first_done)
		crew->first_done = child + 1;
	crew->some_done |= !status;
	if (!status || (crew->stops && !crew->relays))
		return;
	if (crew->keep_going) {
		note_failure(crew, child, status);
		return;
	}
	if (blame <= crew->blame)
		return;
	if (!crew->blame)
		alarm(GRACE_S);
	crew->blame = blame;
	crew->culprit = child;
	crew->status = status;
	if (blame != BLAME_EXCUSED)
		crew->report(crew);
}

static void reap(struct crew *crew)
{
	int pid, status;

	while ((pid = waitpid(-1, &status, WNOHANG)) > 0) {
		for (int child = 0; child < crew->count; child++) {
			if (crew->pids[child] == pid)
				note_exit(crew, child, status);
		}
	}
}

int crew_supervise(struct crew *crew)
{
	siginfo_t info;

	while (crew->running) {
		if (sigwaitinfo(&crew->signals, &info) < 0)
			continue;
		if (info.si_signo == SIGCHLD) {
			reap(crew);
		} else if (info.si_signo == SIGALRM) {
			signal_all(crew, crew->stops++ ? SIGKILL : SIGTERM);
			alarm(GRACE_S);
		} else if (info.si_code != SI_KERNEL || info.si_signo == SIGHUP || crew->relays) {
			/* The terminal's own signals have gone to the whole group already. */
			signal_all(crew, info.si_signo);
		}
	}
	if (crew->blame == BLAME_EXCUSED)
		crew->report(crew);
	free(crew->pids);
	if (crew->keep_going && crew->blame == BLAME_KILLED && crew->some_done)
		return EXIT_SUCCESS;
	return exit_code(crew->status);
}
