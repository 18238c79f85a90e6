// SPDX-License-Identifier: GPL-2.0
/* Which wake-ups run at the end of a step, and which on their user's worker. */
#include "base/step.h"
#include "fixture.h"

#define CROWD	100

struct crowd {
	struct amrdma_waker *waker;
	struct task_struct *stepper;
	atomic_t woken;
	atomic_t woken_in_step;
	struct wait_queue_entry entries[CROWD];
};

static int entry_wake(struct wait_queue_entry *entry, unsigned int mode, int flags, void *key)
{
	struct crowd *crowd = entry->private;

	atomic_add(current == crowd->stepper, &crowd->woken_in_step);
	/* Fully ordered, so that whoever sees this count also sees the other. */
	atomic_inc_return(&crowd->woken);
	return 0;
}

/* Returns how many of them were woken in the step itself. */
static int crowd_wake(struct kunit *test, int count)
{
	struct crowd *crowd = test->priv;
	int i;

	for (i = 0; i < count; i++) {
		init_waitqueue_func_entry(&crowd->entries[i], entry_wake);
		crowd->entries[i].private = crowd;
		add_wait_queue(&crowd->waker->wait, &crowd->entries[i]);
	}
	crowd->stepper = current;
	amrdma_wake(crowd->waker);
	KUNIT_EXPECT_TRUE(test, EVENTUALLY(atomic_read_acquire(&crowd->woken) == count));
	for (i = 0; i < count; i++)
		remove_wait_queue(&crowd->waker->wait, &crowd->entries[i]);
	return atomic_read(&crowd->woken_in_step);
}

static void a_few_waiters_are_woken_in_the_step(struct kunit *test)
{
	KUNIT_EXPECT_EQ(test, crowd_wake(test, 4), 4);
}

static void a_crowd_is_never_woken_in_the_step(struct kunit *test)
{
	KUNIT_EXPECT_EQ(test, crowd_wake(test, CROWD), 0);
}

static void queue_nothing(struct file *file, struct wait_queue_head *queue, poll_table *table)
{
}

/* An epoll set is one waiter, however many are behind it. */
static void a_waiter_that_is_no_task_is_never_woken_in_the_step(struct kunit *test)
{
	struct crowd *crowd = test->priv;
	poll_table table;

	init_poll_funcptr(&table, queue_nothing);
	amrdma_waker_poll_wait(crowd->waker, NULL, &table);
	KUNIT_EXPECT_EQ(test, crowd_wake(test, 1), 0);
}

static void a_look_that_does_not_wait_changes_nothing(struct kunit *test)
{
	struct crowd *crowd = test->priv;
	poll_table table;

	init_poll_funcptr(&table, NULL);
	amrdma_waker_poll_wait(crowd->waker, NULL, &table);
	KUNIT_EXPECT_EQ(test, crowd_wake(test, 1), 1);
}

static void waker_release(void *waker)
{
	amrdma_waker_put(waker);
}

static int wakes_init(struct kunit *test)
{
	struct crowd *crowd = test_alloc(test, sizeof(*crowd));

	test->priv = crowd;
	crowd->waker = amrdma_waker_create(test_user(test), NULL);
	KUNIT_ASSERT_NOT_NULL(test, crowd->waker);
	test_defer(test, waker_release, crowd->waker);
	return 0;
}

static struct kunit_case wakes_cases[] = {
	KUNIT_CASE(a_few_waiters_are_woken_in_the_step),
	KUNIT_CASE(a_crowd_is_never_woken_in_the_step),
	KUNIT_CASE(a_waiter_that_is_no_task_is_never_woken_in_the_step),
	KUNIT_CASE(a_look_that_does_not_wait_changes_nothing),
	{}
};

static struct kunit_suite wakes_suite = {
	.name = "amrdma_wakes",
	.init = wakes_init,
	.test_cases = wakes_cases,
};

kunit_test_suite(wakes_suite);
