/* SPDX-License-Identifier: GPL-2.0 */
#ifndef AMRDMA_DIAL_H
#define AMRDMA_DIAL_H

struct amrdma_addr;

struct amrdma_link *amrdma_dial(const struct amrdma_addr *addr, unsigned long deadline);

#endif
