/* SPDX-License-Identifier: MIT */
/*
 * Teams, and their collectives. Include <amrdma.h>, not this.
 *
 * A team is some of a job's ranks, numbered from 0. Each of them has a handle of its own, which
 * belongs to its endpoint's thread. Every rank of a team must start the same collectives on it, in
 * the same order. Ranks here are the team's.
 *
 * A collective returns 0; -EBADE on every rank, if they disagree on what it is; -EOWNERDEAD;
 * -ETIMEDOUT or -EINTR; -ECANCELED if it needed a rank that has given up so; -EINVAL or -ENOMEM,
 * without having taken part; or -EDEADLK in a handler, unless it has a completion.
 */
#ifndef AMRDMA_TEAM_H
#define AMRDMA_TEAM_H

struct amrdma_team;

/* Colours for amrdma_team_split(). */
#define AMRDMA_NO_TEAM		(-1)
#define AMRDMA_SAME_NODE	(-2)

/* Who gets the result of amrdma_team_reduce(), if not one rank. */
#define AMRDMA_TO_ALL		(-1)
/* Each rank gets that of the ranks up to itself. */
#define AMRDMA_PREFIX		(-2)
/* Each rank gets that of the ranks before it. Rank 0 gets nothing. */
#define AMRDMA_PREFIX_BEFORE	(-3)

#define AMRDMA_ELEMENT_MAX	8192U

/**
 * typedef amrdma_combine_fn - a reduction's own operation, associative and commutative
 * @into: elements, each to be replaced by its combination with that of @from
 * @from: as many. Both are aligned as the caller's arrays are, up to 8 bytes
 * @count: how many
 * @arg: as in the options
 *
 * It runs on the endpoint's thread, and must not call the library.
 */
typedef void (*amrdma_combine_fn)(void *into, const void *from, size_t count, void *arg);

/**
 * struct amrdma_team_options - how to run a collective
 * @size: sizeof(struct amrdma_team_options)
 * @flags: must be 0
 * @timeout_ms: how long to wait; by default, for ever. After a timeout or a signal, the caller's
 *	memory is its own again. The others go on for as long as this rank polls
 * @completion: counts the collective, which then returns at once. The endpoint must go on
 *	polling, and the data must be left alone, until it has ended
 * @send_sizes: for amrdma_team_exchange(): the bytes for each rank
 * @receive_sizes: for that and amrdma_team_gather(): the bytes from each rank
 * @combine: for %AMRDMA_CUSTOM
 * @arg: passed to it
 * @element_size: for %AMRDMA_CUSTOM: up to %AMRDMA_ELEMENT_MAX bytes; by default, that of the type
 *
 * The arrays of sizes are read before the function returns.
 */
struct amrdma_team_options {
	size_t size;
	unsigned int flags;
	int timeout_ms;
	struct amrdma_completion *completion;
	const size_t *send_sizes;
	const size_t *receive_sizes;
	amrdma_combine_fn combine;
	void *arg;
	size_t element_size;
};

/**
 * amrdma_job_team() - get the team of all the job's ranks
 * @ep: an endpoint that has a rank, which is its rank in this team too
 * @team: gets a handle that lasts as long as the job
 *
 * Return: 0; -ENOTSOCK; or -EPROTONOSUPPORT if some process has the library of release 0.1.
 */
int amrdma_job_team(struct amrdma_endpoint *ep, struct amrdma_team **team);

/**
 * amrdma_team_split() - make a team of the ranks that give the same colour
 * @team: the team to split. This is one of its collectives, and it waits
 * @colour: 0 or more; %AMRDMA_SAME_NODE; or %AMRDMA_NO_TEAM
 * @key: orders the new ranks. Equal keys keep the old order
 * @timeout_ms: how long to wait: -1 for no limit, or 0 for not at all
 * @part: gets the new team, or NULL for %AMRDMA_NO_TEAM
 *
 * After a timeout, a signal or -ENOMEM, call it again with the same arguments: it takes up the
 * same split. The others may have their teams by then.
 *
 * Return: as a collective.
 */
int amrdma_team_split(struct amrdma_team *team, int colour, int key, int timeout_ms,
		      struct amrdma_team **part);

