// SPDX-License-Identifier: MIT
/* amrdma serve */
#include <errno.h>
#include <getopt.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/queue.h>

#include "cli.h"
#include "doctor.h"
#include "protocol.h"

static const char usage[] =
	"Usage: amrdma serve [--port PORT] [--key KEY]\n"
	"Answer 'amrdma ping', 'amrdma bench' and 'amrdma check' until stopped.\n"
	"\n"
	"  -p, --port PORT   the port (default 7000; 0 for any)\n"
	"  -k, --key KEY     accept only clients with this key (default $AMRDMA_KEY)\n"
	"\n"
	"Example: amrdma serve --port 7001\n";

/* Bounds the delay when a signal comes just before the wait begins. */
#define STOP_CHECK_MS	1000
#define REGION_MAX	(64 << 20)

struct tally {
	LIST_ENTRY(tally) node;
	struct amrdma_endpoint *ep;
	unsigned int sink;
	uint64_t size;
	uint64_t calls;
	uint64_t wrong;
	struct amrdma_region *region;
};

/* Closing the endpoint does not report the clients that are still connected. */
static LIST_HEAD(, tally) tallies;
static volatile sig_atomic_t stopping;

static void stop(int signal)
{
	stopping = 1;
}

static void tally_create(struct amrdma_peer *peer)
{
	struct tally *tally = must_alloc(sizeof(*tally));

	LIST_INSERT_HEAD(&tallies, tally, node);
	amrdma_peer_set_data(peer, tally);
}

static void tally_free(struct tally *tally)
{
	LIST_REMOVE(tally, node);
	amrdma_region_free(tally->region);
	free(tally);
}

static void forget(struct amrdma_peer *peer)
{
	struct tally *tally = amrdma_peer_data(peer);

	if (tally->sink)
		amrdma_register(tally->ep, tally->sink, NULL, NULL);
	tally_free(tally);
}

/* A client that does not read its answers is dropped, and so told. */
static void answer(struct amrdma_call *call, unsigned int id, const void *data, size_t size)
{
	const struct amrdma_call_options options = {
		.size = sizeof(options),
		.flags = AMRDMA_UNBATCHED,
	};
	struct amrdma_peer *peer = amrdma_caller(call);

	if (amrdma_call_with(peer, id, data, size, &options) == -ENOBUFS) {
		forget(peer);
		amrdma_disconnect(peer);
	}
}

static struct tally *tally_of(struct amrdma_call *call)
{
	return amrdma_peer_data(amrdma_caller(call));
}

static uint64_t number_in(const void *data, size_t size)
{
	return size == sizeof(uint64_t) ? le64toh(*(const uint64_t *)data) : 0;
}

static void echo(struct amrdma_call *call, const void *data, size_t size, void *arg)
{
	answer(call, ECHOED, data, size);
}

static void sink(struct amrdma_call *call, const void *data, size_t size, void *arg)
{
	struct tally *tally = arg;

	if (size != tally->size || !pattern_matches(data, size, tally->calls))
		tally->wrong++;
	tally->calls++;
}

static void sink_array(struct amrdma_call *call, const void *data, size_t size, size_t count,
		       void *arg)
{
	struct tally *tally = arg;

	if (size != tally->size || !patterns_match(data, size, count, tally->calls))
		tally->wrong++;
	tally->calls += count;
}

static void start_sink(struct amrdma_call *call, struct amrdma_endpoint *ep, uint64_t size,
		       bool array)
{
	struct tally *tally = tally_of(call);
	unsigned int id = FIRST_SINK - 1;
	uint64_t answer;
	int err;

	if (tally->sink)
		amrdma_register(ep, tally->sink, NULL, NULL);
	do {
		err = array ? amrdma_register_array(ep, ++id, sink_array, tally) :
			      amrdma_register(ep, ++id, sink, tally);
	} while (err == -EEXIST);
	tally->ep = ep;
	tally->sink = err ? 0 : id;
	tally->size = size;
	tally->calls = 0;
	tally->wrong = 0;
	answer = htole64(id);
	if (err)
		amrdma_reply_error(call, err);
	else
		amrdma_reply(call, &answer, sizeof(answer));
}

static void start(struct amrdma_call *call, const void *data, size_t size, void *ep)
{
	start_sink(call, ep, number_in(data, size), false);
}

static void start_array(struct amrdma_call *call, const void *data, size_t size, void *ep)
{
	start_sink(call, ep, number_in(data, size), true);
}

static void sink_bulk(struct amrdma_call *call, const void *data, size_t size, void *arg)
{
	size_t args_size;
	const void *args = amrdma_call_args(call, &args_size);

	if (!pattern_matches(data, size, number_in(args, args_size)))
		amrdma_reply_error(call, -EILSEQ);
}

static void report(struct amrdma_call *call, const void *data, size_t size, void *arg)
{
	const struct tally *tally = tally_of(call);
	const struct report totals = { htole64(tally->calls), htole64(tally->wrong) };

	answer(call, REPORTED, &totals, sizeof(totals));
}

