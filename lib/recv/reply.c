// SPDX-License-Identifier: MIT
/*
 * The target's side of requests: replying to a call, now or later. Each gets exactly one
 * reply, and a reply is never refused for lack of room.
 *
 * On the endpoint's thread a reply is batched like a call. From another thread it goes by
 * reply_copy.c, or as mail if the kernel has no room for that. If the caller gave a locator
 * for the result, call->deliver puts the data there first.
 */
#include <unistd.h>

#include "send/pack.h"

/* For the endpoint's own thread. A reply that comes in its turn needs no number. */
int amr_reply_in_flow(const struct amrdma_call *call, int error, const void *data, size_t size)
{
	struct amrdma_peer *peer = call->peer;
	bool in_turn = call->number == peer->inbound.next_reply;

	peer->inbound.next_reply = call->number + 1;
	if (unlikely(error || !in_turn)) {
		const struct reply_to to = reply_to_of(call, error);
		int err = amr_send_reply(peer, CONTROL_REPLY_TO, &to, sizeof(to));

		if (err || error)
			return err;
	}
	return amr_send_reply(peer, CONTROL_REPLY, data, size);
}

/* Records in @call how to tell, after its handler has returned, whether its peer is still there. */
static void call_note_peer(struct amrdma_call *call)
{
	call->mailbox = call->peer->ep->mailbox;
	call->serial = call->peer->handle.serial;
}

/* Copies @size bytes from @copied. If that is NULL, the caller must set the source. */
struct amr_reply_mail *amr_reply_mail_create(const struct amrdma_call *call, const void *copied,
					     size_t size)
{
	struct amr_reply_mail *reply = malloc(sizeof(*reply) + (copied ? size : 0));

	if (!reply)
		return NULL;
	*reply = (struct amr_reply_mail) { .call = *call, .size = size };
	if (call->place == CALL_IN_HANDLER)
		call_note_peer(&reply->call);
	if (copied)
		reply->source = (struct extent) { .data = memcpy(reply->copy, copied, size),
						  .size = size };
	return reply;
}

void amr_reply_mail_free(struct amr_reply_mail *reply)
{
	amr_extent_drop(&reply->source);
	free(reply);
}

static void reply_mail_run(struct amrdma_endpoint *ep, struct amr_mail *mail)
{
	struct amr_reply_mail *reply = list_owner(mail, struct amr_reply_mail, mail);

	if (reply->call.peer->handle.serial == reply->call.serial)
		reply->send(reply);
	else
		amr_reply_mail_free(reply);
}

/* Takes over @reply. In a pass of its endpoint, @send runs at once. */
int amr_reply_mail_post(struct amr_reply_mail *reply, void (*send)(struct amr_reply_mail *reply))
{
	reply->mail.run = reply_mail_run;
	reply->send = send;
	if (amr_current == reply->call.mailbox) {
		reply_mail_run(amr_current->ep, &reply->mail);
	} else if (!amr_post(reply->call.mailbox, &reply->mail)) {
		amr_reply_mail_free(reply);
		return -EBADF;
	}
	return 0;
}

static void reply_mail_send(struct amr_reply_mail *reply)
{
	amr_reply_in_flow(&reply->call, reply->error, reply->source.data, reply->size);
	amr_reply_mail_free(reply);
}

static int reply_from_other_thread(const struct amrdma_call *call, int error, const void *data,
				   size_t size)
{
	int err = amr_reply_by_copy(call, error, data, size);
	struct amr_reply_mail *reply;

	if (err != -ENOMEM && err != -ENOBUFS)
		return err;
	reply = amr_reply_mail_create(call, size ? data : NULL, size);
	if (!reply)
		return -ENOMEM;
	reply->error = error;
	return amr_reply_mail_post(reply, reply_mail_send);
}

