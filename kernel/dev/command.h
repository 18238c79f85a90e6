/* SPDX-License-Identifier: GPL-2.0 */
#ifndef AMRDMA_COMMAND_H
#define AMRDMA_COMMAND_H

#include <linux/types.h>

struct amrdma_endpoint;

int amrdma_command(struct amrdma_endpoint *ep, u32 number, u64 arg);

#endif
