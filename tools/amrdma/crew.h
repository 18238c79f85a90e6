/* SPDX-License-Identifier: MIT */
/* The children of amrdma run: a node's processes, or the remote shells that stand for nodes. */
#ifndef CREW_H
#define CREW_H

#include <signal.h>
#include <stdbool.h>

/* How likely a child that has failed is to be the cause of the job's failure. */
enum blame {
	BLAME_NONE,
	BLAME_EXCUSED,		/* it had seen another fail */
	BLAME_EXITED,
	BLAME_KILLED,
};

struct crew {
	int count;
	/* The children are remote shells. They ignore the terminal, and exit with 0 if stopped. */
	bool relays;
	/*
	 * A failure stops nobody, and a child that is killed fails the job only if none ends well.
	 */
	bool keep_going;
	/* Called once for each child, when it has ended. Returns whether it is excused. */
	bool (*ended)(const struct crew *crew, int child, int status);
	/* Also gets SIGTERM when the job is to stop, and then SIGKILL at intervals. */
	void (*signal)(const struct crew *crew, int child, int signal);
	void (*report)(const struct crew *crew);	/* names the culprit */

	int *pids;
	int running;
	enum blame blame;
	int culprit;
	int first_done;	/* 1 + the first child that exited with 0 and no excuse */
	bool some_done;	/* a child has exited with 0, excused or not */
	int status;	/* the culprit's, from waitpid() */
	int stops;	/* how often the rest were told to stop */
	sigset_t signals;
	sigset_t old_signals;
};

/* Blocks the signals that crew_supervise() takes. SIGALRM stops the job. */
void crew_begin(struct crew *crew);
/* Returns true in the child, which dies with this process. */
bool crew_fork(struct crew *crew, int child);
/* Returns the command's exit status, once every child has ended. */
int crew_supervise(struct crew *crew);

#endif
