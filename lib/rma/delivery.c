// SPDX-License-Identifier: MIT
/*
 * A reply that is put into a locator of the caller's. The flow carries only its length, and only
 * once the put has ended, so a caller that hears of the reply finds the data in place.
 */
#include "endpoint.h"

/* So many keep the link busy, and are no sign of a slow caller, however large they are. */
#define UNCOUNTED	2

static void delivery_done(struct amrdma_peer *peer, int error, void *arg)
{
	struct amr_reply_mail *reply = arg;
	__le64 length = htole64(reply->size);

	amr_queue_count_replies(peer, -(ptrdiff_t)reply->charge);
	amr_reply_in_flow(&reply->call, error, &length, sizeof(length));
	amr_reply_mail_free(reply);
	peer->rma.deliveries--;
	amr_peer_work_end(peer);
}

/* After success, delivery_done() runs in a later round of callbacks. */
static int delivery_put(struct amr_reply_mail *reply)
{
	static const struct amrdma_call_options forced = { .flags = CALL_FORCED };
	struct amrdma_peer *peer = reply->call.peer;
	struct item item = { .is_reply = true };
	struct operation *op;
	int err;

	amr_events_reap(peer->ep);
	if (peer->flow.error || amr_peer_disconnected(peer))
		return amrdma_peer_error(peer);
	op = amr_operation_create(peer, NULL);
	if (!op)
		return -ENOMEM;
	err = amr_operation_aim(op, &reply->call.result, 0, reply->size);
	if (err) {
		amr_operation_withdraw(op);
		return err;
	}
	/* Other replies need not wait for this one's data. */
	op->unordered = true;
	op->done = delivery_done;
	op->arg = reply;
	amr_operation_put(op, &reply->source, &item);
	return amr_operation_send(op, &item, &forced);
}

static void delivery_start(struct amr_reply_mail *reply)
{
	struct amrdma_peer *peer = reply->call.peer;
	int err;

	reply->charge = peer->rma.deliveries++ < UNCOUNTED ? 0 : reply->size;
	amr_queue_count_replies(peer, (ptrdiff_t)reply->charge);
	amr_peer_work_begin(peer);
	err = delivery_put(reply);
	if (err)
		delivery_done(peer, err, reply);
}

/* A transfer needs registered memory: the reply's own buffer, or else a copy in a new one. */
static int delivery_take_large(struct amr_reply_mail *mail, const struct reply *reply)
{
	struct amrdma_buffer *buffer;
	int err;

	if (reply->buffer)
		return amr_extent_of(reply->buffer, reply->offset, reply->size, &mail->source);
	err = amr_buffer_alloc(mail->call.mailbox->memory, reply->size, 0, &buffer);
	if (err)
		return err;
	amr_extent_of(buffer, 0, reply->size, &mail->source);
	amrdma_buffer_drop(buffer);
	memcpy(mail->source.data, reply->data, reply->size);
	return 0;
}

/* From any thread. After an error the call has had no reply. */
int amr_deliver(const struct amrdma_call *call, const struct reply *reply)
{
	bool small = reply->size <= AMRDMA_SMALL_MAX;
	struct amr_reply_mail *mail;
	int err;

	if (reply->size > call->result.length)
		return -EOVERFLOW;
	mail = amr_reply_mail_create(call, small ? reply->data : NULL, reply->size);
	if (!mail)
		return -ENOMEM;
	err = small ? 0 : delivery_take_large(mail, reply);
	if (err) {
		amr_reply_mail_free(mail);
		return err;
	}
	return amr_reply_mail_post(mail, delivery_start);
}
