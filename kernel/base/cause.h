/* SPDX-License-Identifier: GPL-2.0 */
#ifndef AMRDMA_CAUSE_H
#define AMRDMA_CAUSE_H

#include <linux/amrdma.h>

#define AMRDMA_CAUSE(name, ...)	((struct amrdma_cause) { .kind = AMRDMA_CAUSE_##name, __VA_ARGS__ })

bool amrdma_cause_is_weak(struct amrdma_cause cause);
void amrdma_cause_set(struct amrdma_cause *slot, struct amrdma_cause cause);
struct amrdma_cause amrdma_cause_get(const struct amrdma_cause *slot);
void amrdma_cause_describe(struct amrdma_cause cause, char text[AMRDMA_CAUSE_TEXT_SIZE]);

#endif
