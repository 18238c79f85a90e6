// SPDX-License-Identifier: GPL-2.0
/* Deadlines that pass just as a wait begins. */
#include <kselftest_harness.h>

#include "base/base.h"

/* Some of these fall between any two readings of the clock. */
TEST(a_sleep_that_is_just_too_late_is_no_error)
{
	for (int64_t ns = 0; ns < 2000; ns++)
		ASSERT_EQ(0, amr_sleep(NULL, 0, amr_now() + ns));
}

TEST_HARNESS_MAIN
