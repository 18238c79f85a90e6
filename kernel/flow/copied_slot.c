// SPDX-License-Identifier: GPL-2.0
/*
 * Copying the spans of a command into slots of the kernel's own. A fault can take for ever, so
 * this runs before any lock is taken. Each list starts with the blank slot that sendq.c needs.
 */
#include <linux/sched/signal.h>
#include <linux/slab.h>
#include <linux/uaccess.h>

#include "flow/copied_slot.h"
#include "flow/sendq.h"

static struct amrdma_slot *slot_add(struct list_head *copies, u64 commit)
{
	struct amrdma_slot *slot;

	slot = kmalloc(sizeof(*slot) + AMRDMA_RUN_END(commit), GFP_KERNEL_ACCOUNT | __GFP_NOWARN);
	if (!slot)
		return NULL;
	*slot = (struct amrdma_slot) { .data = slot + 1, .commit = commit, .allocated = true };
	list_add_tail(&slot->node, copies);
	return slot;
}

static int span_add(struct list_head *copies, const struct amrdma_span *span)
{
	struct amrdma_slot *slot;

	if (!amrdma_commit_valid(span->commit))
		return -EINVAL;
	slot = slot_add(copies, span->commit);
	if (!slot)
		return -ENOMEM;
	if (copy_from_user(slot + 1, u64_to_user_ptr(span->data), AMRDMA_RUN_END(span->commit)))
		return -EFAULT;
	return 0;
}

/* Makes the list that amrdma_sendq_insert() takes. On failure too, free it. */
int amrdma_copies_make(struct list_head *copies, const struct amrdma_cmd_send *cmd)
{
	const struct amrdma_span __user *spans = u64_to_user_ptr(cmd->spans);
	int err = 0;
	u32 i;

	if (cmd->flags)
		return -EOPNOTSUPP;
	if (!cmd->count || cmd->count > AMRDMA_SPANS_MAX)
		return -EINVAL;
	if (!slot_add(copies, 0))
		return -ENOMEM;
	for (i = 0; i < cmd->count && !err; i++) {
		struct amrdma_span span;

		if (copy_from_user(&span, &spans[i], sizeof(span)))
			return -EFAULT;
		err = fatal_signal_pending(current) ? -EINTR : span_add(copies, &span);
		cond_resched();
	}
	return err;
}

int amrdma_copies_make_one(struct list_head *copies, const struct amrdma_span *span)
{
	return slot_add(copies, 0) ? span_add(copies, span) : -ENOMEM;
}

void amrdma_copies_free(struct list_head *copies)
{
	struct amrdma_slot *slot, *next;

	list_for_each_entry_safe(slot, next, copies, node)
		kfree(slot);
}
