// SPDX-License-Identifier: GPL-2.0
/* Completions: their two counts, their first error, and who hears of zero. */
#include <kselftest_harness.h>
#include <limits.h>

#include "library.h"
#include "plain.h"

#define THREADS	4
#define EACH	20000

FIXTURE(completion) {
	struct amrdma_completion *it;
	int callbacks;
	int error;
};

FIXTURE_SETUP(completion)
{
	ASSERT_EQ(0, amrdma_completion_create(&self->it));
}

FIXTURE_TEARDOWN(completion)
{
	EXPECT_EQ(0, amrdma_completion_destroy(self->it));
}

TEST_F(completion, ends_at_zero_with_its_first_error)
{
	EXPECT_EQ(0, amrdma_completion_test(self->it));
	ASSERT_EQ(0, amrdma_completion_add(self->it, 3));
	EXPECT_EQ(0, amrdma_completion_done(self->it, 0));
	EXPECT_EQ(0, amrdma_completion_done(self->it, -EIO));
	EXPECT_EQ(-EINPROGRESS, amrdma_completion_test(self->it));
	EXPECT_EQ(-ETIMEDOUT, amrdma_completion_wait(self->it, NULL, 0));
	EXPECT_EQ(0, amrdma_completion_done(self->it, -ENOMEM));
	EXPECT_EQ(-EIO, amrdma_completion_test(self->it));
	EXPECT_EQ(-EIO, amrdma_completion_wait(self->it, NULL, 0));
}

TEST_F(completion, a_refused_count_down_leaves_no_error)
{
	EXPECT_EQ(-ERANGE, amrdma_completion_done(self->it, -EIO));
	EXPECT_EQ(-EINVAL, amrdma_completion_done(self->it, EIO));
	EXPECT_EQ(0, amrdma_completion_test(self->it));
}

/* Or the user could end it, and free a buffer, while an operation was still using that. */
TEST_F(completion, the_user_cannot_end_an_operation)
{
	amr_completion_hold(self->it);
	EXPECT_EQ(-ERANGE, amrdma_completion_done(self->it, 0));
	EXPECT_EQ(-EBUSY, amrdma_completion_reset(self->it));
	ASSERT_EQ(-EBUSY, amrdma_completion_destroy(self->it));
	EXPECT_EQ(-EINPROGRESS, amrdma_completion_test(self->it));
	amr_completion_release(self->it, -ECOMM);
	EXPECT_EQ(-ECOMM, amrdma_completion_test(self->it));
}

TEST_F(completion, the_users_count_cannot_carry_into_the_librarys)
{
	ASSERT_EQ(0, amrdma_completion_add(self->it, UINT_MAX - 1));
	EXPECT_EQ(-ERANGE, amrdma_completion_add(self->it, 2));
	EXPECT_EQ(0, amrdma_completion_add(self->it, 1));
	EXPECT_EQ(-ERANGE, amrdma_completion_add(self->it, 1));
}

TEST_F(completion, reset_clears_the_count_and_the_error)
{
	ASSERT_EQ(0, amrdma_completion_add(self->it, 2));
	ASSERT_EQ(0, amrdma_completion_done(self->it, -EIO));
	EXPECT_EQ(0, amrdma_completion_reset(self->it));
	EXPECT_EQ(0, amrdma_completion_test(self->it));
}

static void callback_note(struct amrdma_completion *completion, int error, void *arg)
{
	FIXTURE_DATA(completion) * self = arg;

	self->callbacks++;
	self->error = error;
}

TEST_F(completion, its_callback_runs_once_in_a_pass)
{
	struct amrdma_endpoint *ep = plain_open(PLAIN_OPTIONS());

	ASSERT_EQ(0, amrdma_completion_add(self->it, 1));
	ASSERT_EQ(0, amrdma_completion_notify(self->it, ep, callback_note, self));
	EXPECT_EQ(-EBUSY, amrdma_completion_notify(self->it, ep, callback_note, self));
	amrdma_poll(ep, 0, 0);
	ASSERT_EQ(0, amrdma_completion_done(self->it, -EIO));
	EXPECT_EQ(0, self->callbacks);
	ASSERT_EQ(-EBUSY, amrdma_completion_destroy(self->it));
	amrdma_poll(ep, 0, 0);
	EXPECT_EQ(1, self->callbacks);
	EXPECT_EQ(-EIO, self->error);

	ASSERT_EQ(0, amrdma_completion_add(self->it, 1));
	ASSERT_EQ(0, amrdma_completion_done(self->it, 0));
	amrdma_poll(ep, 0, 0);
	EXPECT_EQ(1, self->callbacks);
	EXPECT_EQ(0, amrdma_close(ep));
}

static void *thread_count_down(void *completion)
{
	for (int i = 0; i < EACH; i++) {
		amr_completion_hold(completion);
		if (amrdma_completion_done(completion, 0))
			return completion;
		amr_completion_release(completion, 0);
	}
	return NULL;
}

TEST_F(completion, threads_count_it_down_together)
{
	pthread_t threads[THREADS];
	void *refused;

	ASSERT_EQ(0, amrdma_completion_add(self->it, THREADS * EACH));
	for (int i = 0; i < THREADS; i++)
		ASSERT_EQ(0, pthread_create(&threads[i], NULL, thread_count_down, self->it));
	EXPECT_EQ(0, amrdma_completion_wait(self->it, NULL, -1));
	EXPECT_EQ(-ERANGE, amrdma_completion_done(self->it, 0));
	for (int i = 0; i < THREADS; i++) {
		ASSERT_EQ(0, pthread_join(threads[i], &refused));
		EXPECT_EQ(NULL, refused);
	}
}

TEST_HARNESS_MAIN
