/* SPDX-License-Identifier: MIT */
/*
 * Teams, and the one engine that runs their collectives.
 *
 * A collective is a list of steps, which is planned when it starts. It has two phases. The first,
 * the agreement, has the same steps whatever the collective is. It shows every rank whether all
 * have asked for the same, so none is left waiting for a step that another does not have. Small
 * data rides along with it. Only large data has a second phase.
 */
#ifndef AMR_TEAM_H
#define AMR_TEAM_H

#include "coll/coll.h"

/* The most data in a message of the second phase. With its header, it fits in one slot. */
#define PIECE_MAX	16192

/*
 * Ranks are the team's. A rank's place is its index in the order, which keeps each node together.
 */
struct amrdma_team {
	struct list node;
	struct member *member;
	uint64_t id;			/* the same on all its ranks */
	unsigned int holds;		/* the user's, and one for each open collective */
	uint32_t next_sequence;
	struct split *split;		/* one that its caller has stopped waiting for */
	int rank;
	int size;
	int node_count;
	bool even;			/* each node has as many ranks */
	int *job_ranks;			/* by rank */
	int *node_of;			/* by rank */
	int *place_of;			/* by rank */
	int *order;			/* by place */
	int *node_starts;		/* by node: its first place. One more gives the end */
	int room[];
};

/* A member's own. Every member that this folder is given is a struct team_member. */
struct teams {
	struct list all;
	struct amrdma_team *whole;
	struct list open;		/* collectives, the oldest first */
	bool closed;
};

struct team_member {
	struct coll_member coll;
	struct teams teams;
};

static inline struct teams *teams_of(const struct member *member)
{
	return &list_owner(coll_of(member), struct team_member, coll)->teams;
}

static inline int team_node_size(const struct amrdma_team *team, int node)
{
	return team->node_starts[node + 1] - team->node_starts[node];
}

/* The rank that is the @local'th of its node. */
static inline int team_rank_at(const struct amrdma_team *team, int node, int local)
{
	return team->order[team->node_starts[node] + local];
}

static inline int team_local_of(const struct amrdma_team *team, int rank)
{
	return team->place_of[rank] - team->node_starts[team->node_of[rank]];
}

/* Its results are on the wire. */
static inline uint64_t hash_add(uint64_t hash, uint64_t word)
{
	hash = (hash ^ word) * UINT64_C(0x9e3779b97f4a7c15) + 1;
	hash = (hash ^ hash >> 29) * UINT64_C(0xd6e8feb86659fd93);
	return hash ^ hash >> 32;
}

/* Starts each message of ID_TEAM. */
struct team_header {
	__le64 team;
	__le32 sequence;
	__le32 spoiled;		/* its sender has given up, or had data from one that has */
};

/* combine.c */
struct combiner {
	amrdma_combine_fn combine;	/* NULL unless it is a reduction */
	void *arg;
	size_t element;
	bool custom;
};

int amr_combiner_find(struct combiner *combiner, enum amrdma_type type, enum amrdma_op op,
		      const struct amrdma_team_options *options);

/* plan.c */
enum step_kind {
	/* The agreement's. What a send takes from the bag depends on its kind. */
	STEP_SEND_UP,
	STEP_SEND_ACROSS,
	STEP_SEND_OUT,		/* the result, to another node's first rank */
	STEP_SEND_DOWN,		/* the result, to a child on this node */
	STEP_MERGE,
	STEP_TAKE_RESULT,
	STEP_AGREED,
	/* The second phase's. */
	STEP_SEND,
	STEP_RECEIVE,
	STEP_COMBINE,		/* receives, and combines that with what is there */
	STEP_COPY,		/* within this rank */
};

struct step {
	enum step_kind kind;
	bool joins;		/* it runs together with the one before it, in one round */
	bool relays;		/* it sends only what the round's first step has received */
	bool sent;		/* all of it, though perhaps only to the peer's queue */
	bool done;
	int peer;
	char *to;
	const char *from;
	size_t size;
	size_t moved;
	uint64_t calls;		/* the peer's count, once it is all in slots */
};

