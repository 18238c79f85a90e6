/* SPDX-License-Identifier: GPL-2.0 */
#ifndef AMRDMA_DMA_H
#define AMRDMA_DMA_H

#include "region/access.h"

struct amrdma_adapter;
struct ib_device;

int amrdma_adapters_init(void);
void amrdma_adapters_exit(void);
struct amrdma_adapter *amrdma_adapter_get(const struct ib_device *device);
u32 amrdma_adapters_survey(bool *apart);
void amrdma_adapter_put(struct amrdma_adapter *adapter);

size_t amrdma_dma_segment_max(struct ib_device *device);
const u64 *amrdma_dma_find(struct amrdma_adapter *adapter, const struct amrdma_range *range);

#endif
