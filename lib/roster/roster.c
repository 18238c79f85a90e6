// SPDX-License-Identifier: MIT
/*
 * A roster's life in one process: init, open, start, destroy. The endpoints open before their
 * ports can be exchanged, but none acts as a member until every address is known.
 */
#include "roster/roster.h"

/*
 * The caller then points roster->locals at zeroed members. Destroy the roster even after an error.
 */
int amr_roster_init(struct roster *roster, int process, int processes, int endpoints,
		    bool has_service)
{
	size_t locals = endpoints + has_service;

	*roster = (struct roster) {
		.process = process,
		.processes = processes,
		.endpoints = endpoints,
		.has_service = has_service,
		.locals = calloc(locals, sizeof(struct member *)),
		.hosts = calloc(processes, sizeof(*roster->hosts)),
		.ports = calloc(processes * locals, sizeof(*roster->ports)),
	};
	pthread_mutex_init(&roster->lock, NULL);
	return roster->locals && roster->hosts && roster->ports ? 0 : -ENOMEM;
}

static int local_index(const struct roster *roster, int local)
{
	if (local < roster->endpoints)
		return roster->process * roster->endpoints + local;
	return roster_size(roster) + roster->process;
}

/* Opens this process's endpoints with the roster's key, and fills in their ports. */
int amr_roster_open(struct roster *roster, const struct amrdma_options *given)
{
	int locals = roster_local_count(roster), total = roster->processes * locals;
	struct amrdma_options options = *given;

	options.key = roster->key;
	/* Two ranks that first call each other at the same moment have two pairs of flows. */
	options.max_peers = options.max_peers ?: 2U * total + 1024;
	for (int i = 0; i < locals; i++) {
		struct member *member = roster->locals[i];
		int err;

		member->peers = calloc(total, sizeof(struct amrdma_peer *));
		if (!member->peers)
			return -ENOMEM;
		err = amrdma_open(&options, &member->ep);
		if (err)
			return err;
		member->roster = roster;
		/* A loss wakes every member, even one whose endpoint has been closed already. */
		member->mailbox = amr_mailbox_get(member->ep->mailbox);
		member->index = local_index(roster, i);
		roster->ports[roster->process * locals + i] = amrdma_port(member->ep);
	}
	return 0;
}

/* For one that was opened before its size was known. Its ports must then be filled in anew. */
void amr_roster_shrink(struct roster *roster, int process, int processes)
{
	roster->process = process;
	roster->processes = processes;
	for (int i = 0; i < roster_local_count(roster); i++)
		roster->locals[i]->index = local_index(roster, i);
}

/* With a flow along every edge of the tree, no rank can die unseen. */
static int member_connect_tree(struct member *member)
{
	struct amrdma_peer *peer;
	int err = 0;

	if (member->index)
		err = amr_member_peer(member, tree_parent(member->index), &peer);
	for (int i = 0; !err && i < FAN_OUT; i++) {
		int child = tree_child(member->index, i, roster_size(member->roster));

		if (child >= 0)
			err = amr_member_peer(member, child, &peer);
	}
	return err ?: amrdma_flush_all(member->ep);
}

/* Makes the endpoints members. Needs every process's address and ports. */
int amr_roster_start(struct roster *roster, const struct amr_job_hooks *hooks)
{
	int err = 0;

	for (int i = 0; i < roster_local_count(roster); i++)
		roster->locals[i]->ep->roster = (struct amr_endpoint_roster) {
			.member = roster->locals[i],
			.hooks = hooks,
		};
	for (int i = 0; !err && i < roster->endpoints; i++)
		err = member_connect_tree(roster->locals[i]);
	return err;
}

/* The members' endpoints must be closed first, since closing one still uses its roster. */
void amr_roster_destroy(struct roster *roster)
{
	for (int i = 0; roster->locals && i < roster_local_count(roster) && roster->locals[i];
	     i++) {
		if (roster->locals[i]->mailbox)
			amr_mailbox_put(roster->locals[i]->mailbox);
		free(roster->locals[i]->peers);
	}
	pthread_mutex_destroy(&roster->lock);
	free(roster->locals);
	free(roster->hosts);
	free(roster->ports);
	free(roster->nodes);
}
