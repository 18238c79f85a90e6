// SPDX-License-Identifier: GPL-2.0
/* A real endpoint, with a flow to itself on a local lane. The case plays its process. */
#include "link/link.h"
#include "process.h"

struct amrdma_event process_await(struct process *p, enum amrdma_event_type type)
{
	struct amrdma_event event;

	AWAIT(p->test, test_events_pending(p->rings));
	event = test_event_take(p->test, p->rings);
	KUNIT_EXPECT_EQ(p->test, event.type, type);
	KUNIT_EXPECT_EQ(p->test, event.error, 0);
	return event;
}

static void endpoint_release(void *ep)
{
	amrdma_endpoint_destroy(ep);
	/* No flow may linger into a suite that gives the lanes another client. */
	WARN_ON(!EVENTUALLY(!amrdma_local_wind_down()));
}

struct process *process_open(struct kunit *test)
{
	struct process *p = test_alloc(test, sizeof(*p));
	union amrdma_arg arg = {
		.setup = {
			.pool_size = AMRDMA_POOL_MIN,
			.recv_size = AMRDMA_RECV_MIN,
			.max_flows = 2,
			.deadline_us = 1000,
		},
	};
	int err;

	test->priv = p;
	p->test = test;
	amrdma_clients_set_ops(&amrdma_flow_ops);
	test_process_enter();
	p->ep = amrdma_endpoint_create();
	err = IS_ERR(p->ep) ? PTR_ERR(p->ep) : amrdma_run_setup(p->ep, &arg);
	test_process_leave();
	if (!IS_ERR(p->ep))
		test_defer(p->test, endpoint_release, p->ep);
	KUNIT_ASSERT_EQ(p->test, err, 0);
	p->rings = &p->ep->port->rings;
	return p;
}

void process_connect(struct process *p)
{
	struct amrdma_cmd_connect cmd = { .addr = test_loopback };
	struct amrdma_flow *flow;

	cmd.addr.port = p->ep->port->number;
	mutex_lock(&p->ep->lock);
	flow = amrdma_flow_connect(p->ep->port, &cmd);
	mutex_unlock(&p->ep->lock);
	KUNIT_ASSERT_NOT_ERR_OR_NULL(p->test, flow);
	amrdma_client_kick(&flow->client);
	process_await(p, AMRDMA_EVENT_ARRIVED);
	p->flow = process_await(p, AMRDMA_EVENT_CONNECTED).index;
}
