/* SPDX-License-Identifier: GPL-2.0 */
#ifndef AMRDMA_CONN_H
#define AMRDMA_CONN_H

#include "rdma/verbs.h"
#include "base/wire.h"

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
	void *owner;		/* NULL until the handshake is over */
	bool dialled;
	bool evicted;		/* by a newer one, before it had proved itself */
	struct work_struct free_work;
	enum amrdma_conn_stage stage;
	int error;
	struct amrdma_wire_hello request;
	/* The accept or reject. The dialler's is valid once stage or error says so. */
	struct amrdma_wire_hello reply;
	struct amrdma_qp qp;
};

struct amrdma_conn *amrdma_conn_alloc(struct rdma_cm_id *request,
				      void (*notify)(struct amrdma_qp *qp));
void amrdma_conn_free(struct amrdma_conn *conn);
void amrdma_conn_abandon(struct amrdma_conn *conn);
int amrdma_conn_connect(struct amrdma_conn *conn, u32 mtu);
int amrdma_conn_accept(struct amrdma_conn *conn, const struct rdma_conn_param *request);
void amrdma_conn_reject(struct rdma_cm_id *id, enum amrdma_handshake_status answer);
int amrdma_conn_reached(struct amrdma_conn *conn, enum amrdma_conn_stage stage);
bool amrdma_conn_mtu_fits(struct rdma_cm_id *request);
void amrdma_conn_addr(const struct rdma_cm_id *id, bool own, struct amrdma_addr *addr);
bool amrdma_conn_addrs_true(struct rdma_cm_id *request);
int amrdma_handshake_error(u32 answer);

bool amrdma_addr_is_own(const struct amrdma_addr *addr);
void amrdma_addr_to_socket(const struct amrdma_addr *addr, u16 port,
			   struct sockaddr_storage *socket);

#endif
