/* SPDX-License-Identifier: GPL-2.0 */
/*
 * A source works through numbered operations on a target. Each writes its side of the
 * ledger in memory that outlives it: what was said of an operation, and what it did.
 */
#ifndef LEDGER_H
#define LEDGER_H

#include "../../lib/node.h"
#include "../../lib/owner.h"

#define OPERATIONS	4096

enum outcome { NOT_ISSUED, ISSUED, DONE, NOT_RUN, UNKNOWN, OUTCOMES };

struct ledger {
	/* The target's: each operation that takes effect adds 1 to its own. */
	uint64_t effects[OPERATIONS];
	uint8_t outcomes[OPERATIONS];
	int64_t progress;	/* the target's port, or how far the source has come */
	int64_t wrong;		/* bytes, results or order */
	int64_t error;		/* that ended the source */
	int64_t stop;
};

void target_run(struct ledger *ledger);
void source_run(struct ledger *ledger, const char *address, uint64_t seed);
bool leaves_a_trace(uint64_t seed, uint64_t number);

/* A keeper holds a ledger on its node, runs one side beside it, and does root's work. */
void keeper_start_target(struct process *keeper);
void keeper_start_source(struct process *keeper, const char *address, uint64_t seed);
/* Returns once it has passed @progress, or -1 if the side has ended. */
int64_t keeper_await(struct process *keeper, int64_t progress);
void keeper_signal(struct process *keeper, int signal);
/* Lets a source finish, or kills a target. Returns its exit status. */
int keeper_finish(struct process *keeper, struct ledger *ledger);
void keeper_run(struct process *keeper, const char *command);
/* Returns what the parameter held before. */
int64_t keeper_arm(struct process *keeper, const char *parameter, int64_t posts);

#endif
