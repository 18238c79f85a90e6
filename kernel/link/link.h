/* SPDX-License-Identifier: GPL-2.0 */
/* A link is all the lanes between two nodes. This layer finds or makes them, and picks one. */
#ifndef AMRDMA_LINK_H
#define AMRDMA_LINK_H

#include "lane/client.h"

struct amrdma_conn;
struct amrdma_spread;
struct amrdma_user;

/* How a flow is counted among those to its address. Owned by spread.c. */
struct amrdma_spread_use {
	struct amrdma_spread *spread;
	u8 places[2];
};

/* For the layers above. */
int amrdma_links_init(const struct amrdma_client_ops *ops);
void amrdma_links_drain(void);
void amrdma_links_exit(void);
int amrdma_route_attach(struct amrdma_lane_client *client, const struct amrdma_addr *addr,
			u32 lane_index, struct amrdma_user *user);
u32 amrdma_spread_join(struct amrdma_spread_use *use, const struct amrdma_addr *addr, u16 own_port);
void amrdma_spread_leave(struct amrdma_spread_use *use);

/* local.c */
int amrdma_local_init(void);
void amrdma_local_exit(void);
struct amrdma_lane *amrdma_local_pick(void);
bool amrdma_local_wind_down(void);

/* dial.c and accept.c */
struct amrdma_lane *amrdma_link_dial(const struct amrdma_addr *addr, unsigned long deadline);
void amrdma_link_accept(struct amrdma_conn *conn, const struct amrdma_wire_greeting *request);

/* route.c and listen.c */
int amrdma_route_init(void);
void amrdma_route_exit(void);
int amrdma_listen_init(void);
void amrdma_listen_exit(void);

#endif
