/* SPDX-License-Identifier: GPL-2.0 */
#ifndef AMRDMA_ROUTE_H
#define AMRDMA_ROUTE_H

#include "lane/client.h"

struct amrdma_user;

int amrdma_route_init(void);
void amrdma_route_exit(void);
int amrdma_route_attach(struct amrdma_client *client, const struct amrdma_addr *addr, u32 own_port,
			struct amrdma_user *user);

#endif
