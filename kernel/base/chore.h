/* SPDX-License-Identifier: GPL-2.0 */
#ifndef AMRDMA_CHORE_H
#define AMRDMA_CHORE_H

#include <linux/hrtimer.h>
#include <linux/workqueue.h>

#include "base/user.h"

/* Its owner keeps both it and its user alive from amrdma_chore_queue() until it has run. */
struct amrdma_chore {
	struct amrdma_user *user;
	void (*run)(struct amrdma_chore *chore);	/* may sleep, and may free the chore */
	struct hrtimer timer;
	struct work_struct work;

	/* Under the lock of the user's chores. */
	struct list_head node;
	bool pending;
};

void amrdma_chore_init(struct amrdma_chore *chore, struct amrdma_user *user,
		       void (*run)(struct amrdma_chore *chore));
bool amrdma_chore_queue(struct amrdma_chore *chore, unsigned int delay_ms);
bool amrdma_chore_cancel(struct amrdma_chore *chore);

#endif
