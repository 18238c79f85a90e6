/* SPDX-License-Identifier: MIT */
/*
 * A job: the team of all the processes that one launcher started. This folder forms that team,
 * joins it and its collectives to the endpoints' passes, and takes it apart.
 */
#ifndef AMR_JOB_H
#define AMR_JOB_H

#include "coll/coll.h"
#include "job/host.h"

struct amrdma_job {
	struct team team;
	bool claims_launcher;
	struct coll_member members[];	/* what team.locals points to */
};

/* hooks.c */
extern const struct amr_job_hooks amr_job_hooks;

/* Where to meet the job's other processes. */
struct launch {
	int process;
	int processes;
	int64_t deadline;
	char root[ADDRESS_LIST_SIZE];	/* process 0's addresses */
	char key[TEAM_KEY_SIZE];	/* that of the meeting, not of the job */
	struct amrdma_endpoint *meeting;
};

/* subnets.c */
struct subnets {
	int count;
	struct subnet at[SUBNETS_MAX];
};

const uint8_t *amr_subnets_propose(const struct subnets *own, const struct subnets *other,
				   const uint8_t *known);
bool amr_subnets_route(const struct subnets *own, const uint8_t *ip);

/* meet.c */
int amr_random_key(char *key);
int amr_meeting_open(struct launch *launch, unsigned int port);
int amr_meet(struct team *team, struct launch *launch, const struct amrdma_options *options,
	     int timeout_ms);

/*
 * A launcher's store of short texts, with no spaces in them. After a fence, each process can get
 * what any has put before it.
 */
struct exchange {
	bool (*start)(struct launch *launch);	/* sets its process and processes */
	bool (*put)(const struct launch *launch, const char *name, const char *text);
	bool (*fence)(const struct launch *launch);
	bool (*get)(const struct launch *launch, int process, const char *name, char *text,
		    size_t size);
	bool names_per_process;		/* and a get works after a fence has failed */
	const char *failure;		/* in place of the message of ELIBACC */
};

/* pmix.c, pmi.c and slurm.c */
extern const struct exchange amr_pmix, amr_pmi, amr_slurm;

/* exchange.c */
int amr_launch_by_exchange(struct launch *launch, const struct exchange *exchange, int endpoints);

/* environment.c */
int amr_env_number(const char *name);
void amr_launcher_excuse(int process, int processes);
int amr_launch_by_environment(struct launch *launch);

/* inherit.c */
const char *amr_launcher_setting(const char *name);
void amr_launcher_claim(void);
void amr_launcher_release(void);

/* launch.c */
int amr_launch_find(struct launch *launch, int endpoints);

#endif
