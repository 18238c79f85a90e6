// SPDX-License-Identifier: MIT
/* Recursive tasks with results: each Fibonacci number asks two other ranks for its parts. */
#include "example.h"

static const char usage[] =
	"Usage: tasks [N]\n"
	"Example: amrdma run -n 4 tasks 25\n";

enum { FIBONACCI };

/* A call that waits for its children. No thread waits with it. */
struct task {
	struct amrdma_call *call;
	uint64_t sum;
	int waiting;
};

static struct example me;
static uint64_t stream;

static void child_replied(int error, const void *data, size_t size, void *arg)
{
	struct task *task = arg;

	check(error);
	task->sum += *(const uint64_t *)data;
	if (--task->waiting)
		return;
	check(amrdma_reply(task->call, &task->sum, sizeof(task->sum)));
	free(task);
}

/* join() has asked for AMRDMA_ELASTIC, so no limit refuses these calls, however deep they go. */
static void fibonacci(struct amrdma_call *call, const void *data, size_t size, void *arg)
{
	uint64_t n = *(const uint64_t *)data;
	struct task *task;

	if (n < 2) {
		check(amrdma_reply(call, &n, sizeof(n)));
		return;
	}
	task = zeroed(1, sizeof(*task));
	task->waiting = 2;
	check(amrdma_defer(call, &task->call));
	for (uint64_t part = n - 2; part < n; part++)
		check(amrdma_call_with(peer_of(&me, below(&stream, me.ranks)), FIBONACCI, &part,
				       sizeof(part),
				       &AMRDMA_OPTIONS(amrdma_call_options,
						       .on_result = child_replied, .arg = task)));
}

int main(int argc, char **argv)
{
	uint64_t n = argc > 1 ? number(argv[1], 35, usage) : 22, result, serial = 0, next = 1;
	double time;

	for (uint64_t i = 0; i < n; i++) {
		next += serial;
		serial = next - serial;
	}
	result = serial;
	join(&me);
	stream = scramble(me.rank);
	check(amrdma_register(me.ep, FIBONACCI, fibonacci, NULL));

	time = seconds();
	if (me.rank == 0) {
		result = 0;
		check(amrdma_invoke(peer_of(&me, 0), FIBONACCI, &n, sizeof(n), &result,
				    sizeof(result), -1));
		printf("F(%" PRIu64 ") = %" PRIu64 "\n", n, result);
	}
	check(amrdma_quiesce(me.ep, -1));
	return leave(&me, result != serial, 2 * next - 1, "tasks", seconds() - time);
}
