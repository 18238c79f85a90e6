/* SPDX-License-Identifier: GPL-2.0 */
#ifndef AMRDMA_HANDSHAKE_H
#define AMRDMA_HANDSHAKE_H

#include "rdma/conn.h"

struct amrdma_conn *amrdma_handshake_dial(const struct amrdma_addr *from,
					  const struct amrdma_addr *to, unsigned long deadline);
int amrdma_handshake_greet(struct amrdma_conn *conn, struct amrdma_wire_greeting *greeting);
int amrdma_handshake_hear(struct amrdma_conn *conn, struct amrdma_wire_greeting *greeting);
int amrdma_handshake_ask(struct amrdma_conn *conn, struct amrdma_wire_greeting *question,
			 struct amrdma_wire_greeting *answer);
void amrdma_handshake_last_word(struct amrdma_conn *conn, struct amrdma_wire_greeting *greeting);

#endif
