/* SPDX-License-Identifier: GPL-2.0 */
#ifndef AMRDMA_BUSY_H
#define AMRDMA_BUSY_H

#include "lane/lane.h"

void amrdma_busy_init(struct amrdma_link *link);
bool amrdma_busy_defer(struct amrdma_link *link);

#endif
