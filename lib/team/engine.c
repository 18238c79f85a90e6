// SPDX-License-Identifier: MIT
/*
 * Running a collective's steps, one round at a time. Nothing here waits, but for a caller without
 * a completion. A send stops when its peer has no room, and goes on at the end of a later pass.
 *
 * Nobody asks whether a receiver is ready. A message is for the first step that still awaits its
 * sender, and is copied if that has not begun. Large data comes only after the agreement, so a rank
 * keeps no more than its own collectives are to receive.
 *
 * A caller that gives up gets its memory back, but the steps go on, or the others would wait for
 * ever. Their messages then have no data, and say that they are spoiled.
 */
#include "team/team.h"

struct early {
	struct list node;
	int job_rank;
	size_t size;
	uint64_t message[];
};

static struct team_collective *collective_find(struct member *member, uint64_t team_id,
					       uint32_t sequence)
{
	struct list *open = &teams_of(member)->open;

	for (struct list *node = open->next; node != open; node = node->next) {
		struct team_collective *each = list_owner(node, struct team_collective, node);

		if (each->team_id == team_id && each->sequence == sequence)
			return each;
	}
	return NULL;
}

static struct team_collective *collective_alloc(struct member *member, uint64_t team_id,
						uint32_t sequence)
{
	struct team_collective *collective = calloc(1, sizeof(*collective));

	if (!collective)
		return NULL;
	collective->member = member;
	collective->team_id = team_id;
	collective->sequence = sequence;
	list_init(&collective->node);
	list_init(&collective->early);
	return collective;
}

/*
 * Returns the team's next collective, with its agreement planned, or NULL. Run it, or discard it.
 */
struct team_collective *amr_engine_create(struct amrdma_team *team)
{
	struct team_collective *collective;

	collective = collective_alloc(team->member, team->id, team->next_sequence);
	if (!collective)
		return NULL;
	collective->team = team;
	team->holds++;
	collective->plan.team = team;
	amr_plan_agreement(&collective->plan);
	return collective;
}

void amr_engine_discard(struct team_collective *collective)
{
	for (struct list *node = collective->early.next; node != &collective->early;) {
		struct early *early = list_owner(node, struct early, node);

		node = node->next;
		free(early);
	}
	list_remove(&collective->node);
	if (collective->team)
		amr_team_put(collective->team);
	free(collective->plan.steps);
	free(collective->agreement.value);
	free(collective->agreement.bag);
	free(collective->starts);
	free(collective->scratch);
	free(collective);
}

static void collective_finish(struct team_collective *collective, int error)
{
	struct amrdma_completion *completion = collective->completion;
	struct amr_cause cause = { .error = error };

	if (error == -EBADE)
		cause.text =
			"the ranks disagree on the collective, its sizes, type, operation or root";
	else if (error == -ECANCELED && collective->spoiled)
		cause.text =
			"another rank has given this collective up, after a timeout or a signal";
	if (collective->outcome)
		*collective->outcome = cause;
	collective->member->ep->notified = true;
	amr_engine_discard(collective);
	if (completion)
		amr_completion_release_with(completion, &cause);
}

/* The others cannot go on without this rank, and it cannot tell them so in any other way. */
static void collective_cannot_go_on(struct team_collective *collective)
{
	amr_roster_lose(collective->member->roster, collective->member->index, LOSS_UNREACHABLE);
}

static bool step_receives(const struct step *step)
{
	return step->kind == STEP_MERGE || step->kind == STEP_TAKE_RESULT ||
	       step->kind == STEP_RECEIVE || step->kind == STEP_COMBINE;
}

/* Returns the step after @step, if that is in the same round. */
static struct step *round_next(const struct team_collective *collective, struct step *step)
{
	step++;
	return step < collective->plan.steps + collective->plan.count && step->joins ? step : NULL;
}

static struct step *round_first(const struct team_collective *collective)
{
	return collective->round < collective->plan.count ?
	       &collective->plan.steps[collective->round] : NULL;
}

static int agreement_take(struct team_collective *collective, struct step *step, const void *data,
			  size_t size)
{
	const struct amrdma_team *team = collective->team;
	int err;

	collective->spoiled |= collective->abandoned && collective->combiner.custom;
	err = amr_agreement_read(&collective->agreement,
				 collective->spoiled ? NULL : &collective->combiner,
				 step->kind == STEP_TAKE_RESULT,
				 team->place_of[step->peer] < team->place_of[team->rank], data,
				 size);
	/* After an error, the collective waits here for the loss that follows. */
	step->done = !err;
	return err;
}

static int piece_take(struct team_collective *collective, struct step *step, const void *data,
		      size_t size)
{
	const struct combiner *combiner = &collective->combiner;

	if (size > step->size - step->moved ||
	    (step->kind == STEP_COMBINE && size % combiner->element))
		return -EPROTO;
	collective->spoiled |= collective->abandoned;
	if (!collective->spoiled && step->kind == STEP_COMBINE)
		combiner->combine(step->to + step->moved, data, size / combiner->element,
				  combiner->arg);
	else if (!collective->spoiled)
		memcpy(step->to + step->moved, data, size);
	step->moved += size;
	step->done = !size || step->moved == step->size;
	return 0;
}

