/* SPDX-License-Identifier: GPL-2.0 */
#ifndef AMRDMA_HANDSHAKE_H
#define AMRDMA_HANDSHAKE_H

#include "rdma/conn.h"

struct amrdma_dial {
	struct amrdma_node *node;
	struct amrdma_path path;
	unsigned long deadline;
	void (*notify)(struct amrdma_qp *qp);
	/* What the last try found. */
	int ifindex;
	struct amrdma_failure failure;
};

struct amrdma_conn *amrdma_handshake_dial(struct amrdma_dial *dial);
void amrdma_handshake_note(struct amrdma_dial *dial, struct amrdma_conn *conn);
int amrdma_handshake_send(struct amrdma_conn *conn, const struct amrdma_wire_greeting *greeting);
int amrdma_handshake_receive(struct amrdma_conn *conn, struct amrdma_wire_greeting *greeting);
int amrdma_handshake_exchange(struct amrdma_conn *conn, struct amrdma_wire_greeting *request,
			      struct amrdma_wire_greeting *reply);
void amrdma_handshake_send_last(struct amrdma_conn *conn, struct amrdma_wire_greeting *greeting);

#endif
