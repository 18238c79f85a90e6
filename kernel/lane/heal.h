/* SPDX-License-Identifier: GPL-2.0 */
#ifndef AMRDMA_HEAL_H
#define AMRDMA_HEAL_H

#include "lane/lane.h"

void amrdma_heal_init(struct amrdma_link *link);
void amrdma_heal_stop(struct amrdma_link *link);

/* Needs link->lock. */
void amrdma_link_break(struct amrdma_link *link);

/* These need link->conn_lock. */
void amrdma_link_describe(struct amrdma_link *link, struct amrdma_wire_greeting *greeting);
bool amrdma_link_supersede(struct amrdma_link *link, u32 connection);
int amrdma_link_connect(struct amrdma_link *link, struct amrdma_conn *conn,
			const struct amrdma_wire_greeting *greeting);

#endif
