/* SPDX-License-Identifier: GPL-2.0 */
#ifndef AMRDMA_SPIN_H
#define AMRDMA_SPIN_H

#include "flow/rings.h"
#include "lane/client.h"

void amrdma_spin(struct amrdma_rings *rings, struct amrdma_lane_client *client, u32 spin_us);

#endif
