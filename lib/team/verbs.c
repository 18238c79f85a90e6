// SPDX-License-Identifier: MIT
/*
 * The collectives that users call. Each checks its arguments, sums them up in a signature, and then
 * either gives its data to the agreement or plans a second phase. Ranks that have the same
 * signature make the same choice.
 */
#include "team/team.h"

/* The most data that an agreement carries for one rank, and for one pair in an all-to-all. */
#define SMALL_MAX	16384
#define PAIR_MAX	256
/* Beyond so many ranks, all the pairs' data might not fit in one message. */
#define PAIR_RANKS_MAX	1000
/* The ranks that a large all-to-all sends to at one time. */
#define WINDOW		16

enum verb { VERB_BARRIER, VERB_BROADCAST, VERB_REDUCE, VERB_GATHER, VERB_EXCHANGE, VERB_SPLIT };

/* Hashed first, or a small size could make up for another verb. */
static uint64_t signature_of(enum verb verb)
{
	return hash_add(0, verb);
}

static int verb_check(const struct amrdma_team *team, struct amrdma_team_options *options,
		      const struct amrdma_team_options *given)
{
	int err = amr_team_check(team) ?:
		  amr_copy_options(options, sizeof(*options), given,
				   END_OF(options, options->element_size));

	if (err)
		return err;
	if (options->flags)
		return -EOPNOTSUPP;
	return options->completion ? 0 : amr_check_may_dispatch(team->member->ep);
}

/* Runs it, unless @err says that it could not be prepared. */
static int verb_run(struct team_collective *collective, uint64_t signature, int err,
		    const struct amrdma_team_options *options)
{
	if (!collective)
		return -ENOMEM;
	if (err) {
		amr_engine_discard(collective);
		return err;
	}
	collective->agreement.signature = signature;
	amr_plan_end_round(&collective->plan);
	return amr_engine_run(collective, options);
}

static void plan_copy(struct plan *plan, void *to, const void *from, size_t size)
{
	if (to != from)
		amr_plan_add(plan,
			     (struct step) { STEP_COPY, .to = to, .from = from, .size = size });
	amr_plan_end_round(plan);
}

static int bag_add(struct team_collective *collective, int to, const void *data, size_t size)
{
	const struct bag_item item = { collective->team->rank, to, size, data };

	return size ? amr_bag_add(&collective->agreement, &item) : 0;
}

/* Gives each rank @sizes, or else @size, of the caller's memory. */
static int starts_make(struct team_collective *collective, void *receive, const size_t *sizes,
		       size_t size)
{
	int ranks = collective->team->size;
	size_t *starts = calloc(ranks + 1, sizeof(*starts));

	collective->receive = receive;
	collective->starts = starts;
	if (!starts)
		return -ENOMEM;
	for (int i = 0; i < ranks; i++) {
		if (__builtin_add_overflow(starts[i], sizes ? sizes[i] : size, &starts[i + 1]))
			return amr_cause_invalid("the sizes add up to more than memory holds");
	}
	return receive || !starts[ranks] ? 0 : amr_cause_invalid("the array to receive in is NULL");
}

static size_t size_from(const struct team_collective *collective, int rank)
{
	return collective->starts[rank + 1] - collective->starts[rank];
}

/* The signature makes the sizes match. They are checked all the same, since peers chose them. */
static void items_deliver(struct team_collective *collective)
{
	struct bag_item item;
	size_t at = 0;

	while (amr_bag_next(&collective->agreement, &at, &item)) {
		if (item.from < collective->team->size && item.size &&
		    item.size == size_from(collective, item.from))
			memcpy(collective->receive + collective->starts[item.from], item.data,
			       item.size);
	}
}

int amrdma_team_barrier(struct amrdma_team *team, const struct amrdma_team_options *given)
{
	AMR_GUARD(team ? team->member->ep : NULL);
	struct amrdma_team_options options;

	return verb_check(team, &options, given) ?:
	       verb_run(amr_engine_create(team), signature_of(VERB_BARRIER), 0, &options);
}

static void broadcast_deliver(struct team_collective *collective)
{
	struct bag_item item;
	size_t at = 0;

	if (amr_bag_next(&collective->agreement, &at, &item) && item.size == collective->size)
		memcpy(collective->receive, item.data, item.size);
}

int amrdma_team_broadcast(struct amrdma_team *team, void *data, size_t size, int root,
			  const struct amrdma_team_options *given)
{
	AMR_GUARD(team ? team->member->ep : NULL);
	struct team_collective *collective;
	struct amrdma_team_options options;
	int err = verb_check(team, &options, given);

	if (err)
		return err;
	if (root < 0 || root >= team->size || (size && !data))
		return amr_cause_invalid("the root is no rank of the team, or the array is NULL");
	collective = amr_engine_create(team);
	if (!collective)
		return -ENOMEM;
	collective->receive = data;
	collective->size = size;
	if (size > SMALL_MAX)
		amr_plan_broadcast(&collective->plan, data, size, root);
	else if (team->rank == root)
		err = bag_add(collective, TO_EVERYONE, data, size);
	else if (size)
		collective->deliver = broadcast_deliver;
	return verb_run(collective, hash_add(hash_add(signature_of(VERB_BROADCAST), size), root),
			err, &options);
}