static int reply_send(struct amrdma_call *call, int error, const void *data, size_t size)
{
	int err;

	if (call->place == CALL_IN_HANDLER || amr_current == call->mailbox) {
		if (call->place != CALL_IN_HANDLER && call->peer->handle.serial != call->serial)
			return -EPIPE;
		return amr_reply_in_flow(call, error, data, size);
	}
	err = reply_from_other_thread(call, error, data, error ? 0 : size);
	/* The caller must not be left waiting, and an error needs far less memory. */
	if (err == -ENOMEM && !error)
		reply_from_other_thread(call, err, NULL, 0);
	return err;
}

/* Does nothing if the call has had its reply. */
static int reply_once(struct amrdma_call *call, const struct reply *reply)
{
	int err;

	if (call->replied)
		return -EALREADY;
	call->replied = true;
	call->fate = reply->fate;
	if (call->completion)
		amr_completion_release_with(call->completion, &(struct amr_cause) {
			.error = reply->error, .handler = call->handler, .fate = call->fate,
		});
	if (!call->wants_reply)
		return 0;
	if (unlikely(call->place == CALL_IN_HANDLER && !call->peer->ep))
		return -EBADF;
	if (!call->deliver || reply->error || !reply->size)
		return reply_send(call, reply->error, reply->data, reply->size);
	err = call->deliver(call, reply);
	if (err)
		reply_send(call, err, NULL, 0);
	return err;
}

/* The library's own reply: an empty one, or why the call did not run. */
int amr_reply(struct amrdma_call *call, int refusal)
{
	return reply_once(call, &(struct reply) { .error = refusal, .fate = FATE_NOT_RUN });
}

/* A deferred call is gone after this, whatever it returns. */
static int reply_and_release(struct amrdma_call *call, const struct reply *reply)
{
	int err;

	if (!call)
		return -EINVAL;
	/* The handlers of a run of plain calls share one call, with nothing to record in it. */
	if (call->place == CALL_IN_HANDLER && !call->wants_reply && !call->completion)
		return 0;
	if (call->place == CALL_DEFERRED && call->mailbox->pid != getpid())
		return -EBADF;
	err = reply_once(call, reply);
	if (call->place == CALL_DEFERRED) {
		amr_work_end(call->mailbox, 1);
		amr_mailbox_put(call->mailbox);
		free(call);
	}
	return err;
}

static __attribute__((noinline)) int reply_slowly(struct amrdma_call *call, const void *data,
						  size_t size)
{
	struct reply reply = { .fate = FATE_REPLY_LOST, .data = data, .size = size };

	/* A bad reply becomes an error reply, so that the caller is not left waiting. */
	if (size > AMRDMA_PAYLOAD_MAX)
		reply.error = -EMSGSIZE;
	else if (!data && size)
		reply.error = -EINVAL;
	return reply_and_release(call, &reply) ?: reply.error;
}

int amrdma_reply_buffer(struct amrdma_call *call, const struct amrdma_buffer *buffer, size_t offset,
			size_t size)
{
	struct reply reply = {
		.fate = FATE_REPLY_LOST, .size = size, .buffer = buffer, .offset = offset,
	};
	struct extent extent;
	int err;

	reply.error = amr_extent_of(buffer, offset, size, &extent);
	reply.data = extent.data;
	if (call && !call->deliver && size > AMRDMA_PAYLOAD_MAX)
		reply.error = reply.error ?: -EMSGSIZE;
	err = reply_and_release(call, &reply) ?: reply.error;
	amr_extent_drop(&extent);
	return err;
}

/* For a reply in its turn, from the handler. */
static __attribute__((noinline)) int reply_any_size(struct amrdma_call *call, const void *data,
						    size_t size)
{
	struct amrdma_peer *peer = call->peer;

	if (unlikely(size > RECORD_MAX || !record_fits(peer, size)))
		return reply_slowly(call, data, size);
	call->replied = true;
	peer->inbound.next_reply++;
	batch_add(&peer->batch, record_type(KIND_CONTROL, CONTROL_REPLY), data, size);
	return batch_keep_timer(peer);
}

