// SPDX-License-Identifier: MIT
/* What ping, bench and check share: options, connecting, and one checked round trip. */
#include <errno.h>
#include <getopt.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>

#include "cli.h"
#include "protocol.h"

static const char common_usage[] =
	"  -k, --key KEY        the server's key (default $AMRDMA_KEY)\n"
	"  -I, --source FROM    start from this address or interface\n"
	"  -t, --timeout SECS   give up on a silent server (default 30)\n"
	"  -w, --wait           keep trying until the server has started\n"
	"      --sqpoll         send through a polling thread of the kernel's, and never sleep\n"
	"      --json           print the result as one JSON object\n";

static struct {
	uint64_t number;
	size_t size;
	double time;
	bool arrived;
	bool right;
} echo;

void client_parse(struct client *client, int argc, char **argv, const char *usage,
		  const char *example)
{
	static const struct option long_options[] = {
		{ "size", required_argument, NULL, 's' },
		{ "count", required_argument, NULL, 'c' },
		{ "key", required_argument, NULL, 'k' },
		{ "source", required_argument, NULL, 'I' },
		{ "timeout", required_argument, NULL, 't' },
		{ "wait", no_argument, NULL, 'w' },
		{ "sqpoll", no_argument, NULL, 'q' },
		{ "json", no_argument, NULL, 'j' },
		{ "help", no_argument, NULL, 'h' },
		{}
	};
	int option;

	client->key = default_key();
	client->timeout_ms = 30000;
	while ((option = getopt_long(argc, argv, ":s:c:n:k:I:t:wh", long_options, NULL)) != -1) {
		switch (option) {
		case 's':
			client->size = parse_number("the payload size", optarg, 0,
						    AMRDMA_PAYLOAD_MAX);
			break;
		case 'c':
		case 'n':
			client->count = parse_number("the count", optarg, 1, UINT64_C(1) << 40);
			break;
		case 'k':
			client->key = optarg;
			break;
		case 'I':
			client->source = optarg;
			break;
		case 't':
			client->timeout_ms = 1000 * (int)parse_number("--timeout", optarg, 1,
								      INT_MAX / 1000);
			break;
		case 'w':
			client->wait = true;
			break;
		case 'q':
			client->sqpoll = true;
			break;
		case 'j':
			client->json = true;
			break;
		case 'h':
			printf("%s%s\nExample: %s\n", usage, common_usage, example);
			exit(EXIT_SUCCESS);
		default:
			die_of_option(option, argv);
		}
	}
}

static void echoed(struct amrdma_call *call, const void *data, size_t size, void *arg)
{
	echo.time = seconds();
	echo.right = !echo.arrived && size == echo.size && pattern_matches(data, size, echo.number);
	echo.arrived = true;
}

static void failed(const struct amrdma_error *error, void *arg)
{
	const struct client *client = arg;

	if (error->error == -ENOSYS)
		die(EXIT_FAILURE, "%s is not 'amrdma serve': it has no handler %u", client->address,
		    error->id);
	client_check(client, error->error);
}

void client_connect(struct client *client)
{
	const struct amrdma_options options = {
		.size = sizeof(options),
		.flags = client->sqpoll ? AMRDMA_SQPOLL : 0,
		.spin_us = client->sqpoll ? 1000000 : 0,
		.on_error = failed,
		.arg = client,
	};
	const struct amrdma_connect_options connect = {
		.size = sizeof(connect),
		.flags = client->wait ? AMRDMA_RETRY : 0,
		.timeout_ms = client->timeout_ms,
		.key = client->key,
		.source = client->source,
	};
	int err;

	err = amrdma_open(&options, &client->ep) ?:
	      amrdma_register(client->ep, ECHOED, echoed, NULL);
	if (err)
		die(EXIT_FAILURE, "%s", amrdma_strerror(err));
	client_check(client, amrdma_connect(client->ep, client->address, &connect, &client->peer));
}

void client_check(const struct client *client, int result)
{
	if (result < 0)
		die(EXIT_FAILURE, "%s: %s%s", client->address, client->doing ?: "",
		    amrdma_strerror(result));
}

int client_ask(const struct client *client, unsigned int id, uint64_t number, void *answer,
	       size_t size)
{
	number = htole64(number);
	return amrdma_invoke(client->peer, id, &number, sizeof(number), answer, size,
			     client->timeout_ms);
}

/* Takes the result of a call whose handler checks a pattern. */
bool client_matched(const struct client *client, int result)
{
	if (result != -EILSEQ)
		client_check(client, result);
	return result >= 0;
}

void client_await(const struct client *client, const bool *done)
{
	while (!*done)
		client_check(client, amrdma_peer_error(client->peer) ?:
				     amrdma_wait(client->ep, client->timeout_ms));
}

/* Returns whether the payload came back right. */
bool client_echo(const struct client *client, void *buffer, uint64_t number, double *round_trip)
{
	const struct amrdma_call_options options = {
		.size = sizeof(options),
		.flags = AMRDMA_UNBATCHED,
		.timeout_ms = client->timeout_ms,
	};
	double start;

	echo.number = number;
	echo.size = client->size;
	echo.arrived = false;
	pattern_fill(buffer, client->size, number);
	start = seconds();
	client_check(client, amrdma_call_with(client->peer, ECHO, buffer, client->size, &options));
	client_await(client, &echo.arrived);
	*round_trip = echo.time - start;
	return echo.right;
}
