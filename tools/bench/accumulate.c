// SPDX-License-Identifier: MIT
/* The histogram example's work, done with MPI_Accumulate. It prints updates a second. */
#include <mpi.h>

#include "../examples/example.h"

#define BUCKETS	65536

int main(int argc, char **argv)
{
	uint64_t updates = number(argc > 1 ? argv[1] : "", UINT32_MAX, "Usage: accumulate N\n");
	uint64_t one = 1, stream, *table, *serial = zeroed(BUCKETS, sizeof(*serial));
	int rank, ranks, errors = 0;
	MPI_Win window;
	double time;

	MPI_Init(&argc, &argv);
	MPI_Comm_rank(MPI_COMM_WORLD, &rank);
	MPI_Comm_size(MPI_COMM_WORLD, &ranks);
	MPI_Win_allocate(BUCKETS * sizeof(*table), sizeof(*table), MPI_INFO_NULL, MPI_COMM_WORLD,
			 &table, &window);
	for (int i = 0; i < BUCKETS; i++)
		table[i] = 0;
	MPI_Win_fence(0, window);

	time = seconds();
	stream = rank * updates;
	for (uint64_t i = 0; i < updates; i++) {
		uint32_t bucket = below(&stream, BUCKETS);

		MPI_Accumulate(&one, 1, MPI_UINT64_T, (int)(bucket % ranks), bucket / ranks, 1,
			       MPI_UINT64_T, MPI_SUM, window);
	}
	MPI_Win_fence(0, window);
	time = seconds() - time;

	for (stream = 0; stream < ranks * updates;)
		serial[below(&stream, BUCKETS)]++;
	for (int bucket = rank; bucket < BUCKETS; bucket += ranks)
		errors += table[bucket / ranks] != serial[bucket];
	free(serial);
	if (rank == 0)
		printf("%.0f\n", (double)(ranks * updates) / time);
	MPI_Win_free(&window);
	MPI_Finalize();
	return errors != 0;
}
