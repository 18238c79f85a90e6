// SPDX-License-Identifier: MIT
/*
 * patterns all-to-all|scatter HOST CALLS: prints 8-byte calls a second, in total, among
 * processes of this node. Each call carries its number in its flow, which is checked.
 */
#include <string.h>
#include <sys/epoll.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

#include "bench.h"

#define FIRST_PORT	22000
#define PROCESSES	8
#define ENDPOINTS	512

static const char *host;
static uint64_t calls, received, expected[ENDPOINTS];

/* For all the processes. */
static struct {
	int ready;
	int finished;
	double start;
	double end;
} *shared;

static void sink(struct amrdma_call *call, const void *data, size_t size, void *next)
{
	require(size == 8 && *(const uint64_t *)data == (*(uint64_t *)next)++, "a wrong call");
	received++;
}

static struct amrdma_endpoint *open_at(int port)
{
	struct amrdma_options options = { .size = sizeof(options), .port = port };
	struct amrdma_endpoint *ep;

	check(amrdma_open(&options, &ep));
	return ep;
}

static struct amrdma_peer *connect_to(struct amrdma_endpoint *ep, int port)
{
	struct amrdma_connect_options options = { .size = sizeof(options), .flags = AMRDMA_RETRY };
	struct amrdma_peer *peer;
	char address[300];

	snprintf(address, sizeof(address), "%s:%d", host, port);
	check(amrdma_connect(ep, address, &options, &peer));
	return peer;
}

/* The last of @parties to come notes the time. */
static void meet(struct amrdma_endpoint *ep, int *count, int parties, double *time)
{
	if (__atomic_add_fetch(count, 1, __ATOMIC_SEQ_CST) == parties)
		*time = seconds();
	while (__atomic_load_n(count, __ATOMIC_SEQ_CST) < parties)
		amrdma_wait(ep, 5);
}

static void all_to_all(int rank)
{
	const uint64_t each = calls / PROCESSES / (PROCESSES - 1);
	struct amrdma_endpoint *ep = open_at(FIRST_PORT + rank);
	struct amrdma_peer *peers[PROCESSES];

	for (int i = 0; i < PROCESSES; i++)
		check(amrdma_register(ep, i, sink, &expected[i]));
	for (int i = 1; i < PROCESSES; i++)
		peers[i] = connect_to(ep, FIRST_PORT + (rank + i) % PROCESSES);
	meet(ep, &shared->ready, PROCESSES, &shared->start);
	for (uint64_t number = 0; number < each; number++) {
		for (int i = 1; i < PROCESSES; i++)
			check(amrdma_call(peers[i], rank, &number, sizeof(number)));
	}
	check(amrdma_flush_all(ep));
	while (received < each * (PROCESSES - 1))
		check(amrdma_wait(ep, -1));
	meet(ep, &shared->finished, PROCESSES, &shared->end);
}

static void gather(void)
{
	struct epoll_event events[ENDPOINTS];
	int epoll = epoll_create1(0);

	for (int i = 0; i < ENDPOINTS; i++) {
		struct amrdma_endpoint *ep = open_at(FIRST_PORT + i);

		check(amrdma_register(ep, 0, sink, &expected[i]));
		events[0] = (struct epoll_event) { EPOLLIN, { ep } };
		require(!epoll_ctl(epoll, EPOLL_CTL_ADD, amrdma_fd(ep), events), "no epoll");
	}
	__atomic_store_n(&shared->ready, 1, __ATOMIC_SEQ_CST);
	while (received < calls) {
		for (int i = epoll_wait(epoll, events, ENDPOINTS, -1); i > 0; i--)
			check(amrdma_poll(events[i - 1].data.ptr, 0, 0));
	}
	shared->end = seconds();
}

static void scatter(int rank)
{
	static struct amrdma_peer *peers[ENDPOINTS];
	struct amrdma_endpoint *ep;
	uint64_t dice = 1;

	if (rank) {
		gather();
		return;
	}
	ep = open_at(0);
	while (!__atomic_load_n(&shared->ready, __ATOMIC_SEQ_CST))
		usleep(10000);
	for (int i = 0; i < ENDPOINTS; i++)
		peers[i] = connect_to(ep, FIRST_PORT + i);
	shared->start = seconds();
	for (uint64_t left = calls; left; left--) {
		unsigned int to;

		dice = dice * UINT64_C(6364136223846793005) + 1;
		to = (dice >> 40) % ENDPOINTS;
		check(amrdma_call(peers[to], 0, &expected[to], 8));
		expected[to]++;
	}
	amrdma_close(ep);
}

int main(int argc, char **argv)
{
	bool scatters = argc == 4 && !strcmp(argv[1], "scatter");
	int status;

	require(scatters || (argc == 4 && !strcmp(argv[1], "all-to-all")),
		"usage: patterns all-to-all|scatter HOST CALLS");
	host = argv[2];
	calls = strtoull(argv[3], NULL, 10);
	calls -= calls % (UINT64_C(1) * PROCESSES * (PROCESSES - 1));
	shared = mmap(NULL, sizeof(*shared), PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1,
		      0);
	require(shared != MAP_FAILED, "no memory");
	for (int rank = 0; rank < (scatters ? 2 : PROCESSES); rank++) {
		if (!fork()) {
			(scatters ? scatter : all_to_all)(rank);
			return 0;
		}
	}
	while (wait(&status) > 0)
		require(!status, "a process failed");
	printf("%.0f\n", (double)calls / (shared->end - shared->start));
	return 0;
}
