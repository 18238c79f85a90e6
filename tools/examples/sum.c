// SPDX-License-Identifier: MIT
/* "sum" serves one client; "sum HOST:7000" has it add up a million numbers. */
#include <amrdma.h>
#include <stdio.h>
#include <stdlib.h>

enum { ADD, PRINT };
static unsigned long long sum, done;

static void add(struct amrdma_call *call, const void *data, size_t size, void *arg)
{
	if (size == sizeof(uint64_t))
		sum += *(const uint64_t *)data;
}

static void print(struct amrdma_call *call, const void *data, size_t size, void *arg)
{
	printf("sum = %llu\n", sum);
	done = 1;
}

static void check(int result)
{
	if (result < 0) {
		fprintf(stderr, "sum: %s\n", amrdma_strerror(result));
		exit(1);
	}
}

int main(int argc, char **argv)
{
	struct amrdma_options options = AMRDMA_OPTIONS(amrdma_options, .port = argc > 1 ? 0 : 7000);
	struct amrdma_connect_options retry =
		AMRDMA_OPTIONS(amrdma_connect_options, .flags = AMRDMA_RETRY);
	struct amrdma_endpoint *ep;
	struct amrdma_peer *peer;

	check(amrdma_open(&options, &ep));
	if (argc > 1) {
		check(amrdma_connect(ep, argv[1], &retry, &peer));
		for (uint64_t i = 1; i <= 1000000; i++)
			check(amrdma_call(peer, ADD, &i, sizeof(i)));
		check(amrdma_call(peer, PRINT, NULL, 0));
		check(amrdma_sync(peer, -1));	/* every handler above has run */
	} else {
		check(amrdma_register(ep, ADD, add, NULL));
		check(amrdma_register(ep, PRINT, print, NULL));
		while (!done)
			check(amrdma_wait(ep, -1));
	}
	check(amrdma_close(ep));
	return 0;
}
