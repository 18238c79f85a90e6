/* SPDX-License-Identifier: GPL-2.0 */
#ifndef AMRDMA_COPIED_SLOT_H
#define AMRDMA_COPIED_SLOT_H

#include <linux/amrdma.h>
#include <linux/list.h>

int amrdma_copies_make(struct list_head *copies, const struct amrdma_cmd_send *cmd);
int amrdma_copies_make_one(struct list_head *copies, const struct amrdma_span *span);
void amrdma_copies_free(struct list_head *copies);

#endif