/**
 * amrdma_team_free() - give up a handle from amrdma_team_split(), without waiting for anyone
 * @team: the team, or NULL. Its collectives go on. Leaving the job frees those that are left
 */
void amrdma_team_free(struct amrdma_team *team);

/**
 * amrdma_team_size() - count a team's ranks
 * @team: the team
 *
 * Return: the count.
 */
int amrdma_team_size(const struct amrdma_team *team);

/**
 * amrdma_team_rank() - get this endpoint's rank in a team
 * @team: the team
 *
 * Return: the rank.
 */
int amrdma_team_rank(const struct amrdma_team *team);

/**
 * amrdma_team_translate() - find the rank that an endpoint has in another team
 * @from: a team, or NULL for the whole job
 * @rank: the endpoint's rank there
 * @to: the other team, or NULL for the whole job
 *
 * Return: the rank in @to; -ENOENT if it has none; or -EINVAL.
 */
int amrdma_team_translate(const struct amrdma_team *from, int rank, const struct amrdma_team *to);

/**
 * amrdma_team_call() - amrdma_broadcast() to a team's ranks, this one included
 * @team: the team. This is no collective: one rank calls it
 * @id: the handler's ID. amrdma_caller_rank() gives the handler this rank's number in the job
 * @data: the payload, which may be reused on return
 * @size: its length, up to %AMRDMA_PAYLOAD_MAX less 4 bytes for each rank
 * @options: as for amrdma_broadcast(), but without %AMRDMA_PER_PROCESS
 *
 * Return: as amrdma_broadcast().
 */
int amrdma_team_call(struct amrdma_team *team, unsigned int id, const void *data, size_t size,
		     const struct amrdma_call_options *options);

/**
 * amrdma_team_barrier() - wait until every rank of a team has got here
 * @team: the team
 * @options: options, or NULL
 *
 * Return: as a collective.
 */
int amrdma_team_barrier(struct amrdma_team *team, const struct amrdma_team_options *options);

/**
 * amrdma_team_broadcast() - copy one rank's array into everyone's
 * @team: the team
 * @data: the array
 * @size: its length in bytes
 * @root: the rank that has it
 * @options: options, or NULL
 *
 * Return: as a collective.
 */
int amrdma_team_broadcast(struct amrdma_team *team, void *data, size_t size, int root,
			  const struct amrdma_team_options *options);

/**
 * amrdma_team_reduce() - combine the ranks' arrays, element by element: reduce, all-reduce or scan
 * @team: the team
 * @send: this rank's array
 * @receive: gets the result. It may be @send, or NULL on a rank that gets none
 * @count: the elements in each
 * @type: their type
 * @op: the operation. The bitwise ones take only integers
 * @to: a rank, %AMRDMA_TO_ALL, %AMRDMA_PREFIX or %AMRDMA_PREFIX_BEFORE
 * @options: options, or NULL
 *
 * All ranks get the same bits. So does every run that has the same ranks together on its nodes.
 *
 * Return: as a collective.
 */
int amrdma_team_reduce(struct amrdma_team *team, const void *send, void *receive, size_t count,
		       enum amrdma_type type, enum amrdma_op op, int to,
		       const struct amrdma_team_options *options);

/**
 * amrdma_team_gather() - all-gather: give every rank all the ranks' data
 * @team: the team
 * @send: this rank's data. It may be in its place in @receive already
 * @receive: gets each rank's, one after the other
 * @size: the bytes at @send. Without receive_sizes, it is the same on every rank
 * @options: options, or NULL
 *
 * Return: as a collective.
 */
int amrdma_team_gather(struct amrdma_team *team, const void *send, void *receive, size_t size,
		       const struct amrdma_team_options *options);

/**
 * amrdma_team_exchange() - all-to-all: give each rank its own part of this one's data
 * @team: the team
 * @send: a part for each rank, one after the other
 * @receive: gets a part from each rank likewise. It may not overlap @send
 * @size: the bytes in each part, where send_sizes or receive_sizes does not give them
 * @options: options, or NULL
 *
 * Return: as a collective.
 */
int amrdma_team_exchange(struct amrdma_team *team, const void *send, void *receive, size_t size,
			 const struct amrdma_team_options *options);

#endif
