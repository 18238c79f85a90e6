/* SPDX-License-Identifier: GPL-2.0 */
/* Things that a neighbour asks of the module, in more than one scene. */
#ifndef NUISANCE_H
#define NUISANCE_H

#include "../../lib/raw.h"

/* Opens an endpoint whose timer runs, and whose send ring holds only bad descriptors. */
void nonsense_open(struct raw *raw, uint32_t pool_size);
/* Submits a whole ring of them. Returns how many the module has skipped so far. */
uint32_t nonsense_submit(struct raw *raw);
/* Starts to connect to an address that nobody has. Each @number gives another. */
void dead_address_dial(struct amrdma_endpoint *ep, int number);

#endif
