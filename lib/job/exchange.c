// SPDX-License-Identifier: MIT
/*
 * Start-up through a launcher's store, which only has to carry a key and process 0's addresses.
 * Process 0 puts the key and its first address under one name, and all its addresses under a
 * second. Release 0.1 knows only the first name.
 */
#include <stdio.h>

#include "job/job.h"

#define POST_SIZE	(ROSTER_KEY_SIZE + ADDRESS_LIST_SIZE)

struct names {
	char first[32];
	char all[32];
};

static int exchange_failed(const struct exchange *exchange)
{
	return amr_cause_set(&(struct amr_cause) { -ELIBACC, .text = exchange->failure });
}

static int root_post(struct launch *launch, const struct exchange *exchange,
		     const struct names *names)
{
	int err = amr_random_key(launch->key) ?: amr_meeting_open(launch, 0);
	char text[POST_SIZE];

	if (err)
		return err;
	amr_host_addresses(launch->root, sizeof(launch->root), amrdma_port(launch->meeting));
	snprintf(text, sizeof(text), "%s,%.*s", launch->key, (int)strcspn(launch->root, ","),
		 launch->root);
	if (!exchange->put(launch, names->first, text) ||
	    !exchange->put(launch, names->all, launch->root))
		return exchange_failed(exchange);
	return 0;
}

static int root_read(struct launch *launch, const struct exchange *exchange,
		     const struct names *names)
{
	char text[POST_SIZE];

	if (!exchange->get(launch, 0, names->first, text, sizeof(text)) ||
	    strlen(text) <= ROSTER_KEY_SIZE)
		return exchange_failed(exchange);
	memcpy(launch->key, text, AMRDMA_KEY_MAX);
	if (!exchange->get(launch, 0, names->all, launch->root, sizeof(launch->root)))
		snprintf(launch->root, sizeof(launch->root), "%s", text + ROSTER_KEY_SIZE);
	return amr_meeting_open(launch, 0);
}

/* Names the first process that has put nothing, if the launcher can tell. */
static int fence_explain(const struct launch *launch, const struct exchange *exchange,
			 const char *name, int endpoints)
{
	char text[POST_SIZE];

	for (int i = 0; exchange->names_per_process && i < launch->processes; i++) {
		if (i != launch->process && !exchange->get(launch, i, name, text, sizeof(text)))
			return amr_describe_loss(i * endpoints, endpoints, LOSS_NEVER_CAME);
	}
	if (!amr_expired(launch->deadline))
		return exchange_failed(exchange);
	amr_failure_text_set("a process did not join the job in time; see that each one starts");
	return -EOWNERDEAD;
}

int amr_launch_by_exchange(struct launch *launch, const struct exchange *exchange, int endpoints)
{
	static unsigned int joins;	/* gives each job of this process names of its own */
	struct names names;
	int err = 0;

	if (!exchange->start(launch) || launch->process < 0 || launch->process >= launch->processes)
		return exchange_failed(exchange);
	if (launch->processes == 1)
		return 0;

	snprintf(names.first, sizeof(names.first), "amrdma.%u", joins);
	snprintf(names.all, sizeof(names.all), "amrdma.%u.all", joins++);
	if (!launch->process)
		err = root_post(launch, exchange, &names);
	else if (exchange->names_per_process && !exchange->put(launch, names.first, "here"))
		err = exchange_failed(exchange);
	if (err)
		return err;
	if (!exchange->fence(launch))
		return fence_explain(launch, exchange, names.first, endpoints);
	return launch->process ? root_read(launch, exchange, &names) : 0;
}
