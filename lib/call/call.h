/* SPDX-License-Identifier: MIT */
/*
 * The calls that may wait. A wait runs handlers, and a handler may disconnect or fork(). So
 * whoever uses a peer after a wait pins it first, and afterwards checks that this is not a
 * child.
 */
#ifndef AMR_CALL_H
#define AMR_CALL_H

#include "recv/recv.h"

/* shared_wait.c */
void amr_shared_await_room(struct amrdma_peer *peer, const struct item *item, int64_t deadline);

/* call.c */
int amr_check_call(struct amrdma_peer *peer, unsigned int id, size_t size);
int amr_call_options(struct amrdma_call_options *to, const struct amrdma_call_options *from,
		     const struct amrdma_endpoint *ep);
int amr_send_waiting(struct amrdma_peer *peer, struct item *item, int64_t deadline);
int amr_send(struct amrdma_peer *peer, struct item *item,
	     const struct amrdma_call_options *options);
int amr_request_admit(struct amrdma_peer *peer, struct item *item,
		      const struct amrdma_call_options *options);
int amr_request_make(struct amrdma_peer *peer, struct item *item,
		     const struct amrdma_call_options *options);
int amr_send_call(struct amrdma_peer *peer, struct item *item,
		  const struct amrdma_call_options *options);

/* connect.c */
int amr_connect_start(struct amrdma_endpoint *ep, const struct amrdma_cmd_connect *cmd,
		      struct amrdma_peer **peer);

/* reserve.c */
int amr_reserve(struct amrdma_peer *peer, unsigned int id, size_t size, unsigned int flags,
		void **data);
void amr_reservations_end(struct amrdma_endpoint *ep);

/* service.c */
/* Who drives the endpoint, if the program's own thread does not. At most one is set. */
struct amr_driver {
	struct service *service;
	bool in_channel;
};

int amr_driver_take_for_channel(struct amrdma_endpoint *ep);
void amr_driver_return(struct amrdma_endpoint *ep);

#endif
