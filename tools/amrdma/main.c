// SPDX-License-Identifier: MIT
/* The amrdma command. */
#include <ctype.h>
#include <errno.h>
#include <getopt.h>
#include <inttypes.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

#include "cli.h"

static const char usage[] =
	"Usage: amrdma COMMAND [OPTION...]\n"
	"\n"
	"  serve   answer ping, bench and check\n"
	"  ping    check that calls get to a server and back\n"
	"  bench   measure call rate, latency or bandwidth to a server\n"
	"  check   verify and measure everything against a server, and print a report\n"
	"  run     start a job of several processes, on this node or on several\n"
	"  stat    show this node's links, endpoints and flows\n"
	"  doctor  find out why it does not work, and how to mend it\n"
	"\n"
	"Each command has --help. Example: amrdma ping node2:7000\n";

static const struct {
	const char *name;
	int (*run)(int argc, char **argv);
} commands[] = {
	{ "serve", serve_main },
	{ "ping", ping_main },
	{ "bench", bench_main },
	{ "check", check_main },
	{ "run", run_main },
	{ "stat", stat_main },
	{ "doctor", doctor_main },
};

void die(int status, const char *format, ...)
{
	va_list args;

	fflush(stdout);
	fputs("amrdma: ", stderr);
	va_start(args, format);
	vfprintf(stderr, format, args);
	va_end(args);
	fputc('\n', stderr);
	exit(status);
}

/* For what getopt_long() returns when its option string starts with a colon. */
void die_of_option(int option, char **argv)
{
	die(EXIT_USAGE, option == ':' ? "%s needs a value" : "unknown option %s; try --help",
	    argv[optind - 1]);
}

void *must_alloc(size_t size)
{
	void *memory = calloc(1, size ?: 1);

	if (!memory)
		die(EXIT_FAILURE, "out of memory for %zu bytes", size);
	return memory;
}

/* Takes a whole number, perhaps followed by K, M or G for powers of 1024, and by B or iB. */
uint64_t parse_number(const char *option, const char *text, uint64_t min, uint64_t max)
{
	static const char units[] = "KMG", blank[] = " \t\n";
	const char *start = text + strspn(text, blank), *unit;
	unsigned int shift = 0;
	uint64_t value;
	char *end;

	errno = 0;
	value = strtoull(start, &end, 10);
	end += strspn(end, blank);
	unit = *end ? strchr(units, toupper((unsigned char)*end)) : NULL;
	if (unit) {
		shift = 10 * (unit - units + 1);
		end += strncasecmp(end + 1, "iB", 2) ? 1 : 2;
	}
	end += toupper((unsigned char)*end) == 'B';
	end += strspn(end, blank);
	if (!isdigit((unsigned char)*start) || errno || *end || value > max >> shift ||
	    value << shift < min)
		die(EXIT_USAGE, "%s takes a number from %" PRIu64 " to %" PRIu64 ", not '%s'",
		    option, min, max, text);
	return value << shift;
}

/* Returns whether @target had a port. If not, @address gets @port. */
bool split_target(const char *target, int port, char host[ADDRESS_SIZE], char address[ADDRESS_SIZE])
{
	const char *start = target + strspn(target, " \t"), *colon = strrchr(start, ':');
	bool bracketed = *start == '[';
	bool has_port = colon && (bracketed ? !strchr(colon, ']') : colon == strchr(start, ':'));

	start += bracketed;
	snprintf(host, ADDRESS_SIZE, "%.*s",
		 (int)strcspn(start, has_port && !bracketed ? ": \t" : "] \t"), start);
	if (has_port)
		snprintf(address, ADDRESS_SIZE, "%s", target);
	else
		snprintf(address, ADDRESS_SIZE, bracketed || colon ? "[%.300s]:%d" : "%.300s:%d",
			 host, port);
	return has_port;
}

const char *quoted(const char *word)
{
	static char *text;
	bool plain = *word;
	char *end;

	for (const char *at = word; *at; at++)
		plain &= isalnum((unsigned char)*at) || strchr("._-:/", *at);
	if (plain)
		return word;
	free(text);
	text = must_alloc(4 * strlen(word) + 3);
	end = stpcpy(text, "'");
	for (; *word; word++)
		end = *word == '\'' ? stpcpy(end, "'\\''") : mempcpy(end, word, 1);
	*end = '\'';
	return text;
}

/* A key on the command line shows in ps, so the environment can give it too. */
const char *default_key(void)
{
	return getenv("AMRDMA_KEY");
}

double seconds(void)
{
	struct timespec time;

	clock_gettime(CLOCK_MONOTONIC, &time);
	return (double)time.tv_sec + (double)time.tv_nsec / 1e9;
}

int main(int argc, char **argv)
{
	setlinebuf(stdout);
	if (argc < 2) {
		fputs(usage, stderr);
		return EXIT_USAGE;
	}
	if (!strcmp(argv[1], "--help") || !strcmp(argv[1], "-h")) {
		fputs(usage, stdout);
		return EXIT_SUCCESS;
	}
	if (!strcmp(argv[1], "--version")) {
		puts("amrdma " AMRDMA_VERSION);
		return EXIT_SUCCESS;
	}
	for (size_t i = 0; i < sizeof(commands) / sizeof(commands[0]); i++) {
		if (!strcmp(argv[1], commands[i].name))
			return commands[i].run(argc - 1, argv + 1);
	}
	die(EXIT_USAGE, "no command named '%s'; try --help", argv[1]);
}