static void value_deliver(struct team_collective *collective)
{
	memcpy(collective->receive, collective->agreement.value, collective->size);
}

/* A small scan has gathered every rank's array, and combines those that count in their order. */
static void prefix_deliver(struct team_collective *collective)
{
	const struct combiner *combiner = &collective->combiner;
	const char **arrays = collective->scratch;
	struct bag_item item;
	size_t at = 0;

	while (amr_bag_next(&collective->agreement, &at, &item)) {
		if (item.from < collective->prefix && item.size == collective->size)
			arrays[item.from] = item.data;
	}
	for (int i = 0; i < collective->prefix && arrays[i]; i++) {
		if (i)
			combiner->combine(collective->receive, arrays[i],
					  collective->size / combiner->element, combiner->arg);
		else
			memcpy(collective->receive, arrays[i], collective->size);
	}
}

static int scan_prepare(struct team_collective *collective, const void *send, bool before)
{
	const struct amrdma_team *team = collective->team;
	struct plan *plan = &collective->plan;
	size_t size = collective->size;
	char *sums;

	if (size + 8 <= SMALL_MAX / (size_t)team->size) {
		collective->prefix = team->rank + !before;
		collective->scratch = calloc(team->size, sizeof(char *));
		collective->deliver = prefix_deliver;
		return collective->scratch ? bag_add(collective, TO_EVERYONE, send, size) : -ENOMEM;
	}
	collective->scratch = before ? malloc(size) : NULL;
	sums = before ? collective->scratch : collective->receive;
	if (!sums)
		return -ENOMEM;
	plan_copy(plan, sums, send, size);
	amr_plan_scan(plan, sums, size);
	if (before && team->rank + 1 < team->size)
		amr_plan_add(plan, (struct step) {
			STEP_SEND, .peer = team->rank + 1, .from = sums, .size = size });
	if (before && team->rank)
		amr_plan_add(plan, (struct step) {
			STEP_RECEIVE, .peer = team->rank - 1, .to = collective->receive,
			.size = size });
	return 0;
}

/* A reduction to one rank is one to all, whose result the others drop. */
static int reduce_prepare(struct team_collective *collective, const void *send)
{
	size_t size = collective->size, element = collective->combiner.element;
	char *sums;

	if (size <= SMALL_MAX) {
		collective->agreement.value = malloc(2 * size + 8);
		if (!collective->agreement.value)
			return -ENOMEM;
		collective->agreement.value_size = size;
		memcpy(collective->agreement.value, send, size);
		collective->deliver = collective->receive ? value_deliver : NULL;
		return 0;
	}
	collective->scratch = collective->receive ? NULL : malloc(size);
	sums = collective->receive ?: collective->scratch;
	if (!sums)
		return -ENOMEM;
	plan_copy(&collective->plan, sums, send, size);
	amr_plan_allreduce(&collective->plan, sums, size / element, element);
	return 0;
}

int amrdma_team_reduce(struct amrdma_team *team, const void *send, void *receive, size_t count,
		       enum amrdma_type type, enum amrdma_op op, int to,
		       const struct amrdma_team_options *given)
{
	AMR_GUARD(team ? team->member->ep : NULL);
	uint64_t signature = hash_add(hash_add(signature_of(VERB_REDUCE), count), type);
	struct team_collective *collective;
	struct amrdma_team_options options;
	struct combiner combiner;
	bool gets;
	size_t size;
	int err;

	err = verb_check(team, &options, given) ?: amr_combiner_find(&combiner, type, op, &options);
	if (err)
		return err;
	if (to < AMRDMA_PREFIX_BEFORE || to >= team->size)
		return amr_cause_invalid("'to' is no rank of the team, AMRDMA_TO_ALL or a prefix");
	gets = to == AMRDMA_PREFIX_BEFORE ? team->rank > 0 : to < 0 || to == team->rank;
	if (__builtin_mul_overflow(count, combiner.element, &size) ||
	    (size && (!send || (gets && !receive))))
		return amr_cause_invalid("an array is NULL, or the count is too great");
	collective = amr_engine_create(team);
	if (!collective)
		return -ENOMEM;
	collective->combiner = combiner;
	collective->receive = gets ? receive : NULL;
	collective->size = size;
	if (size && to < AMRDMA_TO_ALL)
		err = scan_prepare(collective, send, to == AMRDMA_PREFIX_BEFORE);
	else if (size)
		err = reduce_prepare(collective, send);
	signature = hash_add(hash_add(hash_add(signature, op), to), combiner.element);
	return verb_run(collective, signature, err, &options);
}

static int gather_prepare(struct team_collective *collective, const void *send, size_t size)
{
	const struct amrdma_team *team = collective->team;
	size_t total = collective->starts[team->size];

	/* The other ranks must hear of this too. */
	if (size != size_from(collective, team->rank)) {
		collective->agreement.mismatch = true;
		return 0;
	}
	if (size && !send)
		return amr_cause_invalid("the array to send is NULL");
	if (total <= SMALL_MAX) {
		collective->deliver = items_deliver;
		return bag_add(collective, TO_EVERYONE, send, size);
	}
	plan_copy(&collective->plan, collective->receive + collective->starts[team->rank], send,
		  size);
	amr_plan_gather(&collective->plan, collective->receive, collective->starts);
	return 0;
}

