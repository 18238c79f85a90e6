// SPDX-License-Identifier: MIT
/* amrdma bench */
#include <getopt.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/param.h>

#include "bench.h"
#include "protocol.h"

static const char usage[] =
	"Usage: amrdma bench MODE HOST:PORT [-s BYTES] [-n COUNT] [--json]\n"
	"Measure against 'amrdma serve'. The clock stops when the last call has been checked.\n"
	"\n"
	"  rate, bw   one-way calls, in calls and payload bytes a second\n"
	"  array      the same, sent as arrays and handled in runs\n"
	"  lat        half a round trip\n"
	"  results    pipelined calls whose payloads come back as results\n"
	"  put, get   pipelined transfers to or from one region, which is checked at the end\n"
	"  bulk       pipelined unordered pulls\n"
	"\n"
	"  -s, --size BYTES     the payload, up to 16M (default 8; bw: 64K; put, get, bulk: 1M)\n"
	"  -n, --count COUNT    calls to make (default: up to 10 million or 256M; for lat, 1000)\n";

#define SIZE_UNSET	UINT64_MAX
#define DEFAULT_CALLS	10000000
#define DEFAULT_BYTES	(256 << 20)
#define ARRAY_BYTES	16384
#define LAT_CALLS	1000
#define LAT_WARM_UP	10
/* Together, the default max_results. */
#define WINDOWS		16
#define WINDOW_CALLS	4096
#define WINDOW_BYTES	(1 << 18)

struct answer {
	struct report report;
	bool arrived;
};

static void reported(struct amrdma_call *call, const void *data, size_t size, void *arg)
{
	struct answer *answer = arg;

	if (size == sizeof(answer->report))
		memcpy(&answer->report, data, size);
	answer->arrived = true;
}

static int send_singly(const struct client *client, unsigned int sink, void *buffer)
{
	const uint64_t size = client->size, count = client->count;
	struct amrdma_peer *peer = client->peer;
	int err = 0;

	/* Most programs know their size when they are compiled, which makes the call inline. */
	if (size == 8) {
		for (uint64_t i = 0; i < count && !err; i++) {
			pattern_fill(buffer, 8, i);
			err = amrdma_call(peer, sink, buffer, 8);
		}
		return err;
	}
	for (uint64_t i = 0; i < count && !err; i++) {
		pattern_fill(buffer, size, i);
		err = amrdma_call(peer, sink, buffer, size);
	}
	return err;
}

static int send_arrays(const struct client *client, unsigned int sink, void *buffer)
{
	const uint64_t size = client->size, most = ARRAY_BYTES / size + 1;
	int err = 0;

	for (uint64_t first = 0; first < client->count && !err; first += most) {
		uint64_t count = MIN(most, client->count - first);

		for (uint64_t i = 0; i < count; i++)
			pattern_fill((char *)buffer + i * size, size, first + i);
		err = amrdma_call_array(client->peer, sink, buffer, size, count, NULL);
	}
	return err;
}

/* Returns the seconds taken. */
static double stream(const struct client *client, bool array, bool *verified)
{
	void *buffer = must_alloc(client->size + ARRAY_BYTES);
	uint64_t wire_size = htole64(client->size), sink = 0;
	struct answer answer = {};
	double start, time;

	client_check(client, amrdma_register(client->ep, REPORTED, reported, &answer) ?:
			     amrdma_invoke(client->peer, array ? START_ARRAY : START, &wire_size,
					   sizeof(wire_size), &sink, sizeof(sink),
					   client->timeout_ms));
	start = seconds();
	client_check(client, (array ? send_arrays : send_singly)(client, le64toh(sink), buffer) ?:
			     amrdma_call(client->peer, REPORT, NULL, 0));
	client_await(client, &answer.arrived);
	time = seconds() - start;

	amrdma_register(client->ep, REPORTED, NULL, NULL);
	free(buffer);
	*verified = le64toh(answer.report.calls) == client->count && !answer.report.wrong;
	return time;
}

void set_rate(const struct client *client, struct result *result, double time)
{
	double rate = (double)client->count / time;

	result->figures[0] = (struct figure) { "calls_per_s", "calls/s", rate };
	result->figures[1] = (struct figure) {
		"mib_per_s", "MiB/s", rate * (double)client->size / (1 << 20)
	};
}

static void measure_rate(const struct client *client, struct result *result)
{
	set_rate(client, result, stream(client, false, &result->verified));
}

static void measure_array(const struct client *client, struct result *result)
{
	if (!client->size || client->size % 8)
		die(EXIT_USAGE, "--size must be a multiple of 8 for this mode");
	set_rate(client, result, stream(client, true, &result->verified));
}

/* Calls whose results share a completion, and are checked together. */
struct window {
	struct amrdma_completion *completion;
	char *results;
	uint64_t first;
	uint64_t count;
};

static bool check_window(const struct client *client, struct window *window, size_t stride)
{
	bool right = true;

	client_check(client,
		     amrdma_completion_wait(window->completion, client->ep, client->timeout_ms));
	for (uint64_t i = 0; i < window->count; i++)
		right &= pattern_matches(window->results + i * stride, client->size,
					 window->first + i);
	window->count = 0;
	return right;
}

