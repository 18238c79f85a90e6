/* SPDX-License-Identifier: MIT */
/*
 * Operations in which a whole roster takes part. They advance only in their members' passes, so
 * every rank has to poll, and they all end with -EOWNERDEAD once the roster has lost a rank.
 */
#ifndef AMR_COLL_H
#define AMR_COLL_H

#include "roster/roster.h"

/*
 * Collectives of one stream are matched by their order in it. The number of waves in a quiesce
 * varies, so each kind of quiesce has a stream that the user's collectives cannot get into.
 */
enum collective_stream {
	STREAM_USER,
	STREAM_QUIESCE,
	STREAM_LEAVE,
	STREAMS,
};

/* collective.c's. */
struct collectives {
	struct list open;
	uint32_t next_sequence[STREAMS];
	bool closed;			/* the endpoint is closing, and ignores what still comes */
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

/* What a service endpoint tells its process's first rank, under the roster's lock. */
struct service_report {
	struct totals totals;		/* when it was last idle */
	uint64_t work_begun;		/* as counted in those */
	bool busy;
	bool awaited;			/* the rank wants to be woken when it is idle */
};

/* quiesce.c's. */
struct quiesces {
	struct quiesce streams[STREAMS];
	bool left;			/* the quiesce of STREAM_LEAVE has succeeded */
	bool resumable;			/* a wait for the user's one has timed out */
	uint32_t first;			/* the sequence number of that one's first wave */
	struct service_report report;	/* only in a service endpoint */
};

/* broadcast.c's: those that this member has begun, and that have not finished. */
struct broadcasts {
	unsigned int count;
	size_t bytes;
};

/* inquiry.c's. */
struct inquiries {
	unsigned int unanswered;
	int64_t not_before;
};

/* A member that takes part in collectives. Every member that this folder is given is one. */
struct coll_member {
	struct member member;
	struct collectives collectives;
	struct quiesces quiesces;
	struct broadcasts broadcasts;
	struct inquiries inquiries;
	struct interrupted *interrupted;	/* allreduce.c's */
};

static inline struct coll_member *coll_of(const struct member *member)
{
	return list_owner(member, struct coll_member, member);
}

/* Whether this member has started the collective with that sequence number. */
static inline bool collective_started(const struct member *member, enum collective_stream stream,
				      uint32_t sequence)
{
	return (int32_t)(coll_of(member)->collectives.next_sequence[stream] - sequence) > 0;
}

/*
 * The rank to which @rank passes a broadcast as its child @i, or -1. The tree holds every
 * @step'th of the @ranks, counting round from @root.
 */
static inline int broadcast_child(int rank, int i, int root, int step, int ranks)
{
	int child = tree_child((rank - root + ranks) % ranks / step, i, ranks / step);

	return child < 0 ? -1 : (root + child * step) % ranks;
}

/* reduce.c */
void amr_reduce(uint64_t *into, const uint64_t *from, size_t count, enum amrdma_type type,
		enum amrdma_op op);

/* collective.c */
struct contribution {
	enum collective_stream stream;
	void *values;			/* replaced by the result */
	size_t count;
	enum amrdma_type type;
	enum amrdma_op op;
	void (*done)(struct member *member, int error, void *arg);
	void *arg;
};

void amr_collectives_init(struct member *member);
int amr_collective_start(struct member *member, const struct contribution *contribution);
unsigned int amr_collective_missing(struct member *member, enum collective_stream stream,
				    uint32_t sequence);
void amr_collective_redirect(struct member *member, const void *arg, void *values, void *new_arg);
void amr_collectives_fail(struct member *member, int error);
void amr_collectives_close(struct member *member);
void amr_collective_up(struct amrdma_call *call, const void *data, size_t size, void *arg);
void amr_collective_down(struct amrdma_call *call, const void *data, size_t size, void *arg);

/* inquiry.c */
int amr_collective_await(struct member *member, enum collective_stream stream,
			 bool (*done)(const void *arg), const void *arg, int64_t deadline);
int amr_collective_explain(struct member *member, enum collective_stream stream);
void amr_inquiry_answer(struct amrdma_call *call, const void *data, size_t size, void *arg);

/* allreduce.c */
void amr_allreduce_forget(struct member *member);

/* quiesce.c */
int amr_quiesce_start(struct member *member, enum collective_stream stream,
		      struct amrdma_completion *completion);
void amr_quiesces_advance(struct member *member);
void amr_quiesces_fail(struct member *member, int error);
void amr_service_publish(struct member *member, bool in_pass);

/* broadcast.c */
/* The ranks to which a broadcast is passed on, if not to all. They need not be aligned. */
struct audience {
	const void *ranks;
	uint32_t count;
};

int amr_broadcast(struct amrdma_endpoint *ep, const struct audience *others, unsigned int id,
		  const void *data, size_t size, const struct amrdma_call_options *options);
void amr_broadcast_relay(struct amrdma_call *call, const void *data, size_t size, void *arg);

#endif
