/* SPDX-License-Identifier: GPL-2.0 */
#ifndef AMRDMA_HANDSHAKE_H
#define AMRDMA_HANDSHAKE_H

#include "rdma/conn.h"

struct amrdma_conn *amrdma_handshake_dial(const struct amrdma_addr *from,
					  const struct amrdma_addr *to, unsigned long deadline,
					  void (*notify)(struct amrdma_qp *qp));
int amrdma_handshake_send(struct amrdma_conn *conn, struct amrdma_wire_greeting *greeting);
int amrdma_handshake_receive(struct amrdma_conn *conn, struct amrdma_wire_greeting *greeting);
int amrdma_handshake_exchange(struct amrdma_conn *conn, struct amrdma_wire_greeting *request,
			      struct amrdma_wire_greeting *reply);
void amrdma_handshake_send_last(struct amrdma_conn *conn, struct amrdma_wire_greeting *greeting);

#endif
