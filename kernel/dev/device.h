/* SPDX-License-Identifier: GPL-2.0 */
#ifndef AMRDMA_DEVICE_H
#define AMRDMA_DEVICE_H

int amrdma_device_init(void);
void amrdma_device_exit(void);

#endif
