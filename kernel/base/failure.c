// SPDX-License-Identifier: GPL-2.0
/*
 * A node's record of failed dials and links, which outlives them and their programs. A failure
 * that repeats takes one entry, so that the retries of an outage do not push its cause out.
 */
#define pr_fmt(fmt) KBUILD_MODNAME ": " fmt

#include <linux/jiffies.h>

#include "base/addr.h"
#include "base/failure.h"

static bool failures_alike(const struct amrdma_failure *a, const struct amrdma_failure *b)
{
	return a->type == b->type && amrdma_addr_same_ip(&a->addr, &b->addr) &&
	       !memcmp(&a->cause, &b->cause, sizeof(a->cause)) && !strcmp(a->device, b->device);
}

/* Returns the entry of a failure like this one, or else the oldest, emptied. */
static struct amrdma_failure_entry *entry_for(struct amrdma_failures *failures,
					      const struct amrdma_failure *failure)
{
	struct amrdma_failure_entry *entry, *oldest = failures->entries;

	for (entry = failures->entries; entry < failures->entries + AMRDMA_FAILURES_KEPT; entry++) {
		if (failures_alike(&entry->failure, failure))
			return entry;
		if (entry->number < oldest->number)
			oldest = entry;
	}
	oldest->count = 0;
	return oldest;
}

static void failure_log(const struct amrdma_failure *failure)
{
	static const char *const subjects[] = {
		[AMRDMA_FAILED_DIAL] = "a dial to",
		[AMRDMA_FAILED_ACCEPT] = "a dial from",
		[AMRDMA_FAILED_CONNECTION] = "a connection to",
		[AMRDMA_FAILED_LINK] = "the link to",
		[AMRDMA_FAILED_LISTEN] = "listening on",
	};
	char text[AMRDMA_CAUSE_TEXT_SIZE];

	amrdma_cause_describe(failure->cause, text);
	pr_info_ratelimited("%s %pI6c failed%s%s: %s\n", subjects[failure->type], failure->addr.ip,
			    *failure->device ? " on " : "", failure->device, text);
}

/* In a worker or a handler of rdma_cm. */
void amrdma_failure_record(struct amrdma_failures *failures, const struct amrdma_failure *failure)
{
	struct amrdma_failure_entry *entry;
	bool again;

	if (!failure->cause.kind)
		return;
	spin_lock(&failures->lock);
	entry = entry_for(failures, failure);
	again = entry->count;
	entry->failure = *failure;
	entry->number = ++failures->last_number;
	entry->jiffies = get_jiffies_64();
	entry->count += entry->count < U32_MAX;
	spin_unlock(&failures->lock);
	if (!again || failure->type == AMRDMA_FAILED_CONNECTION ||
	    failure->type == AMRDMA_FAILED_LINK)
		failure_log(failure);
}

int amrdma_failure_stat(struct amrdma_failures *failures, struct amrdma_cmd_stat_failure *cmd)
{
	struct amrdma_failure_entry *entry, found = {};

	spin_lock(&failures->lock);
	for (entry = failures->entries; entry < failures->entries + AMRDMA_FAILURES_KEPT; entry++) {
		if (entry->number >= (cmd->failure ?: 1) &&
		    (!found.number || entry->number < found.number))
			found = *entry;
	}
	spin_unlock(&failures->lock);
	if (!found.number)
		return -ENOENT;
	cmd->failure = found.number;
	cmd->out_addr = found.failure.addr;
	cmd->out_addr.port = 0;
	strscpy_pad(cmd->out_device, found.failure.device, sizeof(cmd->out_device));
	cmd->out_type = found.failure.type;
	cmd->out_count = found.count;
	cmd->out_age_ms = jiffies64_to_msecs(get_jiffies_64() - found.jiffies);
	cmd->out_link = found.failure.link;
	cmd->out_cause = found.failure.cause;
	amrdma_cause_describe(cmd->out_cause, cmd->out_text);
	return 0;
}
