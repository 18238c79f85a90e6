/* SPDX-License-Identifier: MIT */
/* The amrdma command links remedy.c too, so that uses nothing else here. */
#ifndef AMR_REMEDY_H
#define AMR_REMEDY_H

#include <linux/amrdma.h>
#include <stdbool.h>

bool amr_cause_is_deafness(const struct amrdma_cause *cause);
const char *amr_link_remedy(const struct amrdma_cause *cause);

#endif
