/* SPDX-License-Identifier: GPL-2.0 */
#ifndef AMRDMA_ANSWER_H
#define AMRDMA_ANSWER_H

#include "conn.h"

void amrdma_answer(struct amrdma_conn *conn, const struct amrdma_wire_greeting *question);

#endif
