/* SPDX-License-Identifier: GPL-2.0 */
#ifndef AMRDMA_CONN_H
#define AMRDMA_CONN_H

#include "verbs.h"
#include "wire.h"

enum amrdma_conn_stage {
	AMRDMA_CONN_NEW,
	AMRDMA_CONN_ADDRESSED,
	AMRDMA_CONN_ROUTED,
	AMRDMA_CONN_ESTABLISHED,
};

/*
 * An rdma_cm connection. Its event handler takes no lock, so anyone may wait
 * for the handler: it records what happened and calls qp.notify.
 */
struct amrdma_conn {
	struct rdma_cm_id *id;
	void *owner;
	enum amrdma_conn_stage stage;
	int error;
	/* The peer's accept or reject; valid once stage or error says so. */
	struct amrdma_wire_hello answer;
	struct amrdma_qp qp;
};

struct amrdma_conn *amrdma_conn_alloc(struct rdma_cm_id *request,
				      void (*notify)(struct amrdma_qp *qp), void *owner);
void amrdma_conn_free(struct amrdma_conn *conn);
int amrdma_conn_connect(struct amrdma_conn *conn, const struct amrdma_wire_hello *hello);
int amrdma_conn_accept(struct amrdma_conn *conn, const struct amrdma_wire_hello *hello,
		       const struct rdma_conn_param *request);
int amrdma_conn_reached(struct amrdma_conn *conn, enum amrdma_conn_stage stage);
int amrdma_hello_read(struct amrdma_wire_hello *hello, const void *data, size_t size);

void amrdma_addr_to_socket(const struct amrdma_addr *addr, u16 port,
			   struct sockaddr_storage *socket);
void amrdma_addr_from_socket(struct amrdma_addr *addr, const struct sockaddr_storage *socket);

#endif
