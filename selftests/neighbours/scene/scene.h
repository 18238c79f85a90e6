/* SPDX-License-Identifier: GPL-2.0 */
/*
 * An innocent program with flows on every lane, and a neighbour of another user's in a cgroup.
 * Each test runs under voluntary and under full preemption. The debug kernel has only the second.
 */
#ifndef SCENE_H
#define SCENE_H

#include "../../lib/root.h"
#include "../../lib/test.h"
#include "cast.h"

FIXTURE(scene) {
	struct cast cast;
};

FIXTURE_VARIANT(scene) {
	const char *preemption;
};

FIXTURE_VARIANT_ADD(scene, voluntary) { "voluntary" };
FIXTURE_VARIANT_ADD(scene, full) { "full" };

FIXTURE_SETUP(scene)
{
	NEED_GUESTS();
	cast_open(&self->cast, variant->preemption);
}

FIXTURE_TEARDOWN(scene)
{
	if (nodes_are_disposable())
		cast_close();
	check_for_leaks();
}

#define SCENE_TEST(name)	TEST_F_TIMEOUT(scene, name, TIMEOUT_S)

/* A round trip takes milliseconds. A neighbour that holds it up does so for many seconds. */
#define STALL_MS	(slow_kernel() ? 8000 : 3000)
#define ASSERT_GOES_ON()	ASSERT_GT(STALL_MS, innocent_worst_ms(&self->cast))

#endif