int amrdma_reply(struct amrdma_call *call, const void *data, size_t size)
{
	struct amrdma_peer *peer;

	if (unlikely(!call || call->place != CALL_IN_HANDLER || !call->wants_reply ||
		     call->replied || call->bulk || !data ||
		     call->number != call->peer->inbound.next_reply))
		return reply_slowly(call, data, size);
	peer = call->peer;
	if (unlikely(size != 8 ||
		     !batch_takes_word(&peer->batch, record_type(KIND_CONTROL, CONTROL_REPLY))))
		return reply_any_size(call, data, size);
	call->replied = true;
	peer->inbound.next_reply++;
	batch_add_word(&peer->batch, data);
	return batch_keep_timer(peer);
}

int amrdma_reply_error(struct amrdma_call *call, int error)
{
	const struct reply reply = { .error = error < 0 ? error : -EINVAL, .fate = FATE_OWN_ERROR };
	int err = reply_and_release(call, &reply);

	if (err)
		return err;
	return error < 0 ? 0 : -EINVAL;
}

/* Passes on what became of another call, as the reply to one that was deferred. */
int amr_reply_with_cause(struct amrdma_call *call, const struct amr_cause *cause)
{
	const struct reply reply = { .error = cause->error, .fate = cause->fate };

	call->handler = cause->handler;
	return reply_and_release(call, &reply);
}

static int call_origin(const struct amrdma_call *call)
{
	if (call->place == CALL_IN_HANDLER && !call->completion)
		return call->peer->roster.caller_rank;
	return call->origin;
}

/* Moves the duty to reply to @to, which then counts as work until it is released. */
void amr_call_detach(struct amrdma_call *to, struct amrdma_call *from, enum call_place place)
{
	*to = *from;
	to->place = place;
	if (place == CALL_DEFERRED)
		to->bulk = NULL;
	to->origin = call_origin(from);
	if (from->place == CALL_IN_HANDLER)
		call_note_peer(to);
	if (from->place == CALL_IN_HANDLER && from->wants_reply)
		amr_path_note_detached(from->peer);
	amr_work_begin(amr_mailbox_get(to->mailbox), 1);
	from->replied = from->wants_reply || from->completion;
}

int amrdma_defer(struct amrdma_call *call, struct amrdma_call **later)
{
	if (!call || !later || call->place == CALL_DEFERRED)
		return -EINVAL;
	*later = NULL;
	if (call->replied)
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
	struct amrdma_endpoint *ep;
	struct amrdma_peer *root;

	if (!call || call->place != CALL_IN_HANDLER)
		return NULL;
	if (likely(!call->completion))
		return call->peer;
	/* A broadcast, so the endpoint is in a job, unless the handler has forked. */
	ep = call->peer->ep;
	if (!ep || ep->roster.hooks->rank_peer(ep, call->origin - 1, &root))
		return NULL;
	return root;
}

int amrdma_caller_rank(const struct amrdma_call *call)
{
	if (!call || !call->peer)
		return -EINVAL;
	return call_origin(call) ? call_origin(call) - 1 : -ENOTSOCK;
}

int amrdma_caller_name(const struct amrdma_call *call, char *name, size_t size)
{
	struct amrdma_cmd_query query;
	int ret;

	if (!call || !name)
		return -EINVAL;
	if (call->place == CALL_IN_HANDLER)
		return amrdma_peer_name(amrdma_caller(call), name, size);
	if (call->completion)
		return -EOPNOTSUPP;
	ret = amr_call_lock_flow(call);
	if (ret < 0)
		return ret;
	ret = amr_flow_query(&call->mailbox->device, ret, &query);
	pthread_mutex_unlock(&call->mailbox->lock);
	return ret ?: amr_format_address(&query.out_addr, name, size);
}
