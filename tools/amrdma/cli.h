/* SPDX-License-Identifier: MIT */
/* What the subcommands share. */
#ifndef CLI_H
#define CLI_H

#include <amrdma.h>
#include <stdbool.h>

enum { EXIT_USAGE = 2 };

#define ADDRESS_SIZE	320

/* The options of ping, bench and check. */
struct client {
	const char *address;
	const char *key;
	const char *source;
	uint64_t size;
	uint64_t count;
	int timeout_ms;
	const char *doing;	/* for an error's message, or NULL */
	bool wait;
	bool sqpoll;
	bool json;
	struct amrdma_endpoint *ep;
	struct amrdma_peer *peer;
};

int serve_main(int argc, char **argv);
int ping_main(int argc, char **argv);
int bench_main(int argc, char **argv);
int check_main(int argc, char **argv);
int run_main(int argc, char **argv);
int stat_main(int argc, char **argv);
int doctor_main(int argc, char **argv);

void die(int status, const char *format, ...) __attribute__((noreturn, format(printf, 2, 3)));
void die_of_option(int option, char **argv) __attribute__((noreturn));
void *must_alloc(size_t size);
uint64_t parse_number(const char *option, const char *text, uint64_t min, uint64_t max);
bool split_target(const char *target, int port, char host[ADDRESS_SIZE],
		  char address[ADDRESS_SIZE]);
/* @word as a shell would need it, valid until the next call. */
const char *quoted(const char *word);
const char *default_key(void);
double seconds(void);

void client_parse(struct client *client, int argc, char **argv, const char *usage,
		  const char *example);
void client_connect(struct client *client);
void client_check(const struct client *client, int result);
int client_ask(const struct client *client, unsigned int id, uint64_t number, void *answer,
	       size_t size);
bool client_matched(const struct client *client, int result);
void client_await(const struct client *client, const bool *done);
bool client_echo(const struct client *client, void *buffer, uint64_t number, double *round_trip);

#endif
