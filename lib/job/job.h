/* SPDX-License-Identifier: MIT */
/*
 * A job: the team of all the processes that one launcher started. This folder forms that team,
 * joins it and its collectives to the endpoints' passes, and takes it apart.
 */
#ifndef AMR_JOB_H
#define AMR_JOB_H

#include "coll/coll.h"

struct amrdma_job {
	struct team team;
	struct coll_member members[];	/* what team.locals points to */
};

/* hooks.c */
extern const struct amr_job_hooks amr_job_hooks;

/* Where to meet the job's other processes. */
struct launch {
	int process;
	int processes;
	char root[300];			/* process 0's address */
	char key[TEAM_KEY_SIZE];	/* that of the meeting, not of the job */
	struct amrdma_endpoint *meeting;
};

/* host.c */
void amr_host_name(char *name, size_t size);

/* meet.c */
int amr_random_key(char *key);
int amr_meeting_open(struct launch *launch, unsigned int port);
int amr_meet(struct team *team, struct launch *launch, const struct amrdma_options *options,
	     int timeout_ms);

/* pmix.c */
int amr_launch_by_pmix(struct launch *launch, int endpoints, int64_t deadline);

/* launch.c */
void amr_launcher_excuse(int process, int processes);
int amr_launch_find(struct launch *launch, int endpoints, int64_t deadline);

#endif
