// SPDX-License-Identifier: MIT
/*
 * A team's life in one process: init, open, start, destroy. The endpoints open before their
 * ports can be exchanged, but none acts as a member until every address is known.
 */
#include "team/team.h"

/* The caller then points team->locals at zeroed members. Destroy the team even after an error. */
int amr_team_init(struct team *team, int process, int processes, int endpoints, bool has_service)
{
	size_t locals = endpoints + has_service;

	*team = (struct team) {
		.process = process,
		.processes = processes,
		.endpoints = endpoints,
		.has_service = has_service,
		.locals = calloc(locals, sizeof(struct member *)),
		.hosts = calloc(processes, sizeof(*team->hosts)),
		.ports = calloc(processes * locals, sizeof(*team->ports)),
	};
	pthread_mutex_init(&team->lock, NULL);
	return team->locals && team->hosts && team->ports ? 0 : -ENOMEM;
}

/* Opens this process's endpoints with the team's key, and fills in their ports. */
int amr_team_open(struct team *team, const struct amrdma_options *given)
{
	int locals = team_local_count(team), total = team->processes * locals;
	struct amrdma_options options = *given;

	options.key = team->key;
	/* Two ranks that first call each other at the same moment have two pairs of flows. */
	options.max_peers = options.max_peers ?: 2U * total + 1024;
	for (int i = 0; i < locals; i++) {
		struct member *member = team->locals[i];
		int err;

		member->peers = calloc(total, sizeof(struct amrdma_peer *));
		if (!member->peers)
			return -ENOMEM;
		err = amrdma_open(&options, &member->ep);
		if (err)
			return err;
		member->team = team;
		/* A loss wakes every member, even one whose endpoint has been closed already. */
		member->mailbox = amr_mailbox_get(member->ep->mailbox);
		if (i < team->endpoints)
			member->index = team->process * team->endpoints + i;
		else
			member->index = team_size(team) + team->process;
		team->ports[team->process * locals + i] = amrdma_port(member->ep);
	}
	return 0;
}

/* With a flow along every edge of the tree, no rank can die unseen. */
static int member_connect_tree(struct member *member)
{
	struct amrdma_peer *peer;
	int err = 0;

	if (member->index)
		err = amr_member_peer(member, tree_parent(member->index), &peer);
	for (int i = 0; !err && i < FAN_OUT; i++) {
		int child = tree_child(member->index, i, team_size(member->team));

		if (child >= 0)
			err = amr_member_peer(member, child, &peer);
	}
	return err ?: amrdma_flush_all(member->ep);
}

/* Makes the endpoints members. Needs every process's address and ports. */
int amr_team_start(struct team *team, const struct amr_job_hooks *hooks)
{
	int err = 0;

	for (int i = 0; i < team_local_count(team); i++)
		team->locals[i]->ep->team = (struct amr_endpoint_team) {
			.member = team->locals[i],
			.hooks = hooks,
		};
	for (int i = 0; !err && i < team->endpoints; i++)
		err = member_connect_tree(team->locals[i]);
	return err;
}

/* The members' endpoints must be closed first, since closing one still uses its team. */
void amr_team_destroy(struct team *team)
{
	for (int i = 0; team->locals && i < team_local_count(team) && team->locals[i]; i++) {
		if (team->locals[i]->mailbox)
			amr_mailbox_put(team->locals[i]->mailbox);
		free(team->locals[i]->peers);
	}
	pthread_mutex_destroy(&team->lock);
	free(team->locals);
	free(team->hosts);
	free(team->ports);
}
