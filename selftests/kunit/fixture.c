// SPDX-License-Identifier: GPL-2.0
/*
 * The module's real objects, made for one case and freed when it ends, even by a failed
 * assertion. Where a process would read or write shared memory, the case does that itself.
 */
#include <linux/kthread.h>
#include <linux/mm.h>
#include <linux/mman.h>
#include <linux/uaccess.h>

#include "fixture.h"
#include "flow/copied_slot.h"

const struct amrdma_addr test_loopback = { .ip = { [10] = 0xff, 0xff, 127, 0, 0, 1 } };

static struct mm_struct *process_mm;

void test_assert_reached(struct kunit *test, bool reached, const char *condition)
{
	KUNIT_ASSERT_TRUE_MSG(test, reached, "waited in vain for %s", condition);
}

void *test_alloc(struct kunit *test, size_t size)
{
	void *memory = kunit_kzalloc(test, size, GFP_KERNEL);

	KUNIT_ASSERT_NOT_NULL(test, memory);
	return memory;
}

/* Actions run when the case ends, the latest first. */
void test_defer(struct kunit *test, kunit_action_t *action, void *context)
{
	KUNIT_ASSERT_EQ(test, kunit_add_action_or_reset(test, action, context), 0);
}

/* Cases are kernel threads. They borrow the memory of the process that waits for the suite. */
int test_process_init(struct kunit_suite *suite)
{
	process_mm = current->mm;
	return process_mm ? 0 : -EINVAL;
}

/* Assert nothing until test_process_leave(), or the thread would exit with the process's mm. */
void test_process_enter(void)
{
	kthread_use_mm(process_mm);
}

void test_process_leave(void)
{
	kthread_unuse_mm(process_mm);
}

/* On failure the result is no user address, so whatever uses it fails with -EFAULT. */
unsigned long test_process_map(size_t size)
{
	return vm_mmap(NULL, 0, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, 0);
}

static void user_release(void *user)
{
	amrdma_user_put(user);
}

struct amrdma_user *test_user(struct kunit *test)
{
	struct amrdma_user *user = amrdma_user_get_current();

	KUNIT_ASSERT_NOT_NULL(test, user);
	test_defer(test, user_release, user);
	return user;
}

static void region_release(void *region)
{
	amrdma_region_put_and_wait(region);
}

/* Returns a region of zeros, which starts @page_offset bytes into a page. It has no handle. */
struct amrdma_region *test_region(struct kunit *test, u32 page_offset, u32 length, u32 flags)
{
	struct amrdma_cmd_register cmd = { .flags = flags, .length = length };
	struct amrdma_user *user = test_user(test);
	struct amrdma_region *region;
	unsigned long addr;

	test_process_enter();
	addr = test_process_map(page_offset + length);
	cmd.addr = addr + page_offset;
	region = amrdma_region_pin(&cmd, user);
	/* The pins keep the pages. */
	vm_munmap(addr, page_offset + length);
	test_process_leave();
	KUNIT_ASSERT_NOT_ERR_OR_NULL(test, region);
	test_defer(test, region_release, region);
	return region;
}

/* Makes the list that a SEND command would, for one span. */
void test_copies(struct kunit *test, struct list_head *copies, const void *data, u64 commit)
{
	struct amrdma_span span = { .commit = commit };
	u32 size = AMRDMA_RUN_END(commit);
	int err = -EFAULT;

	test_process_enter();
	span.data = test_process_map(size);
	if (!copy_to_user(u64_to_user_ptr(span.data), data, size))
		err = amrdma_copies_make_one(copies, &span);
	vm_munmap(span.data, size);
	test_process_leave();
	KUNIT_ASSERT_EQ(test, err, 0);
}

static void rings_release(void *rings)
{
	amrdma_rings_destroy(rings);
}

/* Has 512 slots, and the smallest receive ring. */
struct amrdma_rings *test_rings(struct kunit *test)
{
	struct amrdma_cmd_setup setup = {
		.pool_size = SZ_1M,
		.recv_size = AMRDMA_RECV_MIN,
		.max_flows = 4,
	};
	struct amrdma_rings *rings = test_alloc(test, sizeof(*rings));
	struct amrdma_user *user = test_user(test);

	test_defer(test, rings_release, rings);
	KUNIT_ASSERT_EQ(test, amrdma_rings_init(rings, &setup, user), 0);
	return rings;
}

/* As if @count events had been posted and taken. */
void test_events_start_at(struct amrdma_rings *rings, u32 count)
{
	rings->event_tail = count;
	rings->control->event_tail = count;
	rings->control->event_head = count;
}

u32 test_events_pending(struct amrdma_rings *rings)
{
	/* Pairs with the release in amrdma_rings_post(). */
	return smp_load_acquire(&rings->control->event_tail) - rings->control->event_head;
}

struct amrdma_event test_event_take(struct kunit *test, struct amrdma_rings *rings)
{
	KUNIT_ASSERT_GT(test, test_events_pending(rings), 0);
	return rings->events[rings->control->event_head++ % rings->event_count];
}
