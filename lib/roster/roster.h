/* SPDX-License-Identifier: MIT */
/*
 * A roster: a fixed set of endpoints that know each other by index, and that fail together.
 *
 * Every process has the same number of ranks, and perhaps one service endpoint. A member's
 * index is its rank, or for a service endpoint, the number of ranks plus its process's number.
 */
#ifndef AMR_ROSTER_H
#define AMR_ROSTER_H

#include "endpoint.h"

/* Loss detection, collectives and broadcasts follow trees with this many children to a parent. */
#define FAN_OUT		4
#define ROSTER_KEY_SIZE	(AMRDMA_KEY_MAX + 1)
#define MEMBERS_MAX	(AMRDMA_FLOWS_MAX / 4)

/* The library's own handlers. The IDs are on the wire, so every layer's are listed here. */
enum {
	ID_HELLO = AMRDMA_ID_MAX + 1,
	ID_LOST,
	ID_UP,
	ID_DOWN,
	ID_BROADCAST,
	ID_INQUIRE,		/* a request, so that a library without it still replies */
	ID_TEAM,		/* only where roster->nodes is known */
};

enum loss {
	LOSS_DIED,
	LOSS_UNREACHABLE,
	LOSS_LEFT,
	LOSS_NEVER_CAME,
};

/* Calls that were sent, and calls that have run. */
struct totals {
	uint64_t made;
	uint64_t done;
};

/* One endpoint's part in a roster. Only that endpoint's thread uses it, unless noted. */
struct member {
	/* roster.c's, and constant once the endpoint is open, so any thread may read them. */
	struct roster *roster;
	struct amrdma_endpoint *ep;
	struct amr_mailbox *mailbox;
	int index;

	/* member.c's. */
	struct amrdma_peer **peers;	/* by index, once used */
	struct totals own;		/* the library's own calls, which quiesce leaves out */
	bool leaving;			/* set by the thread that leaves, with a release store */
};

/* This process's view of the whole. */
struct roster {
	/* roster.c's. */
	int process;
	int processes;
	int endpoints;			/* ranks in each process */
	bool has_service;
	struct member **locals;		/* this process's ranks, then its service endpoint */

	/* Filled in by whoever forms the roster, and constant from amr_roster_start() on. */
	char key[ROSTER_KEY_SIZE];
	struct amrdma_addr *hosts;	/* by process */
	uint16_t *ports;		/* by process, then by local member */
	uint32_t *nodes;		/* by process; NULL if one has the library of release 0.1 */

	/* Guards what the local members' threads share. It nests outside a mailbox's lock. */
	pthread_mutex_t lock;

	/* failure.c's. Written once, under the lock. A reader needs only to acquire "lost". */
	int lost;			/* 1 + the rank, or 0 */
	enum loss loss;
};

/* The number of ranks. */
static inline int roster_size(const struct roster *roster)
{
	return roster->processes * roster->endpoints;
}

static inline int roster_local_count(const struct roster *roster)
{
	return roster->endpoints + roster->has_service;
}

static inline bool member_is_service(const struct member *member)
{
	return member->index >= roster_size(member->roster);
}

/* The place of child @i of @place in a tree of @size, or -1. The root is at place 0. */
static inline int tree_child(int place, int i, int size)
{
	int child = place * FAN_OUT + 1 + i;

	return child < size ? child : -1;
}

static inline int tree_parent(int place)
{
	return (place - 1) / FAN_OUT;
}

/* failure.c */
int amr_describe_loss(int rank, int endpoints, enum loss loss);
void amr_roster_lose(struct roster *roster, int rank, enum loss loss);

/* member.c */
int amr_check_rank(const struct amrdma_endpoint *ep);
int amr_member_peer(struct member *member, int index, struct amrdma_peer **peer);
int amr_member_send(struct member *member, int index, uint32_t id, const void *data, size_t size);
struct member *amr_member_called(struct amrdma_call *call);
void amr_member_hello(struct amrdma_call *call, const void *data, size_t size, void *arg);
void amr_member_lost(struct amrdma_call *call, const void *data, size_t size, void *arg);
void amr_member_peer_ended(struct amrdma_peer *peer);
bool amr_member_tell_refusals(struct amrdma_peer *peer);
bool amr_member_spread_loss(struct member *member);
void amr_member_begin_leaving(struct member *member);

/* roster.c */
int amr_roster_init(struct roster *roster, int process, int processes, int endpoints,
		    bool has_service);
int amr_roster_open(struct roster *roster, const struct amrdma_options *options);
void amr_roster_shrink(struct roster *roster, int process, int processes);
int amr_roster_start(struct roster *roster, const struct amr_job_hooks *hooks);
void amr_roster_destroy(struct roster *roster);

#endif