static void measure_results(const struct client *client, struct result *result)
{
	const size_t size = client->size, stride = (size + 8) / 8 * 8;
	const uint64_t length = MIN(WINDOW_CALLS, WINDOW_BYTES / stride + 1);
	struct window windows[WINDOWS] = {};
	void *buffer = must_alloc(size);
	uint64_t sent = 0, turn = 0;
	double start;

	for (int i = 0; i < WINDOWS; i++) {
		client_check(client, amrdma_completion_create(&windows[i].completion));
		windows[i].results = must_alloc(length * stride);
		memset(windows[i].results, 0xff, length * stride);
	}
	result->verified = true;
	start = seconds();
	while (sent < client->count) {
		struct window *window = &windows[turn++ % WINDOWS];
		int err = 0;

		result->verified &= check_window(client, window, stride);
		window->first = sent;
		window->count = MIN(length, client->count - sent);
		for (uint64_t i = 0; i < window->count && !err; i++) {
			pattern_fill(buffer, size, sent++);
			err = amrdma_request(client->peer, MIRROR, buffer, size,
					     window->results + i * stride, size,
					     window->completion);
		}
		client_check(client, err);
	}
	for (int i = 0; i < WINDOWS; i++) {
		result->verified &= check_window(client, &windows[i], stride);
		amrdma_completion_destroy(windows[i].completion);
		free(windows[i].results);
	}
	set_rate(client, result, seconds() - start);
	free(buffer);
}

static int compare(const void *a, const void *b)
{
	double x = *(const double *)a, y = *(const double *)b;

	return (x > y) - (x < y);
}

static void measure_latency(const struct client *client, struct result *result)
{
	double *times = must_alloc(client->count * sizeof(*times));
	void *buffer = must_alloc(client->size);
	uint64_t p99 = (client->count * 99 + 99) / 100 - 1;
	double total = 0;

	result->verified = true;
	for (uint64_t i = 0; i < LAT_WARM_UP; i++)
		result->verified &= client_echo(client, buffer, ~i, &times[0]);
	for (uint64_t i = 0; i < client->count; i++) {
		result->verified &= client_echo(client, buffer, i, &times[i]);
		total += times[i];
	}

	qsort(times, client->count, sizeof(*times), compare);
	result->figures[0] = (struct figure){ "half_rtt_us_median", "us median half round trip",
					      times[client->count / 2] * 1e6 / 2 };
	result->figures[1] = (struct figure) {
		"half_rtt_us_p99", "us at the 99th percentile", times[p99] * 1e6 / 2
	};
	result->figures[2] = (struct figure) {
		"half_rtt_us_mean", "us on average", total / (double)client->count * 1e6 / 2
	};
	free(buffer);
	free(times);
}

static const struct mode {
	const char *name;
	void (*measure)(const struct client *client, struct result *result);
	uint64_t size;
	uint64_t count;
} modes[] = {
	{ "rate", measure_rate, 8, DEFAULT_CALLS },
	{ "array", measure_array, 8, DEFAULT_CALLS },
	{ "lat", measure_latency, 8, LAT_CALLS },
	{ "bw", measure_rate, 64 << 10, DEFAULT_CALLS },
	{ "results", measure_results, 8, DEFAULT_CALLS },
	{ "put", measure_put, 1 << 20, DEFAULT_CALLS },
	{ "get", measure_get, 1 << 20, DEFAULT_CALLS },
	{ "bulk", measure_bulk, 1 << 20, DEFAULT_CALLS },
};

static const struct mode *find_mode(const char *name)
{
	for (size_t i = 0; i < sizeof(modes) / sizeof(modes[0]); i++) {
		if (!strcmp(name, modes[i].name))
			return &modes[i];
	}
	die(EXIT_USAGE, "no benchmark named '%s'; try --help", name);
}

void measure(const char *mode, const struct client *client, struct result *result)
{
	find_mode(mode)->measure(client, result);
}

static void print(const struct client *client, const struct mode *mode, const struct result *result)
{
	const size_t room = sizeof(result->figures) / sizeof(result->figures[0]);

	if (client->json)
		printf("{\"bench\": \"%s\", \"size\": %" PRIu64 ", \"count\": %" PRIu64, mode->name,
		       client->size, client->count);
	else
		printf("%" PRIu64 " calls of %" PRIu64 " bytes:", client->count, client->size);
	for (size_t i = 0; i < room && result->figures[i].key; i++) {
		const struct figure *figure = &result->figures[i];

		if (client->json)
			printf(", \"%s\": %.2f", figure->key, figure->value);
		else
			printf("%s %.1f %s", i ? "," : "", figure->value, figure->unit);
	}
	if (client->json)
		printf(", \"verified\": %s}\n", result->verified ? "true" : "false");
	else
		printf("; %s\n",
		       result->verified ? "verified" : "WRONG: calls were lost or changed");
}

int bench_main(int argc, char **argv)
{
	struct client client = { .size = SIZE_UNSET };
	const struct mode *mode;
	struct result result = {};

	client_parse(&client, argc, argv, usage, "amrdma bench rate node2:7000 -s 8 --json");
	if (argc - optind != 2)
		die(EXIT_USAGE, "bench takes a mode, such as rate, and then HOST:PORT; try --help");
	mode = find_mode(argv[optind]);
	client.address = argv[optind + 1];
	if (client.size == SIZE_UNSET)
		client.size = mode->size;
	if (!client.count)
		client.count = client.size * mode->count > DEFAULT_BYTES ?
			       DEFAULT_BYTES / client.size : mode->count;

	client_connect(&client);
	progress_start(&client);
	mode->measure(&client, &result);
	progress_stop();
	client_check(&client, amrdma_close(client.ep));
	print(&client, mode, &result);
	return result.verified ? EXIT_SUCCESS : EXIT_FAILURE;
}
