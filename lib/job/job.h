/* SPDX-License-Identifier: MIT */
/*
 * A job, and each endpoint's part in it. A member's index is its rank, or for a
 * service endpoint, the number of ranks plus its process's number.
 */
#ifndef AMR_JOB_H
#define AMR_JOB_H

#include "internal.h"

/* Collectives and broadcasts follow trees with this many children to a parent. */
#define FAN_OUT		4
#define JOB_KEY_SIZE	(AMRDMA_KEY_MAX + 1)
#define MEMBERS_MAX	(AMRDMA_FLOWS_MAX / 4)

/* The library's own handlers. */
enum {
	ID_HELLO = AMRDMA_ID_MAX + 1,
	ID_LOST,
	ID_UP,
	ID_DOWN,
	ID_BROADCAST,
};

enum loss {
	LOSS_DIED,
	LOSS_UNREACHABLE,
	LOSS_LEFT,
	LOSS_NEVER_CAME,
};

/* Collectives of one stream are matched by their order in it. */
enum collective_stream {
	STREAM_USER,
	STREAM_QUIESCE,
	STREAM_LEAVE,
	STREAMS,
};

/* Calls sent and calls run, each plus the units of work begun. */
struct totals {
	uint64_t made;
	uint64_t done;
};

struct quiesce {
	bool running;
	bool wave_due;
	bool has_previous;
	int error;			/* once it has ended */
	struct amrdma_completion *completion;
	struct totals wave;
	struct totals previous;
};

struct member {
	struct amrdma_job *job;
	struct amrdma_endpoint *ep;
	struct shared *shared;
	int index;
	struct amrdma_peer **peers;	/* by index, once used */
	struct totals own;		/* the job's own calls, which quiesce leaves out */
	uint64_t work_counted;
	bool loss_seen;
	bool leaving;
	bool left;			/* the whole job has gone quiet */
	bool closing;

	struct list collectives;
	uint32_t next_sequence[STREAMS];
	struct quiesce quiesces[STREAMS];

	unsigned int broadcasts;
	size_t broadcast_bytes;
	bool broadcast_refused;
};

struct amrdma_job {
	int process;
	int processes;
	int endpoints;
	bool has_service;
	char key[JOB_KEY_SIZE];
	struct amrdma_addr *hosts;	/* by process */
	uint16_t *ports;		/* by process, then by local member */

	pthread_mutex_t lock;		/* this group; nests outside a shared lock */
	int lost;			/* 1 + the rank, or 0 */
	enum loss loss;
	struct totals service_totals;
	uint64_t service_work;
	bool service_busy;
	bool service_awaited;

	struct member members[];
};

/* Where to meet the job's other processes. */
struct launch {
	int process;
	int processes;
	char root[300];			/* process 0's address */
	char key[JOB_KEY_SIZE];		/* that of the meeting, not of the job */
	struct amrdma_endpoint *meeting;
};

static inline int job_size(const struct amrdma_job *job)
{
	return job->processes * job->endpoints;
}

static inline int job_local_members(const struct amrdma_job *job)
{
	return job->endpoints + job->has_service;
}

/* The place of child @i of @place in a tree of @size, or -1. */
static inline int tree_child(int place, int i, int size)
{
	int child = place * FAN_OUT + 1 + i;

	return child < size ? child : -1;
}

static inline int tree_parent(int place)
{
	return (place - 1) / FAN_OUT;
}

/* job.c */
int amr_job_open_members(struct amrdma_job *job, const struct amrdma_options *options);

/* launch.c */
int amr_random_key(char *key);
int amr_launch_find(struct launch *launch, int endpoints, int64_t deadline);
int amr_meeting_open(struct launch *launch, unsigned int port);

/* pmix.c */
int amr_launch_by_pmix(struct launch *launch, int endpoints, int64_t deadline);

/* host.c */
void amr_host_name(char *name, size_t size);

/* meet.c */
int amr_meet(struct amrdma_job *job, struct launch *launch, const struct amrdma_options *options,
	     int timeout_ms);

/* failure.c */
int amr_describe_loss(int rank, int endpoints, enum loss loss);
void amr_job_lose(struct amrdma_job *job, int rank, enum loss loss);

/* member.c */
int amr_check_rank(const struct amrdma_endpoint *ep);
int amr_member_peer(struct member *member, int index, struct amrdma_peer **peer);
int amr_member_send(struct member *member, int index, uint32_t id, const void *data, size_t size);
struct member *amr_member_called(struct amrdma_call *call);

/* collective.c */
struct contribution {
	enum collective_stream stream;
	void *values;
	size_t count;
	enum amrdma_type type;
	enum amrdma_op op;
	void (*done)(struct member *member, int error, void *arg);
	void *arg;
};

int amr_collective_start(struct member *member, const struct contribution *contribution);
void amr_collective_abandon(struct member *member, const void *arg);
void amr_collectives_fail(struct member *member, int error);
void amr_collective_up(struct amrdma_call *call, const void *data, size_t size, void *arg);
void amr_collective_down(struct amrdma_call *call, const void *data, size_t size, void *arg);

/* reduce.c */
void amr_reduce(uint64_t *into, const uint64_t *from, size_t count, enum amrdma_type type,
		enum amrdma_op op);

/* quiesce.c */
int amr_quiesce_start(struct member *member, enum collective_stream stream, struct amrdma_completion *completion);
void amr_quiesce_tend(struct member *member);
void amr_quiesces_fail(struct member *member, int error);
void amr_service_publish(struct member *member, bool in_pass);

/* broadcast.c */
void amr_broadcast_relay(struct amrdma_call *call, const void *data, size_t size, void *arg);

#endif
