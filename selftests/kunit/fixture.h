/* SPDX-License-Identifier: GPL-2.0 */
#ifndef AMRDMA_TEST_FIXTURE_H
#define AMRDMA_TEST_FIXTURE_H

#include <kunit/test.h>
#include <linux/iopoll.h>
#include <linux/sizes.h>

#include "flow/rings.h"
#include "region/access.h"

/* The value of a 32-bit counter that wraps after @steps more. */
#define BEFORE_WRAP(steps)	(U32_MAX - (steps) + 1)

/* The limit only keeps a broken module from hanging the run. */
#define EVENTUALLY(condition)	(!poll_timeout_us(, condition, 1000, 30 * USEC_PER_SEC, false))

/* This ends the case if it fails, so hold no lock. */
#define AWAIT(test, condition)	test_assert_reached(test, EVENTUALLY(condition), #condition)

extern const struct amrdma_addr test_loopback;

void test_assert_reached(struct kunit *test, bool reached, const char *condition);
void *test_alloc(struct kunit *test, size_t size);
void test_defer(struct kunit *test, kunit_action_t *action, void *context);
struct amrdma_user *test_user(struct kunit *test);

/* A suite that enters the process, by itself or through the last two, needs this suite_init. */
int test_process_init(struct kunit_suite *suite);
void test_process_enter(void);
void test_process_leave(void);
unsigned long test_process_map(size_t size);
struct amrdma_region *test_region(struct kunit *test, u32 page_offset, u32 length, u32 flags);
void test_copies(struct kunit *test, struct list_head *copies, const void *data, u64 commit);

struct amrdma_rings *test_rings(struct kunit *test);
void test_events_start_at(struct amrdma_rings *rings, u32 count);
u32 test_events_pending(struct amrdma_rings *rings);
struct amrdma_event test_event_take(struct kunit *test, struct amrdma_rings *rings);

#endif
