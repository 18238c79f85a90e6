// SPDX-License-Identifier: GPL-2.0
/*
 * The workqueues that several layers use. Each kind of waiting has a queue of its own, so
 * that work which sleeps for long cannot use up the workers of work which must not wait.
 */
#include "base/workqueue.h"

struct workqueue_struct *amrdma_wq;
struct workqueue_struct *amrdma_teardown_wq;
struct workqueue_struct *amrdma_heal_wq;
struct workqueue_struct *amrdma_abandon_wq;
struct workqueue_struct *amrdma_unpin_wq;

/* Destroyed in this order, since the work of each may queue some on the later ones. */
static const struct {
	struct workqueue_struct **queue;
	const char *name;
	unsigned int flags;
} workqueues[] = {
	{ &amrdma_heal_wq, "amrdma_heal" },
	{ &amrdma_abandon_wq, "amrdma_abandon" },
	{ &amrdma_wq, "amrdma", WQ_HIGHPRI },
	{ &amrdma_teardown_wq, "amrdma_teardown" },
	{ &amrdma_unpin_wq, "amrdma_unpin" },
};

/* On failure too, call amrdma_workqueues_exit(). */
int amrdma_workqueues_init(void)
{
	int i;

	for (i = 0; i < ARRAY_SIZE(workqueues); i++) {
		*workqueues[i].queue = alloc_workqueue("%s", WQ_UNBOUND | workqueues[i].flags, 0,
						       workqueues[i].name);
		if (!*workqueues[i].queue)
			return -ENOMEM;
	}
	return 0;
}

void amrdma_workqueues_exit(void)
{
	int i;

	for (i = 0; i < ARRAY_SIZE(workqueues) && *workqueues[i].queue; i++)
		destroy_workqueue(*workqueues[i].queue);
}
