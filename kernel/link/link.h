/* SPDX-License-Identifier: GPL-2.0 */
/* A link is all the lanes between two nodes. This layer finds or makes them, and picks one. */
#ifndef AMRDMA_LINK_H
#define AMRDMA_LINK_H

#include "base/addr.h"
#include "base/node.h"
#include "lane/client.h"

struct amrdma_conn;
struct amrdma_spread;
struct amrdma_user;

/* The lane that a flow would like. It is compared as bytes, so its addresses are tidy. */
struct amrdma_wish {
	struct amrdma_node *node;
	struct amrdma_path path;
	u16 lane;
	u16 rail;		/* 0 for that very path; else 1 + a turn among the link's paths */
	s32 numa_node;		/* for such a turn. Otherwise it is 0 */
};

/* A search for a lane. */
struct amrdma_seek {
	unsigned long deadline;
	struct amrdma_cause cause;	/* if it fails */
	bool makeshift;			/* if not, whether a later one may find a better lane */
};

/* How a flow is counted among those to its address. Owned by spread.c. */
struct amrdma_spread_use {
	struct amrdma_spread *spread;
	u8 places[2];
};

/* For the layers above. */
int amrdma_links_init(const struct amrdma_client_ops *ops);
void amrdma_links_drain(void);
void amrdma_links_exit(void);
int amrdma_serve_begin(struct amrdma_node *node);
void amrdma_serve_end(struct amrdma_node *node);
int amrdma_route_attach(struct amrdma_lane_client *client, const struct amrdma_wish *wish,
			struct amrdma_user *user);
void amrdma_routes_doubt(const struct amrdma_addr *addr);
void amrdma_spread_join(struct amrdma_spread_use *use, struct amrdma_wish *wish, u16 own_port,
			u16 port);
void amrdma_spread_leave(struct amrdma_spread_use *use);

/* local.c */
int amrdma_local_init(void);
void amrdma_local_exit(void);
struct amrdma_lane *amrdma_local_pick(void);
bool amrdma_local_wind_down(void);
void amrdma_local_replace_loopback(struct net *net, struct amrdma_addr *addr);

/* dial.c, seek.c and accept.c */
struct amrdma_dial;
struct amrdma_lane *amrdma_link_dial(struct amrdma_dial *dial, u32 index);
struct amrdma_lane *amrdma_link_seek(const struct amrdma_wish *wish, struct amrdma_seek *seek);
struct amrdma_lane *amrdma_link_seek_beside(struct amrdma_lane *first,
					    const struct amrdma_wish *wish,
					    struct amrdma_seek *seek);
void amrdma_link_accept(struct amrdma_conn *conn, const struct amrdma_wire_greeting *request);
void amrdma_link_record_refusal(struct amrdma_node *node, const struct rdma_cm_id *id,
				struct amrdma_cause cause);

/* route.c */
int amrdma_route_init(void);
void amrdma_routes_drop(struct amrdma_node *node);
void amrdma_route_exit(void);

/* listen.c */
int amrdma_listen_init(void);
int amrdma_listen_start(struct amrdma_node *node);
void amrdma_listen_stop(struct amrdma_node *node);
void amrdma_listen_exit(void);

/* serve.c */
int amrdma_serve_init(void);
void amrdma_serve_exit(void);

#endif
