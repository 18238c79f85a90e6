// SPDX-License-Identifier: MIT
/*
 * Sending. A short message goes at once, while the receiver's credit lasts. Any other is offered,
 * and its bytes follow in pieces when a receive has asked for them. So no memory is pinned, and a
 * receiver that falls behind holds its senders back.
 */
#include <endian.h>
#include <errno.h>

#include "fabric/fabric.h"

/* A program may leave the library with no read, after sending what others wait for. */
#define PROMPT_SENDS	2
#define PIECE_MAX	16192
#define CONFIRMED	(FI_TRANSMIT_COMPLETE | FI_DELIVERY_COMPLETE)

static void send_confirmed(int error, const void *data, size_t size, void *op)
{
	fab_complete(op, error);
}

/* With @confirm, the reply to this call completes that send. */
static int message_put(struct contact *contact, const struct fi_msg_tagged *msg, uint64_t flags,
		       const struct op *offer, struct op *confirm)
{
	const struct iovec *iov = msg->msg_iov;
	size_t size = offer ? 0 : iov->iov_len, count = 0;
	struct amrdma_call_options options = AMRDMA_OPTIONS(amrdma_call_options,
		.flags = contact->ep->sent_since_read++ < PROMPT_SENDS ? AMRDMA_UNBATCHED : 0,
		.on_result = confirm ? send_confirmed : NULL, .arg = confirm);
	uint64_t words[4 + EAGER_MAX / 8];
	unsigned int form = 0;

	if (flags & FI_TAGGED) {
		form |= FORM_TAGGED;
		words[count++] = htole64(msg->tag);
	}
	if (flags & FI_REMOTE_CQ_DATA) {
		form |= FORM_DATA;
		words[count++] = htole64(msg->data);
	}
	if (offer) {
		form |= FORM_OFFER;
		words[count++] = htole64(iov->iov_len);
		words[count++] = htole64(offer->number);
	}
	if (size)
		memcpy(words + count, iov->iov_base, size);
	size += count * sizeof(*words);
	if (!options.flags && !confirm)
		return amrdma_call(contact->peer, ID_MESSAGE + form, words, size);
	return amrdma_call_with(contact->peer, ID_MESSAGE + form, words, size, &options);
}

static struct op *send_create(struct contact *contact, const struct fi_msg_tagged *msg,
			      uint64_t flags, bool copy)
{
	const struct iovec *iov = msg->msg_iov;
	struct op *op = malloc(sizeof(*op) + (copy ? iov->iov_len : 0));

	if (!op)
		return NULL;
	*op = (struct op) {
		.entry = { msg->context, .flags = FI_SEND | (flags & (FI_MSG | FI_TAGGED)) },
		.ep = contact->ep,
		.flags = flags,
		.number = contact->next_offer,
		.data = copy ? op->copy : iov->iov_base,
		.size = iov->iov_len,
	};
	if (copy && iov->iov_len)
		memcpy(op->copy, iov->iov_base, iov->iov_len);
	return op;
}

static int send_start(struct contact *contact, const struct fi_msg_tagged *msg, uint64_t flags)
{
	size_t size = msg->msg_iov->iov_len;
	bool eager = size <= EAGER_MAX && size + OVERHEAD <= contact->credit;
	bool confirm = eager && flags & CONFIRMED;
	struct endpoint *ep = contact->ep;
	struct op *op = NULL;
	int err;

	if (!eager || confirm || flags & FI_COMPLETION) {
		op = send_create(contact, msg, flags, !eager && flags & FI_INJECT);
		if (!op)
			return -FI_ENOMEM;
	}
	err = message_put(contact, msg, flags, eager ? NULL : op, confirm ? op : NULL);
	if (err) {
		free(op);
		return err;
	}
	ep->sends += !!op;
	if (!eager) {
		contact->next_offer++;
		TAILQ_INSERT_TAIL(&contact->offers, op, node);
		return 0;
	}
	contact->credit -= size + OVERHEAD;
	if (!op)
		fab_count(&ep->tx, 0);
	else if (!confirm)
		fab_complete(op, 0);
	return 0;
}

/* @msg has one iovec. A @silent send has no completion unless it fails. */
ssize_t fab_send(struct endpoint *ep, const struct fi_msg_tagged *msg, uint64_t flags, bool silent)
{
	struct contact *contact;
	int err;

	LOCKED(ep->domain);
	if (flags & FI_INJECT && msg->msg_iov->iov_len > INJECT_MAX)
		return -FI_EMSGSIZE;
	if (silent)
		flags &= ~(FI_COMPLETION | CONFIRMED);
	else if (!ep->tx.selective)
		flags |= FI_COMPLETION;
	err = fab_contact_reach(ep, msg->addr, &contact) ?: contact->error;
	if (err)
		return err;
	locked->idle_reads = 0;
	err = contact->greeted && ep->sends < SENDS_MAX ? send_start(contact, msg, flags) : -EAGAIN;
	/* Some programs try again with no read between. */
	if (err == -EAGAIN) {
		locked->idle_reads = UINT16_MAX;
		fab_progress(locked, true);
	} else if (err) {
		FI_WARN(&fab_provider, FI_LOG_EP_DATA, "%s\n", amrdma_strerror(err));
	}
	return err;
}

/* Returns false if some are left for when there is room. */
bool fab_send_pieces(struct contact *contact)
{
	struct op *op;

	while ((op = TAILQ_FIRST(&contact->sending))) {
		size_t left = op->size - op->moved, size = left < PIECE_MAX ? left : PIECE_MAX;
		bool confirm = size == left && op->flags & CONFIRMED;
		const struct amrdma_call_options options = AMRDMA_OPTIONS(amrdma_call_options,
			.on_result = confirm ? send_confirmed : NULL, .arg = op);

		if (amrdma_call_with(contact->peer, ID_PIECE, op->data + op->moved, size, &options))
			return false;
		op->moved += size;
		if (size < left)
			continue;
		TAILQ_REMOVE(&contact->sending, op, node);
		if (!confirm)
			fab_complete(op, 0);
	}
	return true;
}

void fab_send_asked(struct amrdma_call *call, const void *data, size_t size, void *arg)
{
	struct contact *contact = amrdma_peer_data(amrdma_caller(call));
	const uint64_t *words = data;
	struct op *op = NULL;

	if (contact && size >= 2 * sizeof(*words))
		op = TAILQ_FIRST(&contact->offers);
	while (op && op->number != le64toh(words[0]))
		op = TAILQ_NEXT(op, node);
	if (!op || le64toh(words[1]) > op->size) {
		fab_contact_drop(amrdma_caller(call), -EPROTO);
		return;
	}
	TAILQ_REMOVE(&contact->offers, op, node);
	op->size = le64toh(words[1]);
	if (!op->size) {
		fab_complete(op, 0);
		return;
	}
	TAILQ_INSERT_TAIL(&contact->sending, op, node);
	fab_contact_owe(contact);
}

void fab_send_credited(struct amrdma_call *call, const void *data, size_t size, void *arg)
{
	struct contact *contact = amrdma_peer_data(amrdma_caller(call));

	if (contact && size >= sizeof(uint64_t))
		contact->credit += le64toh(*(const uint64_t *)data);
}
