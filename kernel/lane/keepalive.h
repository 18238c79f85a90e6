/* SPDX-License-Identifier: GPL-2.0 */
#ifndef AMRDMA_KEEPALIVE_H
#define AMRDMA_KEEPALIVE_H

#include "lane/lane.h"

void amrdma_keepalive_init(struct amrdma_link *link);
void amrdma_keepalive_start(struct amrdma_link *link);
void amrdma_keepalive_receive(struct amrdma_link *link, u32 flags);
unsigned long amrdma_keepalive_dial_time(void);
void amrdma_link_probe(struct amrdma_link *link);
bool amrdma_link_wind_down(struct amrdma_link *link);

#endif
