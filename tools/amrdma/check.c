// SPDX-License-Identifier: MIT
/* amrdma check */
#include <errno.h>
#include <fcntl.h>
#include <getopt.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/param.h>
#include <unistd.h>

#include "bench.h"
#include "doctor.h"
#include "protocol.h"
#include "snapshot.h"
#include "verify.h"

static const char usage[] =
	"Usage: amrdma check HOST[:PORT] [-s BYTES]\n"
	"Verify every kind of operation against 'amrdma serve', measure the path, and print a\n"
	"report for a bug. The report has no key, host name or address in it.\n"
	"\n"
	"  -s, --size BYTES     verify sizes up to about this (default 2M)\n";

/* Four pieces, which fit the usual memlock limit of 8 MiB. */
#define DEFAULT_SIZE	(2 << 20)
#define SIZES_MAX	256
/* Batches and frames end a few headers below a power of two. */
#define HEADERS_SIZE	128
#define FRAME_MIN	2048
#define FRAME_MAX	65536
#define MEASURE_S	0.5

static const struct trial {
	const char *name;
	bool (*verify)(const struct client *client, char *buffer);
	uint64_t least;
} trials[] = {
	{ "calls", verify_call, 0 },
	{ "results", verify_result, 0 },
	{ "puts", verify_put, 1 },
	{ "gets", verify_get, 1 },
	{ "signals", verify_signal, 1 },
	{ "atomics", verify_atomics, 1 },
};

static const struct measurement {
	const char *name;
	const char *mode;
	uint64_t size;
	int figure;
} measurements[] = {
	{ "calls", "rate", 8, 0 },
	{ "results", "results", 8, 0 },
	{ "calls", "lat", 8, 0 },
	{ "calls", "bw", 64 << 10, 1 },
	{ "puts", "put", 512 << 10, 1 },
	{ "gets", "get", 512 << 10, 1 },
};

struct sizes {
	uint64_t list[SIZES_MAX];
	int count;
};

static void sizes_add_around(struct sizes *sizes, uint64_t boundary)
{
	for (uint64_t size = boundary - 1; size <= MIN(boundary + 1, AMRDMA_PAYLOAD_MAX); size++)
		sizes->list[sizes->count++] = size;
}

static void sizes_make(struct sizes *sizes, uint64_t most)
{
	sizes_add_around(sizes, 1);
	for (uint64_t power = 4; power <= most; power *= 2) {
		if (power == FRAME_MIN)
			sizes_add_around(sizes, AMRDMA_SMALL_MAX);
		for (int below = HEADERS_SIZE; power >= FRAME_MIN && power <= FRAME_MAX && below;
		     below -= 8)
			sizes->list[sizes->count++] = power - below;
		sizes_add_around(sizes, power);
	}
}

static void begin(struct client *client, const char *name, uint64_t size)
{
	static char doing[64];

	snprintf(doing, sizeof(doing), "%s of %" PRIu64 " bytes: ", name, size);
	client->doing = doing;
	client->size = size;
}

static void run_trial(struct client *client, const struct trial *trial, const struct sizes *sizes)
{
	const uint64_t most = sizes->list[sizes->count - 1];
	char *buffer = must_alloc(most + VERIFY_SLACK);
	int tried = 0, wrong = 0;
	uint64_t first = 0;

	for (int i = 0; i < sizes->count; i++) {
		if (sizes->list[i] < trial->least)
			continue;
		begin(client, trial->name, sizes->list[i]);
		tried++;
		if (!trial->verify(client, buffer) && !wrong++)
			first = client->size;
	}
	free(buffer);
	if (wrong)
		finding(FAULT, "%s are wrong at %d of %d sizes, first at %" PRIu64 " bytes",
			trial->name, wrong, tried, first);
	else
		finding(FINE, "%s are right at %d sizes, up to %" PRIu64 " bytes", trial->name,
			tried, most);
}

/* Paths differ in speed by a factor of a thousand, so the count grows until a run is long. */
static void run_measurement(struct client *client, const struct measurement *what)
{
	struct result result = { .verified = true };
	const struct figure *figure = &result.figures[what->figure];
	double time = 0;

	begin(client, what->name, what->size);
	for (client->count = 4; result.verified && time < MEASURE_S; client->count *= 4) {
		time = seconds();
		measure(what->mode, client, &result);
		time = seconds() - time;
	}
	if (result.verified)
		finding(FINE, "%s%.1f %s", client->doing, figure->value, figure->unit);
	else
		finding(FAULT, "%ssome were lost or changed in a stream", client->doing);
}

static void print_lines(const char *label, char *text)
{
	for (char *line; (line = strsep(&text, "\n"));) {
		if (*line)
			labelled(label, "%s", line);
	}
}

static void print_server(const struct client *client)
{
	static char text[1 << 16];
	int length = client_ask(client, DESCRIBE, 0, text, sizeof(text) - 1);

	if (length == -ENOSYS)
		die(EXIT_FAILURE, "%s is not 'amrdma serve', or is too old to be checked",
		    client->address);
	client_check(client, length);
	print_lines("server", text);
}

/* A link that heals loses nothing, but a fault of the path lies behind each break. */
static void print_path(const struct client *client)
{
	struct amrdma_cmd_stat_link link = {};
	int device = open("/dev/amrdma", O_RDWR | O_CLOEXEC);
	struct snapshot now;

	snapshot_take(&now, device);
	close(device);
	for (size_t i = 0; i < now.flow_count; i++) {
		if ((int)now.flows[i].port == amrdma_port(client->ep))
			link.link = now.flows[i].out_link;
	}
	link = snapshot_link(&now, &link);
	snapshot_free(&now);
	if (!link.link)
		finding(WARNING, "the server is on this node, so no RDMA device was used");
	else
		finding(link.out_reconnects ? WARNING : FINE,
			"the link is on %s, and has broken %" PRIu64 " times", link.out_device,
			(uint64_t)link.out_reconnects);
}

int check_main(int argc, char **argv)
{
	struct client client = { .size = DEFAULT_SIZE };
	char host[ADDRESS_SIZE], address[ADDRESS_SIZE], *node;
	struct sizes sizes = {};

	client_parse(&client, argc, argv, usage, "amrdma check node2");
	if (argc - optind != 1)
		die(EXIT_USAGE, "check takes one host, on which 'amrdma serve' runs; try --help");
	if (client.json || client.count)
		die(EXIT_USAGE, "check takes neither --json nor --count");
	split_target(argv[optind], DEFAULT_PORT, host, address);
	client.address = address;
	sizes_make(&sizes, client.size);

	node = describe_node();
	print_lines("client", node);
	free(node);
	client_connect(&client);
	client.address = "the server";
	print_server(&client);
	for (size_t i = 0; i < sizeof(trials) / sizeof(trials[0]); i++)
		run_trial(&client, &trials[i], &sizes);
	for (size_t i = 0; i < sizeof(measurements) / sizeof(measurements[0]); i++)
		run_measurement(&client, &measurements[i]);
	client.doing = NULL;
	print_path(&client);
	client_check(&client, amrdma_close(client.ep));
	puts(faults ? "Something was WRONG." : "All was right.");
	return faults ? EXIT_FAILURE : EXIT_SUCCESS;
}
