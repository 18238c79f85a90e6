/* SPDX-License-Identifier: GPL-2.0 */
#ifndef AMRDMA_ANSWER_H
#define AMRDMA_ANSWER_H

struct amrdma_conn;

void amrdma_answer(struct amrdma_conn *conn);

#endif
