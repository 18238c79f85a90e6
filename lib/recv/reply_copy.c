// SPDX-License-Identifier: MIT
/*
 * Replying from a thread other than the endpoint's. That thread may not touch the rings, and the
 * owner may not be polling, so the kernel copies the reply into the flow. Such a reply is not
 * ordered against the owner's records, and can land between the fragments of one.
 */
#include "send/pack.h"

/* The run that says whose reply this is. */
#define REPLY_TO_RUN	(AMRDMA_RUN_HEADER + sizeof(struct reply_to))
/* What each span has of the reply itself, and the most that this holds. */
#define SPAN_ROOM	(AMRDMA_SPAN_MAX - REPLY_TO_RUN)
#define WHOLE_MAX	(SPAN_ROOM - AMRDMA_RUN_HEADER)
#define FRAGMENT_MAX	(WHOLE_MAX - sizeof(struct fragment))

/*
 * Locks the mailbox and returns the index of the call's flow, which cannot get a new owner until
 * that is unlocked. Returns an error, without the lock, if the endpoint or the peer is gone.
 */
int amr_call_lock_flow(const struct amrdma_call *call)
{
	struct amr_mailbox *mailbox = call->mailbox;

	if (!amr_mailbox_lock(mailbox))
		return -EBADF;
	if (load_acquire(&call->peer->handle.serial) == call->serial)
		return (int)(call->peer - mailbox->ep->peers);
	pthread_mutex_unlock(&mailbox->lock);
	return -EPIPE;
}

/* Writes @item into @count spans, whose data go one after another in @buffer. */
static void spans_write(struct amrdma_span *spans, size_t count, char *buffer,
			const struct reply_to *to, struct item *item)
{
	for (size_t i = 0; i < count; i++) {
		__le64 commit_word;
		struct amr_batch batch = batch_on_buffer(buffer + i * AMRDMA_SPAN_MAX,
							 i ? SPAN_ROOM : AMRDMA_SPAN_MAX,
							 &commit_word);

		if (!i)
			record_write(&batch, record_type(KIND_CONTROL, CONTROL_REPLY_UNORDERED), to,
				     sizeof(*to));
		if (item->size > WHOLE_MAX)
			amr_fragment_write(&batch, item);
		else if (!to->error)
			record_write(&batch, item->type, item->data, item->size);
		spans[i] = (struct amrdma_span) { (uintptr_t)batch.data, batch.commit };
	}
}

/* The kernel takes all of the spans or none, so no other record comes between them. */
static int spans_send(const struct amrdma_call *call, const struct amrdma_span *spans, size_t count)
{
	struct amrdma_cmd_send cmd = {
		.size = sizeof(cmd),
		.count = count,
		.spans = (uintptr_t)spans,
	};
	int ret = amr_call_lock_flow(call);

	if (ret < 0)
		return ret;
	cmd.flow = ret;
	ret = amr_command(&call->mailbox->device, AMRDMA_CMD_SEND, (uintptr_t)&cmd);
	pthread_mutex_unlock(&call->mailbox->lock);
	return ret;
}

/* With an error, @size must be 0. After -ENOMEM or -ENOBUFS, nothing has been sent. */
int amr_reply_by_copy(const struct amrdma_call *call, int error, const void *data, size_t size)
{
	const struct reply_to to = reply_to_of(call, error);
	struct item item = {
		.data = data,
		.type = record_type(KIND_CONTROL, CONTROL_REPLY),
		.size = size,
	};
	size_t count = 1, room = REPLY_TO_RUN + record_need(size);
	struct amrdma_span *spans;
	int err;

	if (size > WHOLE_MAX) {
		count = (size + FRAGMENT_MAX - 1) / FRAGMENT_MAX;
		room = count * AMRDMA_SPAN_MAX;
	}
	spans = calloc(1, count * sizeof(*spans) + room);
	if (!spans)
		return -ENOMEM;
	spans_write(spans, count, (char *)(spans + count), &to, &item);
	err = spans_send(call, spans, count);
	free(spans);
	return err;
}
