// SPDX-License-Identifier: MIT
/* Counters of completions. */
#include "fabric/fabric.h"

struct goal {
	const struct counter *counter;
	uint64_t value;
	uint64_t errors;
};

static uint64_t counter_get(struct counter *counter, const uint64_t *word)
{
	LOCKED(counter->waiter.domain);
	fab_progress(locked, true);
	return *word;
}

static int counter_change(struct counter *counter, uint64_t *word, bool add, uint64_t value)
{
	LOCKED(counter->waiter.domain);
	*word = add ? *word + value : value;
	counter->changes++;
	fab_waiter_ring(&counter->waiter);
	return 0;
}

static struct counter *counter_of(struct fid_cntr *fid)
{
	return (struct counter *)fid;
}

static uint64_t counter_read(struct fid_cntr *fid)
{
	return counter_get(counter_of(fid), &counter_of(fid)->value);
}

static uint64_t counter_read_errors(struct fid_cntr *fid)
{
	return counter_get(counter_of(fid), &counter_of(fid)->errors);
}

static int counter_add(struct fid_cntr *fid, uint64_t value)
{
	return counter_change(counter_of(fid), &counter_of(fid)->value, true, value);
}

static int counter_set(struct fid_cntr *fid, uint64_t value)
{
	return counter_change(counter_of(fid), &counter_of(fid)->value, false, value);
}

static int counter_add_errors(struct fid_cntr *fid, uint64_t value)
{
	return counter_change(counter_of(fid), &counter_of(fid)->errors, true, value);
}

static int counter_set_errors(struct fid_cntr *fid, uint64_t value)
{
	return counter_change(counter_of(fid), &counter_of(fid)->errors, false, value);
}

static bool goal_is_settled(void *arg)
{
	const struct goal *goal = arg;

	return goal->counter->value >= goal->value || goal->counter->errors != goal->errors;
}

static int counter_await(struct fid_cntr *fid, uint64_t value, int timeout_ms)
{
	struct counter *counter = counter_of(fid);
	struct goal goal = { .counter = counter, .value = value };

	LOCKED(counter->waiter.domain);
	goal.errors = counter->errors;
	return fab_waiter_await(&counter->waiter, goal_is_settled, &goal, timeout_ms) ?:
	       counter->value >= value ? 0 : -FI_EAVAIL;
}

static int counter_control(struct fid *fid, int command, void *arg)
{
	return fab_wait_control(((struct counter *)fid)->waiter.epoll, command, arg);
}

static int counter_close(struct fid *fid)
{
	struct counter *counter = (struct counter *)fid;
	int err;

	LOCKED(counter->waiter.domain);
	err = fab_waiter_close(&counter->waiter);
	if (!err)
		free(counter);
	return err;
}

int fab_counter_open(struct fid_domain *domain, struct fi_cntr_attr *attr, struct fid_cntr **result,
		     void *context)
{
	static struct fi_ops base = {
		sizeof(base), counter_close, NOT_OFFERED, counter_control, NOT_OFFERED, NOT_OFFERED,
		NOT_OFFERED,
	};
	static struct fi_ops_cntr ops = {
		sizeof(ops), counter_read, counter_read_errors, counter_add, counter_set,
		counter_await, counter_add_errors, counter_set_errors,
	};
	struct counter *counter;
	int err;

	LOCKED((struct domain *)domain);
	if (attr->events != FI_CNTR_EVENTS_COMP)
		return -FI_ENOSYS;
	counter = calloc(1, sizeof(*counter));
	err = counter ? fab_waiter_open(&counter->waiter, locked, attr->wait_obj) : -FI_ENOMEM;
	if (err) {
		free(counter);
		return err;
	}
	counter->fid = (struct fid_cntr) { { FI_CLASS_CNTR, context, &base }, &ops };
	*result = &counter->fid;
	return 0;
}
