/* SPDX-License-Identifier: GPL-2.0 */
#ifndef AMRDMA_FRAME_H
#define AMRDMA_FRAME_H

#include <linux/types.h>

/* Frames handled in one go, so that nobody holds link->lock for long. */
#define AMRDMA_BUDGET	16

struct amrdma_link;

/* All need link->lock. */
void amrdma_frames_receive(struct amrdma_link *link);
void amrdma_frames_send(struct amrdma_link *link, int budget);
int amrdma_frames_resume(struct amrdma_link *link, u32 received);
void amrdma_frames_hurry(struct amrdma_link *link);
void amrdma_frames_drop_refusals(struct amrdma_link *link);

#endif
