// SPDX-License-Identifier: GPL-2.0
/* The process that outlives one side of a ledger, and the test's ways to ask it things. */
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

#include "../../lib/root.h"
#include "ledger.h"

enum what { TARGET, SOURCE, AWAIT, SIGNAL, FINISH, RUN, ARM };

struct order {
	enum what what;
	int64_t number;
	char text[256];
};

static struct ledger *ledger;
static bool is_source;
static int side;

static int start(const struct order *order)
{
	memset(ledger, 0, sizeof(*ledger));
	is_source = order->what == SOURCE;
	side = CHECK_OK(fork());
	if (side)
		return 0;
	if (is_source)
		source_run(ledger, order->text, order->number);
	else
		target_run(ledger);
	_exit(0);
}

static int64_t await(int64_t progress)
{
	for (;;) {
		siginfo_t end = {};

		CHECK(!waitid(P_PID, side, &end, WEXITED | WNOHANG | WNOWAIT));
		if (end.si_pid)
			return -1;
		if (__atomic_load_n(&ledger->progress, __ATOMIC_ACQUIRE) > progress)
			return ledger->progress;
		usleep(20000);
	}
}

static int64_t obey(const struct order *order)
{
	int64_t before;

	switch (order->what) {
	case AWAIT:
		return await(order->number);
	case SIGNAL:
		return kill(side, (int)order->number);
	case FINISH:
		__atomic_store_n(&ledger->stop, 1, __ATOMIC_RELAXED);
		CHECK(is_source || !kill(side, SIGKILL));
		return exit_status(side);
	case RUN:
		if (!shell(HERE, "%s", order->text))
			return 0;
		fprintf(stderr, "# %s: %s\n", order->text, shell_output);
		return 1;
	case ARM:
		before = read_number(order->text, "");
		if (order->number >= 0)
			write_number(order->text, order->number);
		return before;
	default:
		return start(order);
	}
}

static void keep(void)
{
	struct order order;

	ledger = mmap(NULL, sizeof(*ledger), PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1,
		      0);
	CHECK(ledger != MAP_FAILED);
	for (;;) {
		role_receive(&order, sizeof(order));
		role_tell(obey(&order));
		if (order.what == FINISH)
			role_send(ledger, sizeof(*ledger));
	}
}

ROLE(keep);

static int64_t ask(struct process *keeper, enum what what, int64_t number, const char *text)
{
	struct order order = { .what = what, .number = number };

	snprintf(order.text, sizeof(order.text), "%s", text);
	process_send(keeper, &order, sizeof(order));
	return process_hear(keeper);
}

void keeper_start_target(struct process *keeper)
{
	ask(keeper, TARGET, 0, "");
}

void keeper_start_source(struct process *keeper, const char *address, uint64_t seed)
{
	ask(keeper, SOURCE, (int64_t)seed, address);
}

int64_t keeper_await(struct process *keeper, int64_t progress)
{
	return ask(keeper, AWAIT, progress, "");
}

void keeper_signal(struct process *keeper, int signal)
{
	CHECK(!ask(keeper, SIGNAL, signal, ""));
}

int keeper_finish(struct process *keeper, struct ledger *result)
{
	int status = (int)ask(keeper, FINISH, 0, "");

	process_receive(keeper, result, sizeof(*result));
	return status;
}

void keeper_run(struct process *keeper, const char *command)
{
	CHECK(!ask(keeper, RUN, 0, command));
}

/* With negative @posts, it only reads. */
int64_t keeper_arm(struct process *keeper, const char *parameter, int64_t posts)
{
	return ask(keeper, ARM, posts, parameter);
}
