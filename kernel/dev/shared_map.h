/* SPDX-License-Identifier: GPL-2.0 */
#ifndef AMRDMA_SHARED_MAP_H
#define AMRDMA_SHARED_MAP_H

struct amrdma_port;
struct vm_area_struct;

int amrdma_shared_mmap(struct amrdma_port *port, struct vm_area_struct *vma);

#endif
