/* SPDX-License-Identifier: GPL-2.0 */
#ifndef AMRDMA_TEST_PROCESS_H
#define AMRDMA_TEST_PROCESS_H

#include "dev/command.h"
#include "dev/endpoint.h"
#include "fixture.h"

struct process {
	struct kunit *test;
	struct amrdma_endpoint *ep;
	struct amrdma_rings *rings;
	u32 flow;
	u32 tail;	/* of the descriptors */
};

/* Also stores it in test->priv. The suite needs test_process_init(). */
struct process *process_open(struct kunit *test);
void process_connect(struct process *p);
/* Takes the next event, which must be of this type, and no error. */
struct amrdma_event process_await(struct process *p, enum amrdma_event_type type);

#endif
