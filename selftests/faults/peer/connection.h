/* SPDX-License-Identifier: GPL-2.0 */
/* One reliable connection to the module on THERE. Deadlines are times from now_ms(). */
#ifndef PEER_CONNECTION_H
#define PEER_CONNECTION_H

#include <rdma/rdma_cma.h>
#include <stdio.h>

#include "../../lib/util.h"
#include "format.h"

/* Less than the module's, so that an overrun still finds receives posted there. */
#define WINDOW		8
#define SEND_MAX	(FRAME_MAX + 8)

struct conn {
	struct rdma_event_channel *events;
	struct rdma_cm_id *id;
	struct ibv_pd *pd;
	struct ibv_comp_channel *completions;
	struct ibv_cq *send_cq;
	struct ibv_cq *recv_cq;
	struct ibv_mr *buffers;
	struct ibv_mr *shared;
	struct hello request;	/* may be changed until conn_dial() */
	struct hello reply;	/* or this, until conn_accept() */
	int64_t dialled_ms;
	int64_t accepted_ms;
	bool taken;		/* the module dialled */
	bool sent;		/* anything at all, so far */
	bool received;
	bool ended;
	FILE *log;		/* if set, gets every byte received */
};

void randomize(void *data, size_t size);

/* Opening comes in steps, so that many connections can be made at once. */
struct conn *conn_new(FILE *log);
/* To any node. @source may be NULL. */
struct conn *conn_new_between(struct sockaddr_in *source, struct sockaddr_in target);
void conn_dial(struct conn *conn);
/* Returns 0, or the answer in the reject. */
int conn_await_answer(struct conn *conn);
struct conn *conn_open(FILE *log);
void conn_close(struct conn *conn);

/* The other way round, on a node whose own module is not loaded. */
struct rdma_cm_id *conn_listen(void);
struct conn *conn_take(struct rdma_cm_id *listener);
void conn_accept(struct conn *conn);
void conn_reject(struct conn *conn, int answer);

/* Returns once the SEND has completed, or the connection has ended. */
void conn_send(struct conn *conn, const void *data, size_t size);
/* Returns the size, or -1 at the connection's end or the deadline. */
int conn_receive(struct conn *conn, void *data, size_t room, int64_t deadline);
/* Discards what arrives meanwhile. */
bool conn_await_end(struct conn *conn, int64_t deadline);
/* Lets the module read the memory, for as long as the connection lasts. */
const struct ibv_mr *conn_share(struct conn *conn, void *data, size_t size);

#endif
