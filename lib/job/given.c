// SPDX-License-Identifier: MIT
/* Start-up without a launcher: the program says where to meet, or lends an all-gather. */
#include <stdio.h>

#include "job/job.h"

/* What each process gives to the all-gather. All but process 0's are empty. */
struct post {
	char key[ROSTER_KEY_SIZE];
	char root[ADDRESS_LIST_SIZE];
};

/* Opens the meeting's endpoint. @root fits in the launch. */
int amr_launch_at(struct launch *launch, const char *root, const char *key)
{
	struct amrdma_addr addr = {};
	int err = amr_copy_key((uint8_t *)launch->key, key) ?: amr_resolve(root, &addr, 1);

	if (err < 0)
		return err;
	snprintf(launch->root, sizeof(launch->root), "%s", root);
	return amr_meeting_open(launch, launch->process ? 0 : addr.port);
}

/* A process that has failed takes part all the same, or the others would wait in the all-gather. */
static int launch_by_allgather(struct launch *launch, const struct amrdma_job_options *options,
			       struct post *posts)
{
	static const struct amr_cause failed = {
		-ELIBACC, .text = "the job's all-gather has failed",
	};
	struct amr_cause cause = {};
	struct post own = {};

	if (!launch->process)
		cause = amr_cause_of(amr_random_key(launch->key) ?: amr_meeting_open(launch, 0));
	if (launch->meeting) {
		memcpy(own.key, launch->key, sizeof(own.key));
		amr_host_addresses(own.root, sizeof(own.root), amrdma_port(launch->meeting));
	}
	if (options->allgather(&own, posts, sizeof(own), options->arg))
		return amr_cause_set(&failed);
	if (!launch->process)
		return amr_cause_set(&cause);
	if (!*posts->key)
		return amr_describe_loss(0, (int)options->endpoints, LOSS_LEFT);
	memcpy(launch->key, posts->key, AMRDMA_KEY_MAX);
	memcpy(launch->root, posts->root, sizeof(launch->root) - 1);
	return amr_meeting_open(launch, 0);
}

int amr_launch_as_given(struct launch *launch, const struct amrdma_job_options *options)
{
	bool placed = options->root && options->key && *options->key;
	struct post *posts;
	int err;

	launch->process = options->process;
	launch->processes = options->processes;
	if (launch->process < 0 || launch->process >= launch->processes ||
	    launch->processes > (int)MEMBERS_MAX)
		return amr_cause_invalid("give 'processes', and a 'process' from 0 to one less");
	if (launch->processes == 1)
		return 0;
	if (options->allgather ? options->root || options->key : !placed)
		return amr_cause_invalid("give either 'root' and 'key', or 'allgather'");
	if (placed && strlen(options->root) >= sizeof(launch->root))
		return amr_cause_invalid("'root' lists too many addresses");
	if (placed)
		return amr_launch_at(launch, options->root, options->key);
	posts = calloc(launch->processes, sizeof(*posts));
	err = posts ? launch_by_allgather(launch, options, posts) : -ENOMEM;
	free(posts);
	return err;
}
