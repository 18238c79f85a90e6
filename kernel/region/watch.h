/* SPDX-License-Identifier: GPL-2.0 */
#ifndef AMRDMA_WATCH_H
#define AMRDMA_WATCH_H

#include <linux/xarray.h>

#include "base/user.h"

/*
 * The array's own lock guards its lists. @offset is that of a word that has been checked.
 * @user must outlive the array.
 */
int amrdma_watches_add(struct xarray *watches, u64 offset, int fd, struct amrdma_user *user);
void amrdma_watches_remove(struct xarray *watches, u64 offset);
void amrdma_watches_signal(struct xarray *watches, u64 offset);
void amrdma_watches_destroy(struct xarray *watches);

#endif
