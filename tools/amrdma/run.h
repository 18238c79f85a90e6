/* SPDX-License-Identifier: MIT */
/*
 * For a job on several nodes, amrdma run starts "amrdma run --part FIRST/SIZE -n N" on each,
 * through a remote shell. The shell's input carries a line with the key, a line with process 0's
 * addresses, and then a byte for each signal. The end of that input stops the part. The first
 * part gets no addresses, but prints them after ROOT_LABEL.
 */
#ifndef RUN_H
#define RUN_H

#include <stdbool.h>

#define PROCESSES_MAX	4096
#define ROOT_LABEL	"amrdma-run-root="
/* A part's status if its processes have failed only after seeing another fail. */
#define EXIT_EXCUSED	125

/* The processes of a job that are on one node. */
struct part {
	int first;
	int count;
	int size;	/* of the job */
	bool remote;	/* and so steered through its input */
	bool keep_going;
};

/* A host's name for each slot. */
struct slots {
	char *hosts[PROCESSES_MAX];
	int count;
};

void slots_add(struct slots *slots, const char *list);
int run_part(const struct part *part, const char *key, char **argv);
int run_hosts(const struct slots *slots, const struct part *whole, const char *key, char **argv);

#endif
