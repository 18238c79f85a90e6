// SPDX-License-Identifier: MIT
/* Learning from the launcher which process this is, and where process 0 waits. */
#include <ctype.h>
#include <stdio.h>
#include <sys/random.h>

#include "job/job.h"

/* 128 random bits, as text. */
int amr_random_key(char *key)
{
	uint8_t bytes[AMRDMA_KEY_MAX / 2];

	if (getrandom(bytes, sizeof(bytes), 0) != sizeof(bytes))
		return -errno;
	for (size_t i = 0; i < sizeof(bytes); i++)
		snprintf(key + 2 * i, 3, "%02x", bytes[i]);
	return 0;
}

/* The endpoint over which processes meet; only process 0's takes connections. */
int amr_meeting_open(struct launch *launch, unsigned int port)
{
	const struct amrdma_options options = {
		.size = sizeof(options),
		.port = port,
		.key = launch->key,
		.pool_size = launch->process ? AMRDMA_POOL_MIN : 0,
		.recv_size = launch->process ? AMRDMA_RECV_MIN : 0,
		.max_peers = launch->process ? 16 : 2 * launch->processes + 16,
	};

	return amrdma_open(&options, &launch->meeting);
}

static int read_number(const char *name)
{
	const char *text = getenv(name);
	long value;
	char *end;

	if (!text || !isdigit((unsigned char)*text))
		return -1;
	value = strtol(text, &end, 10);
	return *end || value > MEMBERS_MAX ? -1 : (int)value;
}

static int from_environment(struct launch *launch)
{
	const char *root = getenv("AMRDMA_ROOT"), *key = getenv("AMRDMA_KEY");
	struct amrdma_addr addr;
	int err;

	launch->process = read_number("AMRDMA_RANK");
	launch->processes = read_number("AMRDMA_SIZE");
	if (launch->process < 0 || launch->process >= launch->processes)
		return -ENOMSG;
	if (launch->processes == 1)
		return 0;
	if (!root || !key || strlen(root) >= sizeof(launch->root))
		return -ENOMSG;
	snprintf(launch->root, sizeof(launch->root), "%s", root);
	err = amr_copy_key((uint8_t *)launch->key, key);
	if (err)
		return err;
	err = amr_resolve(root, &addr, 1);
	return err < 0 ? err : amr_meeting_open(launch, launch->process ? 0 : addr.port);
}

/* In a job of more than one, opens launch->meeting. */
int amr_launch_find(struct launch *launch, int endpoints, int64_t deadline)
{
	if (getenv("AMRDMA_RANK") || getenv("AMRDMA_SIZE"))
		return from_environment(launch);
	if (getenv("PMIX_NAMESPACE"))
		return amr_launch_by_pmix(launch, endpoints, deadline);
	launch->processes = 1;
	return 0;
}
