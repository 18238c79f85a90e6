// SPDX-License-Identifier: MIT
/* amrdma run */
#include <errno.h>
#include <fcntl.h>
#include <getopt.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/random.h>
#include <unistd.h>

#include "cli.h"
#include "run.h"

static const char usage[] =
	"Usage: amrdma run [-n N] [--hosts LIST] [--keep-going] PROGRAM [ARGUMENT...]\n"
	"Start a job of N processes. They share this command's output and get its signals.\n"
	"Without --hosts they run on this node, and the first gets its input. If one fails,\n"
	"the rest are stopped, and its status is this command's.\n"
	"\n"
	"  -n N               the number of processes (default: one for each slot)\n"
	"  -H, --hosts LIST   spread them over these, through $AMRDMA_RSH or ssh. A host has\n"
	"                     one slot, or as many as follow a colon: a,b or a:4,b:2 or n[1-8]\n"
	"  -k, --keep-going   leave the rest running. A process that is killed then fails the\n"
	"                     job only if none exits with 0\n"
	"\n"
	"Example: amrdma run -n 4 --hosts node1,node2 ./my-program\n";

/* Or the processes would find the files that they open in the place of a standard stream. */
static void standard_streams_fill(void)
{
	int fd;

	do {
		fd = open("/dev/null", O_RDWR);
	} while (fd >= 0 && fd <= STDERR_FILENO);
	close(fd);
}

static void key_make(char key[AMRDMA_KEY_MAX + 1])
{
	unsigned long long bits[2];

	if (getrandom(bits, sizeof(bits), 0) != sizeof(bits))
		die(EXIT_FAILURE, "cannot make a key: %s", strerror(errno));
	snprintf(key, AMRDMA_KEY_MAX + 1, "%016llx%016llx", bits[0], bits[1]);
}

static void parse(struct part *part, struct slots *slots, int argc, char **argv)
{
	static const struct option long_options[] = {
		{ "hosts", required_argument, NULL, 'H' },
		{ "keep-going", no_argument, NULL, 'k' },
		{ "part", required_argument, NULL, 'p' },
		{ "help", no_argument, NULL, 'h' },
		{}
	};
	int option;

	while ((option = getopt_long(argc, argv, "+:n:H:kh", long_options, NULL)) != -1) {
		switch (option) {
		case 'n':
			part->count = (int)parse_number("-n", optarg, 1, PROCESSES_MAX);
			break;
		case 'H':
			slots_add(slots, optarg);
			break;
		case 'k':
			part->keep_going = true;
			break;
		case 'p':
			part->first = (int)parse_number("--part", strsep(&optarg, "/"), 0,
							PROCESSES_MAX);
			part->size = (int)parse_number("--part", optarg ?: "", 1, PROCESSES_MAX);
			part->remote = true;
			break;
		case 'h':
			fputs(usage, stdout);
			exit(EXIT_SUCCESS);
		default:
			die_of_option(option, argv);
		}
	}
	part->count = part->count ?: slots->count;
	part->size = part->size ?: part->count;
	if (!part->count || optind == argc)
		die(EXIT_USAGE, "run takes -n N and a program; try --help");
}

int run_main(int argc, char **argv)
{
	char key[AMRDMA_KEY_MAX + 1];
	static struct slots slots;
	struct part part = {};

	parse(&part, &slots, argc, argv);
	standard_streams_fill();
	key_make(key);
	if (slots.count)
		return run_hosts(&slots, &part, key, argv + optind);
	return run_part(&part, key, argv + optind);
}
