// SPDX-License-Identifier: MIT
/*
 * collectives amrdma|mpi NAME: times the same collectives by either library, under mpirun.
 * It prints "NAME.COLLECTIVE.BYTES MICROSECONDS". The bytes are those of each rank's whole array,
 * except that the smallest all-to-all has 8 for each pair.
 */
#include <mpi.h>
#include <string.h>

#include "bench.h"

#define LARGEST		(8 << 20)
#define SECONDS		0.5

enum collective { BARRIER, ALLREDUCE, BROADCAST, ALLTOALL };

static const char *const names[] = { "barrier", "allreduce", "broadcast", "alltoall" };
static struct amrdma_team *team;	/* NULL for MPI */
static double out[LARGEST / 8], in[LARGEST / 8];
static int rank, ranks;

/* The root goes round, so that a broadcast cannot run ahead of its receivers. */
static void run(enum collective collective, int bytes, int turn)
{
	int part = bytes > 8 ? bytes / ranks : bytes, root = turn % ranks;

	if (team && collective == BARRIER)
		check(amrdma_team_barrier(team, NULL));
	else if (team && collective == ALLREDUCE)
		check(amrdma_team_reduce(team, out, in, bytes / 8, AMRDMA_DOUBLE, AMRDMA_SUM,
					 AMRDMA_TO_ALL, NULL));
	else if (team && collective == BROADCAST)
		check(amrdma_team_broadcast(team, in, bytes, root, NULL));
	else if (team)
		check(amrdma_team_exchange(team, out, in, part, NULL));
	else if (collective == BARRIER)
		MPI_Barrier(MPI_COMM_WORLD);
	else if (collective == ALLREDUCE)
		MPI_Allreduce(out, in, bytes / 8, MPI_DOUBLE, MPI_SUM, MPI_COMM_WORLD);
	else if (collective == BROADCAST)
		MPI_Bcast(in, bytes, MPI_BYTE, root, MPI_COMM_WORLD);
	else
		MPI_Alltoall(out, part, MPI_BYTE, in, part, MPI_BYTE, MPI_COMM_WORLD);
}

/* Returns rank 0's seconds for each, on every rank. */
static double time_each(enum collective collective, int bytes, int count)
{
	double start;

	run(BARRIER, 0, 0);
	start = seconds();
	for (int turn = 0; turn < count; turn++)
		run(collective, bytes, turn);
	run(BARRIER, 0, 0);
	in[0] = (seconds() - start) / count;
	run(BROADCAST, 8, 0);
	return in[0];
}

/* The first few open the connections, and the next few choose the count. */
static void measure(const char *name, enum collective collective, int bytes)
{
	int few = bytes < LARGEST ? 2 * ranks : 1;
	double each;

	time_each(collective, bytes, few);
	each = bytes < LARGEST ? time_each(collective, bytes, few) : SECONDS;
	each = time_each(collective, bytes, (int)(SECONDS / each) + 1);
	if (!rank)
		printf("%s.%s.%d %.1f\n", name, names[collective], bytes, each * 1e6);
}

int main(int argc, char **argv)
{
	static const int sizes[] = { 8, 64 << 10, LARGEST };
	struct amrdma_job *job = NULL;

	require(argc == 3, "usage: collectives amrdma|mpi NAME");
	if (strcmp(argv[1], "mpi") != 0) {
		check(amrdma_job_join(NULL, &job));
		check(amrdma_job_team(amrdma_job_endpoint(job, 0), &team));
		rank = amrdma_team_rank(team);
		ranks = amrdma_team_size(team);
	} else {
		MPI_Init(&argc, &argv);
		MPI_Comm_rank(MPI_COMM_WORLD, &rank);
		MPI_Comm_size(MPI_COMM_WORLD, &ranks);
	}
	measure(argv[2], BARRIER, 0);
	for (enum collective collective = ALLREDUCE; collective <= ALLTOALL; collective++) {
		for (size_t i = 0; i < sizeof(sizes) / sizeof(*sizes); i++)
			measure(argv[2], collective, sizes[i]);
	}
	return job ? check(amrdma_job_leave(job, -1)) : MPI_Finalize();
}
