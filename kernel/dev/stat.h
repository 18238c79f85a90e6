/* SPDX-License-Identifier: GPL-2.0 */
#ifndef AMRDMA_STAT_H
#define AMRDMA_STAT_H

#include <linux/amrdma.h>

int amrdma_stat_link(struct amrdma_cmd_stat_link *cmd);
int amrdma_stat_endpoint(struct amrdma_cmd_stat_endpoint *cmd);
int amrdma_stat_flow(struct amrdma_cmd_stat_flow *cmd);

#endif
