/* SPDX-License-Identifier: GPL-2.0 */
/*
 * The nodes of a test run, and processes on them. AMRDMA_NODES lists the nodes,
 * this one first, and AMRDMA_RSH is how to reach the others.
 */
#ifndef NODE_H
#define NODE_H

#include <stddef.h>

#include "util.h"

enum { HERE, THERE, SPARE };

int node_count(void);
const char *node_name(int node);
const char *node_address(int node, int port);
bool nodes_are_disposable(void);

/* The path of something in the build folder, valid until the next call. */
const char *built(const char *name);

/* Runs a command, and keeps what it printed on both streams in shell_output. */
int shell(int node, const char *format, ...) __attribute__((format(printf, 2, 3)));
extern char shell_output[16384];
/* How often it printed @words. */
int count_of(const char *words);

/* A function that this program can be started to run, on any node. */
struct role {
	const char *name;
	void (*run)(void);
};

#define ROLE(fn) \
	static const struct role role_##fn __attribute__((used, section("roles"), aligned(16))) = \
		{ #fn, fn }

struct process {
	int pid;
	int to;
	int from;
};

/* The process is killed when the test that started it ends. */
void process_start(struct process *process, int node, const char *role);
void process_send(struct process *process, const void *data, size_t size);
void process_receive(struct process *process, void *data, size_t size);
void process_tell(struct process *process, int64_t value);
int64_t process_hear(struct process *process);
void process_send_signal(struct process *process, int signal);
void process_signal(struct process *process, int signal);
int process_wait(struct process *process);

/* The same, from inside a role. Its input is readable when the test has sent. */
void role_send(const void *data, size_t size);
void role_receive(void *data, size_t size);
void role_tell(int64_t value);
int64_t role_hear(void);

#endif
