/* SPDX-License-Identifier: GPL-2.0 */
#ifndef AMRDMA_LISTEN_H
#define AMRDMA_LISTEN_H

int amrdma_listen_init(void);
void amrdma_listen_exit(void);

#endif