int amrdma_team_gather(struct amrdma_team *team, const void *send, void *receive, size_t size,
		       const struct amrdma_team_options *given)
{
	AMR_GUARD(team ? team->member->ep : NULL);
	uint64_t signature = signature_of(VERB_GATHER);
	struct team_collective *collective;
	struct amrdma_team_options options;
	int err = verb_check(team, &options, given);

	if (err)
		return err;
	collective = amr_engine_create(team);
	if (!collective)
		return -ENOMEM;
	err = starts_make(collective, receive, options.receive_sizes, size) ?:
	      gather_prepare(collective, send, size);
	for (int i = 0; !err && i < team->size; i++)
		signature = hash_add(signature, size_from(collective, i));
	return verb_run(collective, signature, err, &options);
}

/* Starts a split's all-gather. This rank's @size bytes are in their place already. */
int amr_team_gather_choices(struct amrdma_team *team, void *choices, size_t size,
			    struct amr_cause *outcome)
{
	struct team_collective *collective = amr_engine_create(team);

	if (!collective)
		return -ENOMEM;
	if (starts_make(collective, choices, NULL, size) ||
	    gather_prepare(collective, (char *)choices + team->rank * size, size))
		collective->plan.failed = true;
	collective->agreement.signature = signature_of(VERB_SPLIT);
	collective->outcome = outcome;
	return amr_engine_start(collective);
}

static uint64_t pair_hash(int from, int to, size_t size)
{
	return hash_add(hash_add(hash_add(VERB_EXCHANGE, from), to), size);
}

/* No rank knows all the sizes, so each pair decides by its own. */
static bool pair_is_small(const struct amrdma_team *team, size_t size)
{
	return size <= PAIR_MAX && team->size <= PAIR_RANKS_MAX &&
	       (8 + (size + 7) / 8 * 8) * team->size <= SMALL_MAX;
}

/* A rank adds each pair that it sends to the balance, and takes away each that it receives. */
static int exchange_prepare(struct team_collective *collective, const char *send, size_t total,
			    const size_t *sizes, size_t size)
{
	const struct amrdma_team *team = collective->team;
	struct plan *plan = &collective->plan;
	int self = team->rank, err = 0;
	size_t at = 0;

	for (int i = 0; i < self; i++)
		at += sizes ? sizes[i] : size;
	collective->deliver = items_deliver;
	for (int distance = 0; distance < team->size && !err; distance++) {
		int to = (self + distance) % team->size;
		int from = (self - distance + team->size) % team->size;
		size_t out = sizes ? sizes[to] : size, in = size_from(collective, from);
		char *place = in ? collective->receive + collective->starts[from] : NULL;
		const char *data = out ? send + at % total : NULL;

		collective->agreement.balance +=
			pair_hash(self, to, out) - pair_hash(from, self, in);
		if (pair_is_small(team, out))
			err = bag_add(collective, to, data, out);
		else
			amr_plan_add(plan, (struct step) {
				distance ? STEP_SEND : STEP_COPY, .peer = to, .to = place,
				.from = data, .size = out });
		if (distance && !pair_is_small(team, in))
			amr_plan_add(plan, (struct step) {
				STEP_RECEIVE, .peer = from, .to = place, .size = in });
		if (distance % WINDOW == WINDOW - 1)
			amr_plan_end_round(plan);
		at += out;
	}
	return err;
}

static int exchange_check(const struct team_collective *collective, const char *send,
			  const size_t *sizes, size_t size, size_t *total)
{
	uintptr_t out = (uintptr_t)send, in = (uintptr_t)collective->receive;
	size_t received = collective->starts[collective->team->size];

	*total = 0;
	for (int i = 0; i < collective->team->size; i++) {
		if (__builtin_add_overflow(*total, sizes ? sizes[i] : size, total))
			return amr_cause_invalid("the sizes add up to more than memory holds");
	}
	if (*total && (!send || (received && out < in + received && in < out + *total)))
		return amr_cause_invalid("'send' is NULL, or overlaps 'receive'");
	return 0;
}

int amrdma_team_exchange(struct amrdma_team *team, const void *send, void *receive, size_t size,
			 const struct amrdma_team_options *given)
{
	AMR_GUARD(team ? team->member->ep : NULL);
	struct team_collective *collective;
	struct amrdma_team_options options;
	int err = verb_check(team, &options, given);
	size_t total;

	if (err)
		return err;
	collective = amr_engine_create(team);
	if (!collective)
		return -ENOMEM;
	err = starts_make(collective, receive, options.receive_sizes, size) ?:
	      exchange_check(collective, send, options.send_sizes, size, &total) ?:
	      exchange_prepare(collective, send, total, options.send_sizes, size);
	return verb_run(collective, signature_of(VERB_EXCHANGE), err, &options);
}
