/* SPDX-License-Identifier: GPL-2.0 */
#ifndef AMRDMA_NODE_H
#define AMRDMA_NODE_H

#include <linux/wait.h>

#include "lane/lane.h"

extern u64 amrdma_node_id;
/* Woken when a handshake advances, a link becomes usable or goes, or the node stops. */
extern struct wait_queue_head amrdma_node_wait;

void amrdma_node_init(void);
void amrdma_node_drain(void);
void amrdma_node_stop(void);
bool amrdma_node_stopping(void);
void amrdma_node_exit(void);

struct amrdma_pair amrdma_node_pair(const struct amrdma_conn *conn,
				    const struct amrdma_wire_greeting *greeting);
int amrdma_node_add(struct amrdma_link *link);
void amrdma_node_remove(struct amrdma_link *link);
void amrdma_node_list(struct amrdma_link *link);
struct amrdma_link *amrdma_node_find(const struct amrdma_pair *pair);
struct amrdma_link *amrdma_node_find_id(const u8 *id, bool dialled);
struct amrdma_link *amrdma_node_next(u64 number);
struct amrdma_link *amrdma_node_elect(struct amrdma_link *link);

#endif