struct plan {
	const struct amrdma_team *team;
	struct step *steps;
	size_t count;
	size_t room;
	bool round_open;
	bool failed;		/* for want of memory */
};

void amr_plan_add(struct plan *plan, struct step step);
void amr_plan_end_round(struct plan *plan);
void amr_plan_agreement(struct plan *plan);
void amr_plan_broadcast(struct plan *plan, char *data, size_t size, int root);
void amr_plan_allreduce(struct plan *plan, char *data, size_t count, size_t element);
void amr_plan_scan(struct plan *plan, char *data, size_t size);
void amr_plan_gather(struct plan *plan, char *data, const size_t *starts);

/* agreement.c */
#define TO_EVERYONE	((1 << 20) - 1)

struct agreement {
	uint64_t signature;	/* of what this rank has asked for */
	uint64_t balance;	/* what pairs must agree on. Over all ranks, it adds up to 0 */
	bool mismatch;
	char *value;		/* what is being reduced */
	size_t value_size;
	char *bag;		/* items, each for one rank or for everyone */
	size_t bag_size;
};

struct bag_item {
	int from;
	int to;
	size_t size;
	const char *data;
};

int amr_bag_add(struct agreement *agreement, const struct bag_item *item);
bool amr_bag_next(const struct agreement *agreement, size_t *at, struct bag_item *item);
void *amr_agreement_write(struct agreement *agreement, const struct amrdma_team *team,
			  const struct step *step, size_t *size);
int amr_agreement_read(struct agreement *agreement, const struct combiner *combiner, bool is_result,
		       bool theirs_first, const void *data, size_t size);

/* engine.c */
#define OUTCOME_UNKNOWN	1

struct team_collective {
	struct list node;
	struct member *member;
	uint64_t team_id;
	uint32_t sequence;
	struct list early;		/* messages for steps that have yet to begin */

	/* From when this rank starts it. */
	struct amrdma_team *team;
	struct plan plan;
	size_t round;			/* the first of the steps that are running */
	struct agreement agreement;
	struct combiner combiner;
	/* Puts what the agreement has brought in the caller's memory. */
	void (*deliver)(struct team_collective *collective);
	char *receive;
	size_t size;			/* of that, in a broadcast or a reduction */
	size_t *starts;			/* by rank: where its part of that begins. Then the end */
	int prefix;			/* the ranks of a scan that count here */
	void *scratch;
	struct amrdma_completion *completion;
	struct amr_cause *outcome;	/* of a waiting caller */
	bool abandoned;			/* the caller's memory may no longer be touched */
	bool spoiled;
};

struct team_collective *amr_engine_create(struct amrdma_team *team);
void amr_engine_discard(struct team_collective *collective);
int amr_engine_start(struct team_collective *collective);
int amr_engine_await(struct amrdma_endpoint *ep, const struct amr_cause *outcome, int timeout_ms);
int amr_engine_run(struct team_collective *collective, const struct amrdma_team_options *options);
void amr_engine_message(struct amrdma_call *call, const void *data, size_t size, void *arg);
void amr_engine_advance_all(struct member *member);
void amr_engine_fail_all(struct member *member, int error);

/* layout.c */
struct amrdma_team *amr_team_create(struct member *member, uint64_t id, const int *job_ranks,
				    int size);
void amr_team_put(struct amrdma_team *team);
int amr_team_check(const struct amrdma_team *team);

/* verbs.c */
int amr_team_gather_choices(struct amrdma_team *team, void *choices, size_t size,
			    struct amr_cause *outcome);

/* team.c */
void amr_teams_init(struct member *member);
void amr_teams_close(struct member *member);
void amr_teams_destroy(struct member *member);

#endif
