/* SPDX-License-Identifier: GPL-2.0 */
/* A link's frames, credits and healing. A rule that the module breaks fails the test. */
#ifndef PEER_LINK_H
#define PEER_LINK_H

#include "greeting.h"

struct link {
	struct conn *conn;	/* NULL while it is broken; frames are then only kept */
	struct greeting ours;	/* as last exchanged */
	struct greeting theirs;
	const char *secret;
	FILE *log;
	uint32_t window;
	uint32_t sent;
	uint32_t acked;
	uint32_t received;
	uint32_t told;		/* the last ack that went out */
	uint32_t resent;	/* frames received with RESENT */
	uint32_t answered;
	uint32_t status;	/* in the last DONE */
	uint64_t last_flow;
	bool silent;		/* acknowledges nothing more, and ignores PING */
	bool due;		/* the next frame is waiting for a credit */
	bool said_bye;
	bool heard_bye;
	/* Gets the messages that name a flow. NULL while there is no flow. */
	void (*deliver)(void *flow, const struct message *message);
	void *flow;
	struct frame next;
	struct frame kept[WINDOW];
};

#define LINK_AWAIT(link, condition) do {				\
	int64_t deadline_ = now_ms() + PATIENCE_MS;			\
									\
	while (!(condition))						\
		CHECK(link_step(link, deadline_));			\
} while (0)

struct link *link_open(const char *secret, FILE *log);
/* Says BYE, waits to hear it, and disconnects. */
void link_leave(struct link *link);
void link_break(struct link *link);
/* Returns the answer. */
int link_resume(struct link *link);
void link_free(struct link *link);

uint32_t link_credits(const struct link *link);
/* Adds a message to the next frame, and returns its body, all zeros. */
void *link_add(struct link *link, struct message header);
/* Sends the next frame, even if it is empty, as soon as there is a credit. */
void link_send(struct link *link, uint32_t flags);
/* Takes one frame, and sends what is due. Returns false if none came. */
bool link_step(struct link *link, int64_t deadline);
/* Returns once the module has acknowledged the PING. */
void link_ping(struct link *link);

/* The next frame with its header filled in, for a test to spoil and send by itself. */
struct frame *link_seal(struct link *link);
/* Drops frames as if they had never arrived, up to one that holds a message of @type. */
void link_lose_until(struct link *link, enum message_type type);

#endif
