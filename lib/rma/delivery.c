// SPDX-License-Identifier: MIT
/* An answer that is put into a locator of the caller's. The flow then carries its length. */
#include "rma/rma.h"

struct delivery {
	struct mail mail;
	struct amrdma_call call;
	struct extent source;
	size_t size;
	char small[];
};

static void delivered(struct amrdma_peer *peer, int error, void *arg)
{
	struct delivery *delivery = arg;
	__le64 length = htole64(delivery->size);

	amr_answer_in_flow(peer, delivery->call.number, error, &length, sizeof(length));
	free(delivery);
	peer->bulk_arrived--;
	amr_peer_work_end(peer);
}

static int put(struct delivery *delivery)
{
	static const struct amrdma_call_options forced = { .flags = CALL_FORCED };
	struct amrdma_peer *peer = delivery->call.peer;
	struct item item = {};
	struct operation *op;
	int err;

	amr_reap(peer->ep);
	if (peer->error || peer->disconnected)
		return amrdma_peer_error(peer);
	op = amr_operation_create(peer, NULL);
	if (!op)
		return -ENOMEM;
	err = amr_operation_aim(op, &delivery->call.result, 0, delivery->size);
	if (err) {
		amr_operation_withdraw(op);
		return err;
	}
	op->unordered = true;
	op->done = delivered;
	op->arg = delivery;
	amr_operation_put(op, &delivery->source, &item);
	return amr_operation_send(op, &item, &forced);
}

static void start(struct amrdma_endpoint *ep, struct mail *mail)
{
	struct delivery *delivery = list_owner(mail, struct delivery, mail);
	struct amrdma_peer *peer = delivery->call.peer;
	int err;

	if (peer->serial != delivery->call.serial) {
		amr_extent_drop(&delivery->source);
		free(delivery);
		return;
	}
	peer->bulk_arrived++;
	amr_peer_work_begin(peer);
	err = put(delivery);
	amr_extent_drop(&delivery->source);
	if (err)
		delivered(peer, err, delivery);
}

static int copy(struct delivery *delivery, const void *data)
{
	struct amrdma_buffer *buffer;
	int err;

	delivery->source = (struct extent) { .data = delivery->small, .size = delivery->size };
	if (delivery->size > AMRDMA_SMALL_MAX) {
		err = amr_buffer_alloc(delivery->call.shared->memory, delivery->size, 0, &buffer);
		if (err)
			return err;
		amr_extent_of(buffer, 0, delivery->size, &delivery->source);
		amrdma_buffer_drop(buffer);
	}
	memcpy(delivery->source.data, data, delivery->size);
	return 0;
}

/* From any thread. After an error the call has not been answered. */
int amr_deliver(const struct amrdma_call *call, const struct answer *answer)
{
	bool small = answer->size <= AMRDMA_SMALL_MAX;
	struct delivery *delivery;
	int err;

	if (answer->size > call->result.length)
		return -EOVERFLOW;
	delivery = malloc(sizeof(*delivery) + (small ? answer->size : 0));
	if (!delivery)
		return -ENOMEM;
	*delivery = (struct delivery) { .mail.run = start, .call = *call, .size = answer->size };
	if (call->place == CALL_IN_HANDLER) {
		delivery->call.shared = call->peer->ep->shared;
		delivery->call.serial = call->peer->serial;
	}
	if (answer->buffer && !small)
		err = amr_extent_of(answer->buffer, answer->offset, answer->size,
				    &delivery->source);
	else
		err = copy(delivery, answer->data);

	if (!err && amr_current == delivery->call.shared) {
		start(amr_current->ep, &delivery->mail);
	} else if (err || !amr_post(delivery->call.shared, &delivery->mail)) {
		amr_extent_drop(&delivery->source);
		free(delivery);
		return err ?: -EBADF;
	}
	return 0;
}
