/* SPDX-License-Identifier: GPL-2.0 */
#ifndef AMRDMA_SPIN_H
#define AMRDMA_SPIN_H

#include "lane/client.h"
#include "flow/rings.h"

void amrdma_spin(struct amrdma_rings *rings, struct amrdma_client *client, u32 spin_us);

#endif
