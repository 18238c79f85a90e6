/* SPDX-License-Identifier: GPL-2.0 */
#ifndef AMRDMA_COMMAND_H
#define AMRDMA_COMMAND_H

#include <linux/amrdma.h>

struct amrdma_endpoint;

/* The kernel's copy of a command's argument. */
union amrdma_arg {
	u64 value;
	u32 size;		/* every struct starts with it */
	struct amrdma_cmd_setup setup;
	struct amrdma_cmd_connect connect;
	struct amrdma_cmd_disconnect disconnect;
	struct amrdma_cmd_query query;
	struct amrdma_cmd_send send;
	struct amrdma_cmd_register reg;
	struct amrdma_cmd_deregister dereg;
	struct amrdma_cmd_watch watch;
	struct amrdma_cmd_resolve resolve;
	struct amrdma_cmd_verify verify;
	struct amrdma_cmd_transfer transfer;
	struct amrdma_cmd_cancel cancel;
	struct amrdma_cmd_stat_link stat_link;
	struct amrdma_cmd_stat_endpoint stat_endpoint;
	struct amrdma_cmd_stat_flow stat_flow;
	struct amrdma_cmd_stat_failure stat_failure;
};

int amrdma_command(struct amrdma_endpoint *ep, u32 number, u64 value);

/* The table in command.c says which of these are called with the endpoint's lock. */

/* endpoint.c */
int amrdma_run_setup(struct amrdma_endpoint *ep, union amrdma_arg *arg);
int amrdma_run_close(struct amrdma_endpoint *ep, union amrdma_arg *arg);

/* flow_commands.c */
int amrdma_run_doorbell(struct amrdma_endpoint *ep, union amrdma_arg *arg);
int amrdma_run_wake(struct amrdma_endpoint *ep, union amrdma_arg *arg);
int amrdma_run_connect(struct amrdma_endpoint *ep, union amrdma_arg *arg);
int amrdma_run_disconnect(struct amrdma_endpoint *ep, union amrdma_arg *arg);
int amrdma_run_forget(struct amrdma_endpoint *ep, union amrdma_arg *arg);
int amrdma_run_query(struct amrdma_endpoint *ep, union amrdma_arg *arg);
int amrdma_run_send(struct amrdma_endpoint *ep, union amrdma_arg *arg);
int amrdma_run_transfer(struct amrdma_endpoint *ep, union amrdma_arg *arg);
int amrdma_run_cancel(struct amrdma_endpoint *ep, union amrdma_arg *arg);

/* region_commands.c */
int amrdma_run_register(struct amrdma_endpoint *ep, union amrdma_arg *arg);
int amrdma_run_deregister(struct amrdma_endpoint *ep, union amrdma_arg *arg);
int amrdma_run_watch(struct amrdma_endpoint *ep, union amrdma_arg *arg);
int amrdma_run_resolve(struct amrdma_endpoint *ep, union amrdma_arg *arg);
int amrdma_run_verify(struct amrdma_endpoint *ep, union amrdma_arg *arg);

/* stat.c */
int amrdma_run_stat_link(struct amrdma_endpoint *ep, union amrdma_arg *arg);
int amrdma_run_stat_endpoint(struct amrdma_endpoint *ep, union amrdma_arg *arg);
int amrdma_run_stat_flow(struct amrdma_endpoint *ep, union amrdma_arg *arg);
int amrdma_run_stat_failure(struct amrdma_endpoint *ep, union amrdma_arg *arg);

#endif