static void mirror(struct amrdma_call *call, const void *data, size_t size, void *arg)
{
	amrdma_reply(call, data, size);
}

static void expose(struct amrdma_call *call, const void *data, size_t size, void *ep)
{
	struct amrdma_region **region = &tally_of(call)->region;
	uint64_t length = number_in(data, size);
	struct amrdma_locator locator;
	int err = -EMSGSIZE;

	amrdma_region_free(*region);
	*region = NULL;
	if (length <= REGION_MAX)
		err = amrdma_region_alloc(ep, length, AMRDMA_READ | AMRDMA_WRITE | AMRDMA_ATOMIC,
					  region);
	if (err) {
		amrdma_reply_error(call, err);
		return;
	}
	/* It may hold what another client sent. */
	memset(amrdma_region_data(*region), 0, length);
	locator = amrdma_region_locator(*region);
	amrdma_reply(call, &locator, sizeof(locator));
}

static void fill(struct amrdma_call *call, const void *data, size_t size, void *arg)
{
	struct amrdma_region *region = tally_of(call)->region;

	pattern_fill(amrdma_region_data(region), amrdma_region_size(region), number_in(data, size));
}

static void check(struct amrdma_call *call, const void *data, size_t size, void *arg)
{
	struct amrdma_region *region = tally_of(call)->region;

	if (!pattern_matches(amrdma_region_data(region), amrdma_region_size(region),
			     number_in(data, size)))
		amrdma_reply_error(call, -EILSEQ);
}

static void describe(struct amrdma_call *call, const void *data, size_t size, void *arg)
{
	char *text = describe_node();

	amrdma_reply(call, text, strlen(text));
	free(text);
}

static void peer_news(struct amrdma_peer *peer, enum amrdma_peer_event event, void *arg)
{
	char name[AMRDMA_NAME_SIZE];

	if (event == AMRDMA_PEER_ARRIVED) {
		tally_create(peer);
		return;
	}
	if (event == AMRDMA_PEER_CLOSED || event == AMRDMA_PEER_FAILED)
		forget(peer);
	if (event == AMRDMA_PEER_FAILED && !amrdma_peer_name(peer, name, sizeof(name)))
		fprintf(stderr, "amrdma: lost the client at %s\n", name);
}

static void parse(struct amrdma_options *options, int argc, char **argv)
{
	static const struct option long_options[] = {
		{ "port", required_argument, NULL, 'p' },
		{ "key", required_argument, NULL, 'k' },
		{ "help", no_argument, NULL, 'h' },
		{}
	};
	int option;

	while ((option = getopt_long(argc, argv, ":p:k:h", long_options, NULL)) != -1) {
		switch (option) {
		case 'p':
			options->port = parse_number("--port", optarg, 0, UINT16_MAX);
			break;
		case 'k':
			options->key = optarg;
			break;
		case 'h':
			fputs(usage, stdout);
			exit(EXIT_SUCCESS);
		default:
			die_of_option(option, argv);
		}
	}
	if (optind < argc)
		die(EXIT_USAGE, "unexpected argument '%s'; try --help", argv[optind]);
}

int serve_main(int argc, char **argv)
{
	const struct sigaction action = { .sa_handler = stop };
	struct amrdma_options options = {
		.size = sizeof(options),
		.port = DEFAULT_PORT,
		.key = default_key(),
		.on_peer = peer_news,
	};
	struct amrdma_endpoint *ep;
	int err;

	parse(&options, argc, argv);
	sigaction(SIGINT, &action, NULL);
	sigaction(SIGTERM, &action, NULL);
	err = amrdma_open(&options, &ep) ?:
	      amrdma_register(ep, ECHO, echo, NULL) ?:
	      amrdma_register(ep, START, start, ep) ?:
	      amrdma_register(ep, START_ARRAY, start_array, ep) ?:
	      amrdma_register(ep, REPORT, report, NULL) ?:
	      amrdma_register(ep, MIRROR, mirror, NULL) ?:
	      amrdma_register(ep, SINK_BULK, sink_bulk, NULL) ?:
	      amrdma_register(ep, EXPOSE, expose, ep) ?:
	      amrdma_register(ep, FILL, fill, NULL) ?:
	      amrdma_register(ep, CHECK, check, NULL) ?:
	      amrdma_register(ep, DESCRIBE, describe, NULL);
	if (err)
		die(EXIT_FAILURE, "cannot serve on port %u: %s", options.port,
		    amrdma_strerror(err));
	printf("serving on port %d\n", amrdma_port(ep));

	while (!stopping) {
		err = amrdma_wait(ep, STOP_CHECK_MS);
		if (err < 0 && err != -EINTR && err != -ETIMEDOUT)
			die(EXIT_FAILURE, "%s", amrdma_strerror(err));
	}
	/* Answers that clients did not stay for are no failure of the server. */
	amrdma_close(ep);
	for (struct tally *tally = LIST_FIRST(&tallies), *next; tally; tally = next) {
		next = LIST_NEXT(tally, node);
		tally_free(tally);
	}
	return EXIT_SUCCESS;
}
