// SPDX-License-Identifier: MIT
/*
 * A plain MPI program that prints lines of "NAME.WORK FIGURE".
 *
 *   messages pair NAME          between two ranks: rate, latency and bandwidth
 *   messages first NAME START   the first all-to-all, and its cost. START is the launch's Unix time
 */
#include <mpi.h>
#include <stdbool.h>
#include <string.h>

#include "bench.h"

#define WINDOW		64
#define LARGE		(1 << 20)
#define LARGE_WINDOW	8
#define SECONDS		1.5
#define QPS(which)	"rdma resource show qp | awk '/ RC / && " which "' | wc -l"
/* amrdma's rings are the kernel's pages, which VmPin leaves out. */
#define SUM_PINNED	"/^VmPin/ || ring && /^Size/ { n += $2 } END { print n / 1024 }"
#define FIND_RINGS	"/^[0-9a-f]+-/ { ring = /dev.amrdma$/ }"
#define PINNED_MIB	"cd /proc/$PPID && awk '" FIND_RINGS SUM_PINNED "' status smaps"

static uint64_t data[LARGE_WINDOW * LARGE / 8];
static const char *name;
static int rank, ranks;

/* Rank 0 sends a window of messages, and rank 1 may answer. A window of one is then a ping-pong. */
static void exchange(int window, int bytes, uint64_t turn, bool answered)
{
	MPI_Request requests[WINDOW];
	uint64_t answer = turn;

	for (int i = 0; i < window; i++) {
		uint64_t *message = data + (size_t)i * bytes / 8;

		*message = rank ? 0 : turn + i;
		if (rank)
			MPI_Irecv(message, bytes, MPI_BYTE, 0, 0, MPI_COMM_WORLD, &requests[i]);
		else
			MPI_Isend(message, bytes, MPI_BYTE, 1, 0, MPI_COMM_WORLD, &requests[i]);
	}
	/* NOLINTNEXTLINE(clang-analyzer-optin.mpi.MPI-Checker): it cannot follow the loop */
	MPI_Waitall(window, requests, MPI_STATUSES_IGNORE);
	for (int i = 0; i < window; i++)
		require(data[(size_t)i * bytes / 8] == turn + i, "a message is wrong");
	if (answered && rank)
		MPI_Send(&answer, 8, MPI_BYTE, 0, 0, MPI_COMM_WORLD);
	else if (answered)
		MPI_Recv(&answer, 8, MPI_BYTE, 1, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
}

/*
 * Returns the seconds for each window. In a @stream, only the last is answered. Shorter runs warm
 * up, and choose the count.
 */
static double time_each(int window, int bytes, bool stream)
{
	for (int count = 1;; count *= 2) {
		double time = seconds();

		for (int turn = 1; turn <= count; turn++)
			exchange(window, bytes, turn, !stream || turn == count);
		time = seconds() - time;
		MPI_Bcast(&time, 1, MPI_DOUBLE, 0, MPI_COMM_WORLD);
		if (count > 1 && time > SECONDS / 2)
			return time / count;
	}
}

static void show(const char *work, double figure)
{
	if (!rank)
		printf("%s.%s %.3f\n", name, work, figure);
	fflush(stdout);
}

static void pair(void)
{
	require(ranks == 2, "this needs two ranks");
	show("latency", time_each(1, 8, false) / 2 * 1e6);
	show("rate", WINDOW / time_each(WINDOW, 8, false));
	show("stream", WINDOW / time_each(WINDOW, 8, true));
	show("bandwidth", LARGE_WINDOW / time_each(LARGE_WINDOW, LARGE, false));
}

/* The one number that a shell command prints. */
static double ask(const char *command)
{
	FILE *output = popen(command, "r");	/* NOLINT(cert-env33-c): the commands are fixed */
	char text[32];

	require(output && fgets(text, sizeof(text), output) && !pclose(output), command);
	return strtod(text, NULL);
}

static void first(double start)
{
	double time = seconds(), mib, total = 0;
	struct timespec now;

	MPI_Alltoall(data, 8, MPI_BYTE, data + ranks, 8, MPI_BYTE, MPI_COMM_WORLD);
	MPI_Barrier(MPI_COMM_WORLD);
	time = seconds() - time;
	clock_gettime(CLOCK_REALTIME, &now);
	show("launch", (double)now.tv_sec + (double)now.tv_nsec / 1e9 - start);
	show("first", time);
	mib = ask(PINNED_MIB);
	MPI_Reduce(&mib, &total, 1, MPI_DOUBLE, MPI_SUM, 0, MPI_COMM_WORLD);
	show("pinned", total);
	show("kernel_qps", rank ? 0 : ask(QPS("!/ pid /")));
	show("user_qps", rank ? 0 : ask(QPS("/ pid /")));
	MPI_Barrier(MPI_COMM_WORLD);
}

int main(int argc, char **argv)
{
	require(argc == 3 || argc == 4, "usage: messages pair NAME | messages first NAME START");
	name = argv[2];
	MPI_Init(&argc, &argv);
	MPI_Comm_rank(MPI_COMM_WORLD, &rank);
	MPI_Comm_size(MPI_COMM_WORLD, &ranks);
	if (argc == 3)
		pair();
	else
		first(strtod(argv[3], NULL));
	return MPI_Finalize();
}
