/* SPDX-License-Identifier: MIT */
/*
 * A job: the roster of all the processes that one launcher started. This folder forms that roster,
 * joins it and its collectives to the endpoints' passes, and takes it apart.
 */
#ifndef AMR_JOB_H
#define AMR_JOB_H

#include "job/host.h"
#include "job/lineage.h"
#include "team/team.h"

struct amrdma_job {
	struct roster roster;
	bool claims_launcher;
	struct lineage *lineage;	/* with AMRDMA_RECOVERABLE. It passes to the next job */
	struct team_member members[];	/* what roster.locals points to */
};

/* job.c */
struct amrdma_job *amr_job_create(int process, int processes, int endpoints, bool has_service);
int amr_job_destroy(struct amrdma_job *job);
int amr_job_take_over(struct amrdma_job *job);
void amr_job_abandon(struct amrdma_job *job);

/* hooks.c */
extern const struct amr_job_hooks amr_job_hooks;

/* Where to meet the job's other processes. */
struct launch {
	int process;
	int processes;
	int64_t deadline;
	char root[ADDRESS_LIST_SIZE];	/* process 0's addresses */
	char key[ROSTER_KEY_SIZE];	/* that of the meeting, not of the job */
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
int amr_meet(struct amrdma_job *job, struct launch *launch, const struct amrdma_options *options,
	     int timeout_ms);

/* details.c */

/* What a process tells process 0 of itself. Only as many subnets follow as it has. */
struct details {
	__le64 node;		/* the same in all processes of a node */
	__le16 agent_port;	/* 0 unless the job is recoverable */
	struct subnet subnets[SUBNETS_MAX];
} __attribute__((packed));

/* Those, as process 0 keeps them. */
struct profile {
	bool given;		/* release 0.1 gives none */
	uint64_t node_id;
	uint32_t node;		/* the number of that node's first process */
	uint16_t agent_port;
	struct subnets subnets;
};

/* What process 0 tells one process of another. */
struct briefing {
	uint8_t proposed[16];	/* an address */
	__le32 node;
	__le16 agent_port;
	__le16 given;
};

extern const struct amrdma_addr amr_loopback;

size_t amr_details_write(struct details *details, const struct lineage *lineage,
			 const struct subnets *own);
bool amr_details_read(struct profile *profile, const struct details *details, size_t size);
int amr_profiles_settle(struct profile *profiles, int count);
void amr_briefings_write(void *to, const struct roster *roster, const struct profile *profiles,
			 int process);
int amr_briefings_read(struct amrdma_job *job, const void *from, const struct subnets *own);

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

/* given.c */
int amr_launch_at(struct launch *launch, const char *root, const char *key);
int amr_launch_as_given(struct launch *launch, const struct amrdma_job_options *options);

/* launch.c */
int amr_launch_find(struct launch *launch, int endpoints);

#endif
