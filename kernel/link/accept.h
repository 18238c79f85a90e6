/* SPDX-License-Identifier: GPL-2.0 */
#ifndef AMRDMA_ACCEPT_H
#define AMRDMA_ACCEPT_H

#include "rdma/conn.h"

void amrdma_answer(struct amrdma_conn *conn, const struct amrdma_wire_greeting *question);

#endif
