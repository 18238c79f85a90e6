// SPDX-License-Identifier: MIT
/* amrdma ping */
#include <getopt.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>

#include "cli.h"

static const char usage[] =
	"Usage: amrdma ping HOST:PORT [-c COUNT] [-s BYTES]\n"
	"Have 'amrdma serve' echo calls, and check each payload.\n"
	"\n"
	"  -c, --count COUNT    calls to make (default 5)\n"
	"  -s, --size BYTES     their payload, up to 16M (default 64)\n";

int ping_main(int argc, char **argv)
{
	struct client client = { .size = 64, .count = 5 };
	uint64_t right = 0;
	void *buffer;

	client_parse(&client, argc, argv, usage, "amrdma ping node2:7000 -c 3 -s 1M");
	if (argc - optind != 1)
		die(EXIT_USAGE, "ping takes one address, as HOST:PORT; try --help");
	client.address = argv[optind];
	client_connect(&client);

	buffer = must_alloc(client.size);
	for (uint64_t i = 1; i <= client.count; i++) {
		double round_trip;
		bool same = client_echo(&client, buffer, i, &round_trip);

		right += same;
		if (!client.json)
			printf("%" PRIu64 " bytes from %s: call %" PRIu64 ", %.0f us%s\n",
			       client.size, client.address, i, round_trip * 1e6,
			       same ? "" : ", WRONG PAYLOAD");
	}
	free(buffer);
	client_check(&client, amrdma_close(client.ep));

	if (client.json)
		printf("{\"count\": %" PRIu64 ", \"right\": %" PRIu64 ", \"verified\": %s}\n",
		       client.count, right, right == client.count ? "true" : "false");
	else
		printf("%" PRIu64 " of %" PRIu64 " came back right\n", right, client.count);
	return right == client.count ? EXIT_SUCCESS : EXIT_FAILURE;
}
