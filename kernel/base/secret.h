/* SPDX-License-Identifier: GPL-2.0 */
#ifndef AMRDMA_SECRET_H
#define AMRDMA_SECRET_H

#include "base/wire.h"

int amrdma_secret_prove(const void *data, size_t size, u8 proof[AMRDMA_PROOF_SIZE]);

#endif
