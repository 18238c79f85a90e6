// SPDX-License-Identifier: MIT
/* The target's side of results: answering a call, now or later. */
#include <unistd.h>

#include "region/region.h"
#include "send/pack.h"

/* On the endpoint's own thread, answers are batched like calls. */
int amr_answer_in_flow(struct amrdma_peer *peer, uint64_t number, int error, const void *data,
		       size_t size)
{
	if (unlikely(error || number != peer->next_answer)) {
		const struct reply_to to = { htole64(number), htole32(error), 0 };
		int err = amr_send_forced(peer, record_type(KIND_CONTROL, CONTROL_REPLY_TO), &to,
					  sizeof(to));

		if (err || error) {
			peer->next_answer = number + 1;
			return err;
		}
	}
	peer->next_answer = number + 1;
	return amr_send_forced(peer, record_type(KIND_CONTROL, CONTROL_REPLY), data, size);
}

static int send_answer(struct amrdma_call *call, int error, const void *data, size_t size)
{
	if (call->place != CALL_IN_HANDLER) {
		if (amr_current != call->shared)
			return amr_answer_aside(call, error, data, size);
		if (call->peer->serial != call->serial)
			return -EPIPE;
	}
	return amr_answer_in_flow(call->peer, call->number, error, data, size);
}

/* Does nothing if the call has had its answer. */
static int answer_once(struct amrdma_call *call, const struct answer *answer)
{
	int err;

	if (call->answered)
		return -EALREADY;
	call->answered = true;
	if (call->completion)
		amr_completion_release(call->completion, answer->error);
	if (!call->wants_answer)
		return 0;
	if (unlikely(call->place == CALL_IN_HANDLER && !call->peer->ep))
		return -EBADF;
	if (!call->result.region || answer->error || !answer->size)
		return send_answer(call, answer->error, answer->data, answer->size);
	err = amr_deliver(call, answer);
	if (err)
		send_answer(call, err, NULL, 0);
	return err;
}

int amr_answer(struct amrdma_call *call, int error, const void *data, size_t size)
{
	return answer_once(call, &(struct answer) { .error = error, .data = data, .size = size });
}

static int reply(struct amrdma_call *call, const struct answer *answer)
{
	int err;

	if (!call)
		return -EINVAL;
	/* The handlers of a run of plain calls share one call, with nothing to record in it. */
	if (call->place == CALL_IN_HANDLER && !call->wants_answer && !call->completion)
		return 0;
	if (call->place == CALL_DEFERRED && call->shared->pid != getpid())
		return -EBADF;
	err = answer_once(call, answer);
	if (call->place == CALL_DEFERRED) {
		amr_work_end(call->shared, 1);
		amr_shared_put(call->shared);
		free(call);
	}
	return err;
}

static __attribute__((noinline)) int reply_slowly(struct amrdma_call *call, const void *data,
						  size_t size)
{
	struct answer answer = { .data = data, .size = size };

	answer.error = size > AMRDMA_PAYLOAD_MAX ? -EMSGSIZE : !data && size ? -EINVAL : 0;
	return reply(call, &answer) ?: answer.error;
}

int amrdma_reply_buffer(struct amrdma_call *call, const struct amrdma_buffer *buffer, size_t offset,
			size_t size)
{
	struct answer answer = { .size = size, .buffer = buffer, .offset = offset };
	struct extent extent;
	int err;

	answer.error = amr_extent_of(buffer, offset, size, &extent);
	answer.data = extent.data;
	if (call && !call->result.region && size > AMRDMA_PAYLOAD_MAX)
		answer.error = answer.error ?: -EMSGSIZE;
	err = reply(call, &answer) ?: answer.error;
	amr_extent_drop(&extent);
	return err;
}

int amrdma_reply(struct amrdma_call *call, const void *data, size_t size)
{
	struct amrdma_peer *peer;

	if (unlikely(!call || call->place != CALL_IN_HANDLER || !call->wants_answer ||
		     call->answered || call->bulk || !data || size > RECORD_MAX))
		return reply_slowly(call, data, size);
	peer = call->peer;
	if (unlikely(call->number != peer->next_answer || !record_fits(peer, size)))
		return reply_slowly(call, data, size);

	call->answered = true;
	peer->next_answer++;
	record_write(peer, record_type(KIND_CONTROL, CONTROL_REPLY), data, size);
	if (unlikely(timer_stopped(peer)))
		amr_doorbell(peer->ep, AMRDMA_DOORBELL_OPEN_SLOTS);
	return 0;
}

int amrdma_reply_error(struct amrdma_call *call, int error)
{
	const struct answer answer = { .error = error < 0 ? error : -EINVAL };

	return reply(call, &answer) ?: error < 0 ? 0 : -EINVAL;
}

static int origin(const struct amrdma_call *call)
{
	return call->place == CALL_IN_HANDLER && !call->completion ? call->peer->caller_rank :
								     call->origin;
}

/* Moves the duty to answer to @to, which then counts as work until it is released. */
void amr_call_detach(struct amrdma_call *to, struct amrdma_call *from, enum call_place place)
{
	*to = *from;
	to->place = place;
	if (place == CALL_DEFERRED)
		to->bulk = NULL;
	to->origin = origin(from);
	if (from->place == CALL_IN_HANDLER) {
		to->shared = from->peer->ep->shared;
		to->serial = from->peer->serial;
	}
	amr_work_begin(amr_shared_get(to->shared), 1);
	from->answered = from->wants_answer || from->completion;
}

int amrdma_defer(struct amrdma_call *call, struct amrdma_call **later)
{
	if (!call || !later || call->place == CALL_DEFERRED)
		return -EINVAL;
	*later = NULL;
	if (call->answered)
		return -EALREADY;
	if (call->place == CALL_IN_HANDLER && amr_check_peer(call->peer))
		return -EBADF;
	*later = malloc(sizeof(**later));
	if (!*later) {
		amrdma_reply_error(call, -ENOMEM);
		return -ENOMEM;
	}
	amr_call_detach(*later, call, CALL_DEFERRED);
	return 0;
}

struct amrdma_peer *amrdma_caller(const struct amrdma_call *call)
{
	struct amrdma_peer *root;

	if (!call || call->place != CALL_IN_HANDLER)
		return NULL;
	if (likely(!call->completion))
		return call->peer;
	return amrdma_rank_peer(call->peer->ep, call->origin - 1, &root) ? NULL : root;
}

int amrdma_caller_rank(const struct amrdma_call *call)
{
	if (!call || !call->peer)
		return -EINVAL;
	return origin(call) ? origin(call) - 1 : -ENOTSOCK;
}