/* Returns 1 if a step of this round has taken it, 0 if none awaits it, or an error. */
static int message_offer(struct team_collective *collective, int job_rank,
			 const struct team_header *header, size_t size)
{
	for (struct step *step = round_first(collective); step;
	     step = round_next(collective, step)) {
		if (step->done || !step_receives(step) ||
		    collective->team->job_ranks[step->peer] != job_rank)
			continue;
		collective->spoiled |= !!header->spoiled;
		size -= sizeof(*header);
		if (step->kind < STEP_AGREED)
			return agreement_take(collective, step, header + 1, size) ?: 1;
		return piece_take(collective, step, header + 1, size) ?: 1;
	}
	return 0;
}

/* For a round that has just begun. Afterwards no message waits for any step of it. */
static void early_take(struct team_collective *collective)
{
	for (struct list *node = collective->early.next; node != &collective->early;) {
		struct early *early = list_owner(node, struct early, node);
		int ret = message_offer(collective, early->job_rank, (void *)early->message,
					early->size);

		node = node->next;
		if (ret < 0)
			collective_cannot_go_on(collective);
		if (ret) {
			list_remove(&early->node);
			free(early);
		}
	}
}

static void message_send(struct team_collective *collective, const struct step *step,
			 struct team_header *header, size_t size)
{
	*header = (struct team_header) {
		htole64(collective->team_id), htole32(collective->sequence),
		htole32(collective->spoiled),
	};
	amr_member_send(collective->member, collective->team->job_ranks[step->peer], ID_TEAM,
			header, size);
}

static void agreement_send(struct team_collective *collective, struct step *step)
{
	size_t size;
	void *message = amr_agreement_write(&collective->agreement, collective->team, step, &size);

	if (message)
		message_send(collective, step, message, size);
	else
		collective_cannot_go_on(collective);
	step->sent = message;
	free(message);
}

/* One piece at most goes to the peer's queue, which would otherwise get a copy of all the data. */
static void pieces_send(struct team_collective *collective, struct step *step,
			const struct amrdma_peer *peer)
{
	size_t element = collective->combiner.element ?: 1, most = PIECE_MAX / element * element;
	size_t ready = step->relays ? round_first(collective)->moved : step->size;
	struct {
		struct team_header header;
		char data[PIECE_MAX];
	} message;

	collective->spoiled |= collective->abandoned;
	while (!step->sent && (step->moved < ready || collective->spoiled) &&
	       amr_queue_empty(peer)) {
		size_t size = collective->spoiled ? 0 : min(ready - step->moved, most);

		if (size)
			memcpy(message.data, step->from + step->moved, size);
		message_send(collective, step, &message.header, sizeof(message.header) + size);
		step->moved += size;
		step->sent = !size || step->moved == step->size;
	}
}

/* It is done once its messages are in slots, from where they leave with no more help. */
static void step_send(struct team_collective *collective, struct step *step)
{
	struct amrdma_peer *peer;

	if (amr_member_peer(collective->member, collective->team->job_ranks[step->peer], &peer)) {
		collective_cannot_go_on(collective);
		return;
	}
	if (!step->sent) {
		if (step->kind == STEP_SEND)
			pieces_send(collective, step, peer);
		else
			agreement_send(collective, step);
		step->calls = peer->batch.calls + peer->queue.calls;
	}
	/* The loss of a rank will end the collective. */
	step->done = step->sent && peer->batch.calls >= step->calls && !peer->flow.error;
}

static void step_run(struct team_collective *collective, struct step *step)
{
	if (step->done || step_receives(step))
		return;
	if (step->kind == STEP_AGREED) {
		struct agreement *agreement = &collective->agreement;

		agreement->mismatch |= agreement->balance != 0;
		if (agreement->mismatch)
			collective->plan.count = collective->round + 1;
		else if (collective->deliver && !collective->abandoned && !collective->spoiled)
			collective->deliver(collective);
		step->done = true;
	} else if (step->kind == STEP_COPY) {
		collective->spoiled |= collective->abandoned;
		if (!collective->spoiled)
			memmove(step->to, step->from, step->size);
		step->done = true;
	/* Two sends of a round to one peer are neighbours, and must not mix. */
	} else if (!step->joins || step[-1].kind != step->kind || step[-1].peer != step->peer ||
		   step[-1].sent) {
		step_send(collective, step);
	}
}

/* May free it. */
static void collective_advance(struct team_collective *collective)
{
	struct step *step, *last = NULL;

	while ((step = round_first(collective))) {
		bool done = true;

		for (; step; step = round_next(collective, step)) {
			step_run(collective, step);
			done &= step->done;
			last = step;
		}
		if (!done)
			return;
		collective->round = last + 1 - collective->plan.steps;
		early_take(collective);
	}
	collective_finish(collective, collective->agreement.mismatch ? -EBADE :
				      collective->spoiled ? -ECANCELED : 0);
}

