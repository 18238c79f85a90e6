/* SPDX-License-Identifier: GPL-2.0 */
#ifndef AMRDMA_SPIN_H
#define AMRDMA_SPIN_H

#include "flow/flow.h"

void amrdma_spin(struct amrdma_port *port, u32 spin_us);

#endif
