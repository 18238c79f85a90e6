/* SPDX-License-Identifier: GPL-2.0 */
#ifndef AMRDMA_ADDR_H
#define AMRDMA_ADDR_H

#include <linux/amrdma.h>
#include <linux/socket.h>

bool amrdma_addr_is_own(const struct amrdma_addr *addr);
void amrdma_addr_to_socket(const struct amrdma_addr *addr, u16 port,
			   struct sockaddr_storage *socket);

#endif