static int early_keep(struct team_collective *collective, int job_rank, const void *data,
		      size_t size)
{
	struct early *early = malloc(sizeof(*early) + size);

	if (!early)
		return -ENOMEM;
	*early = (struct early) { .job_rank = job_rank, .size = size };
	memcpy(early->message, data, size);
	list_init(&early->node);
	list_append(&collective->early, &early->node);
	return 0;
}

/* Until this rank starts the collective, one without steps keeps its messages. */
static int message_take(struct member *member, int job_rank, const struct team_header *header,
			size_t size)
{
	uint64_t team_id = le64toh(header->team);
	uint32_t sequence = le32toh(header->sequence);
	struct team_collective *collective = collective_find(member, team_id, sequence);
	int ret;

	if (!collective) {
		collective = collective_alloc(member, team_id, sequence);
		if (!collective)
			return -ENOMEM;
		list_append(&teams_of(member)->open, &collective->node);
	}
	ret = message_offer(collective, job_rank, header, size);
	if (ret > 0)
		collective_advance(collective);
	return ret ? min(ret, 0) : early_keep(collective, job_rank, header, size);
}

/* The handler of ID_TEAM. */
void amr_engine_message(struct amrdma_call *call, const void *data, size_t size, void *arg)
{
	struct member *member = amr_member_called(call);
	int err = -EPROTO;

	if (amr_job_error(member->ep) || teams_of(member)->closed)
		return;
	if (size >= sizeof(struct team_header))
		err = message_take(member, amrdma_caller_rank(call), data, size);
	if (err)
		amr_peer_reject(call->peer, err);
}

/* At the end of a pass, which may have brought room. */
void amr_engine_advance_all(struct member *member)
{
	struct list *open = &teams_of(member)->open;

	for (struct list *node = open->next; node != open;) {
		struct team_collective *collective = list_owner(node, struct team_collective, node);

		node = node->next;
		if (collective->team)
			collective_advance(collective);
	}
}

void amr_engine_fail_all(struct member *member, int error)
{
	struct list *open = &teams_of(member)->open;

	for (struct list *node = open->next; node != open;) {
		struct team_collective *collective = list_owner(node, struct team_collective, node);

		node = node->next;
		collective_finish(collective, error);
	}
}

static bool outcome_is_known(const void *outcome)
{
	return ((const struct amr_cause *)outcome)->error != OUTCOME_UNKNOWN;
}

/* Returns @error, with the rank that the collective waits for as its cause. */
static int collective_abandon(struct team_collective *collective, int error)
{
	struct step *step = round_first(collective);

	while (step->done)
		step++;
	collective->outcome = NULL;
	collective->abandoned = true;
	/* A relay may have nothing else to wake it. */
	amr_wake(collective->member->mailbox);
	return amr_cause_set(&(struct amr_cause) {
		error,
		.rank = error == -ETIMEDOUT ? collective->team->job_ranks[step->peer] + 1 : 0 });
}

/* Takes over the collective, whose plan is whole. It may have ended by the time this returns. */
int amr_engine_start(struct team_collective *collective)
{
	struct member *member = collective->member;
	struct team_collective *placeholder;

	if (collective->plan.failed) {
		amr_engine_discard(collective);
		return -ENOMEM;
	}
	placeholder = collective_find(member, collective->team_id, collective->sequence);
	if (placeholder) {
		list_append_all(&collective->early, &placeholder->early);
		amr_engine_discard(placeholder);
	}
	collective->team->next_sequence++;
	list_append(&teams_of(member)->open, &collective->node);
	if (collective->completion)
		amr_completion_hold(collective->completion);
	early_take(collective);
	collective_advance(collective);
	return 0;
}

/* Returns 0 once the collective that has @outcome has ended, however it did. */
int amr_engine_await(struct amrdma_endpoint *ep, const struct amr_cause *outcome, int timeout_ms)
{
	int err = amr_await(ep, outcome_is_known, outcome, amr_deadline(timeout_ms));

	return outcome_is_known(outcome) ? 0 : err;
}

/* Starts it, and waits for it unless the options have a completion. */
int amr_engine_run(struct team_collective *collective, const struct amrdma_team_options *options)
{
	struct amr_cause outcome = { .error = OUTCOME_UNKNOWN };
	struct member *member = collective->member;
	struct amrdma_endpoint *ep = member->ep;
	uint32_t sequence = collective->sequence;
	uint64_t team_id = collective->team_id;
	int err;

	collective->completion = options->completion;
	collective->outcome = options->completion ? NULL : &outcome;
	err = amr_engine_start(collective);
	if (err || options->completion)
		return err;
	err = amr_engine_await(ep, &outcome, options->timeout_ms ?: -1);
	if (!err)
		return amr_cause_set(&outcome);
	/* A handler may have forked, and the child has no member. */
	if (amr_forked(ep))
		return err;
	return collective_abandon(collective_find(member, team_id, sequence), err);
}
