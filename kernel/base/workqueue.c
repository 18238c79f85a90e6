// SPDX-License-Identifier: GPL-2.0
/*
 * The workqueues that several layers use. Each kind of waiting has a queue of its own, so
 * that work which sleeps for long cannot use up the workers of work which must not wait.
 */
#include "base/workqueue.h"

/*
 * A dial to a node that has gone sleeps for seconds, and thousands of nodes can go at once. One
 * queue runs only so many items at a time, and these together have room for every lane.
 */
#define HEAL_QUEUES	16

struct workqueue_struct *amrdma_wq;
struct workqueue_struct *amrdma_teardown_wq;
struct workqueue_struct *amrdma_abandon_wq;
struct workqueue_struct *amrdma_user_wq;
static struct workqueue_struct *heal_wqs[HEAL_QUEUES];

/* Destroyed in this order, since the work of each may queue some on the later ones. */
static const struct {
	struct workqueue_struct **queue;
	const char *name;
	unsigned int flags;
} workqueues[] = {
	{ &amrdma_abandon_wq, "amrdma_abandon" },
	{ &amrdma_wq, "amrdma", WQ_HIGHPRI },
	{ &amrdma_teardown_wq, "amrdma_teardown" },
	{ &amrdma_user_wq, "amrdma_user" },
};

struct workqueue_struct *amrdma_heal_wq(unsigned long lane_number)
{
	return heal_wqs[lane_number % HEAL_QUEUES];
}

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
	for (i = 0; i < HEAL_QUEUES; i++) {
		heal_wqs[i] = alloc_workqueue("amrdma_heal%d", WQ_UNBOUND, WQ_MAX_ACTIVE, i);
		if (!heal_wqs[i])
			return -ENOMEM;
	}
	return 0;
}

void amrdma_workqueues_exit(void)
{
	int i;

	for (i = 0; i < HEAL_QUEUES && heal_wqs[i]; i++)
		destroy_workqueue(heal_wqs[i]);
	for (i = 0; i < ARRAY_SIZE(workqueues) && *workqueues[i].queue; i++)
		destroy_workqueue(*workqueues[i].queue);
}
