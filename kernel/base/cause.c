// SPDX-License-Identifier: GPL-2.0
/* Keeping the first cause of a failure, which has many consequences, and putting it in words. */
#include <rdma/ib_cm.h>
#include <rdma/rdma_cm.h>

#include "base/cause.h"
#include "base/wire.h"

/* For every slot. Only a failure takes it. */
static DEFINE_SPINLOCK(causes_lock);

/* These follow whatever stops a queue pair, and may be seen before that is. */
bool amrdma_cause_is_weak(struct amrdma_cause cause)
{
	return cause.kind == AMRDMA_CAUSE_POST ||
	       (cause.kind == AMRDMA_CAUSE_COMPLETION && cause.code == IB_WC_WR_FLUSH_ERR);
}

/* In any context. */
void amrdma_cause_set(struct amrdma_cause *slot, struct amrdma_cause cause)
{
	unsigned long flags;

	spin_lock_irqsave(&causes_lock, flags);
	if (!slot->kind ||
	    (amrdma_cause_is_weak(*slot) && cause.kind && !amrdma_cause_is_weak(cause)))
		*slot = cause;
	spin_unlock_irqrestore(&causes_lock, flags);
}

struct amrdma_cause amrdma_cause_get(const struct amrdma_cause *slot)
{
	struct amrdma_cause cause;
	unsigned long flags;

	spin_lock_irqsave(&causes_lock, flags);
	cause = *slot;
	spin_unlock_irqrestore(&causes_lock, flags);
	return cause;
}

static const char *refusal_words(struct amrdma_cause cause)
{
	switch (cause.code) {
	case AMRDMA_HANDSHAKE_VERSION:
		return "another version of the protocol";
	case AMRDMA_HANDSHAKE_BUSY:
		return cause.error ? "the acceptor cannot make a queue pair" :
				     "the acceptor is busy";
	case AMRDMA_HANDSHAKE_POLICY:
		return "the acceptor's policy";
	case AMRDMA_HANDSHAKE_MTU:
		return "the MTU";
	case AMRDMA_HANDSHAKE_SECRET:
		return "the secrets differ";
	case AMRDMA_HANDSHAKE_FULL:
		return "too many links";
	default:
		return "the acceptor has, or lacks, such a link";
	}
}

static const char *address_words(struct amrdma_cause cause)
{
	if (cause.error == ENODEV)
		return "the route leads through no RDMA device";
	return cause.error == ETIMEDOUT ? "no neighbour answers for the address" : "no route";
}

static int words_write(struct amrdma_cause cause, char *text, size_t size)
{
	static const char *const plain[] = {
		[AMRDMA_CAUSE_NONE] = "",
		[AMRDMA_CAUSE_POLICY] = "this node's policy forbids it",
		[AMRDMA_CAUSE_RESOURCE] = "cannot make a queue pair or a listener",
		[AMRDMA_CAUSE_POST] = "the device refused a request",
		[AMRDMA_CAUSE_SILENT] = "no answer in time",
		[AMRDMA_CAUSE_DROPPED] = "the other node found the connection broken",
		[AMRDMA_CAUSE_PROTOCOL] = "the other node broke the protocol",
		[AMRDMA_CAUSE_MOVED] =
			"the other node has given up or restarted, or its address has moved",
	};
	bool rejected = cause.code == RDMA_CM_EVENT_REJECTED && cause.detail > 0;

	if (cause.kind == AMRDMA_CAUSE_RESOURCE && cause.error == EXFULL)
		return scnprintf(text, size, "too many links");
	switch (cause.kind) {
	case AMRDMA_CAUSE_ADDRESS:
		return scnprintf(text, size, "%s", address_words(cause));
	case AMRDMA_CAUSE_CM:
		return scnprintf(text, size, "rdma_cm event \"%s\", status %d%s%s",
				 rdma_event_msg(cause.code), cause.detail, rejected ? ": " : "",
				 rejected ? ibcm_reject_msg(cause.detail) : "");
	case AMRDMA_CAUSE_REFUSED:
		return scnprintf(text, size, "refused: %s", refusal_words(cause));
	case AMRDMA_CAUSE_COMPLETION:
		return scnprintf(text, size, "completion status %u, \"%s\", vendor code %#x",
				 cause.code, ib_wc_status_msg(cause.code), cause.detail);
	case AMRDMA_CAUSE_EVENT:
		return scnprintf(text, size, "device event \"%s\"", ib_event_msg(cause.code));
	default:
		return scnprintf(text, size, "%s", plain[cause.kind]);
	}
}

/* Fills the rest of @text with zeros. */
void amrdma_cause_describe(struct amrdma_cause cause, char text[AMRDMA_CAUSE_TEXT_SIZE])
{
	int length;

	memset(text, 0, AMRDMA_CAUSE_TEXT_SIZE);
	length = words_write(cause, text, AMRDMA_CAUSE_TEXT_SIZE);
	/* The other node may have chosen it, and any other value would print as a pointer. */
	if (cause.error && cause.error <= MAX_ERRNO)
		scnprintf(text + length, AMRDMA_CAUSE_TEXT_SIZE - length, " (%pe)",
			  ERR_PTR(-cause.error));
}
