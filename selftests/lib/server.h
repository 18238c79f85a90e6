/* SPDX-License-Identifier: GPL-2.0 */
/* A party in a process of its own, which sleeps in epoll and answers the test's questions. */
#ifndef SERVER_H
#define SERVER_H

#include "node.h"
#include "party.h"

struct server {
	struct process process;
	int node;
	int port;
	struct tally tally;	/* as last asked for */
};

/* A test program may define this, to give its servers more handlers. */
void server_prepare(struct party *party);

void server_start(struct server *server, int node, const struct amrdma_options *options);
const struct tally *server_tally(struct server *server);
/* Returns once @count, in server->tally, reaches @value. Makes no library call. */
void server_await(struct server *server, const int64_t *count, int64_t value);
/* While held, it makes no library call. */
void server_hold(struct server *server, bool held);
/* Returns what its amrdma_close() did. */
int server_close(struct server *server);
struct amrdma_peer *server_connect(struct server *server, struct party *party);

#endif
