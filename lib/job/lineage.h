/* SPDX-License-Identifier: MIT */
/*
 * A lineage: a recoverable job and those that follow it. Each process keeps its first number here,
 * its origin, and one endpoint, its agent, for as long as it is in any of them. The agent is polled
 * only during a recovery, but its node answers for it at any time.
 */
#ifndef AMR_LINEAGE_H
#define AMR_LINEAGE_H

#include "roster/roster.h"

/* What agents tell each other. recover.c says what they mean. */
enum note_kind { NOTE_HERE, NOTE_READY, NOTE_VIEW, NOTE_ADOPTED, NOTE_GO, NOTE_OUT, NOTE_KINDS };

enum standing {
	STANDING_MEMBER,
	STANDING_EXCLUDED,	/* it may be alive, but a view without it has been adopted here */
	STANDING_VANISHED,	/* dead, but it may have gone on while it was cut off */
	STANDING_DEAD,		/* its kernel has said that its agent is gone */
};

/* One of the first job's processes, this one included. */
struct kin {
	struct amrdma_addr agent;
	uint32_t node;
	enum standing standing;
	struct amrdma_peer *peer;	/* dialled from here, and used only to send */
	int64_t next_dial;
	bool cut_off;			/* unreachable lately, and not heard since */
	uint32_t greeted;		/* the last round whose HERE has gone to it */
	uint32_t rounds[NOTE_KINDS];	/* of the latest of each kind that has come from it */
	char key[AMRDMA_KEY_MAX];	/* from its HERE */
};

struct lineage {
	struct amrdma_endpoint *agent;
	char agent_key[ROSTER_KEY_SIZE];
	struct amrdma_options options;	/* of the jobs' endpoints */
	int endpoints;
	bool has_service;
	int self;
	int count;
	int *origins;			/* by process of the present job */

	uint32_t round;
	uint32_t highest;		/* round that a member has been heard to be in */
	bool out;			/* told that it cannot go on */
	int leader;			/* voted for in this round, or -1 */
	__le16 *ports;			/* by origin, then by local member. 0 unless in the view */
	struct kin kin[];
};

static inline size_t lineage_locals(const struct lineage *lineage)
{
	return lineage->endpoints + lineage->has_service;
}

static inline __le16 *lineage_ports(const struct lineage *lineage, int origin)
{
	return lineage->ports + origin * lineage_locals(lineage);
}

/* Of the ports of @processes. */
static inline size_t lineage_ports_size(const struct lineage *lineage, int processes)
{
	return processes * lineage_locals(lineage) * sizeof(*lineage->ports);
}

static inline bool kin_is_gone(const struct kin *kin)
{
	return kin->standing >= STANDING_VANISHED;
}

/* Whether @origin has sent that in the present round. */
static inline bool lineage_heard(const struct lineage *lineage, int origin, enum note_kind kind)
{
	return lineage->kin[origin].rounds[kind] == lineage->round;
}

struct lineage *amr_lineage_create(const struct roster *first,
				   const struct amrdma_options *options);
int amr_lineage_open(struct lineage *lineage, const char *key);
void amr_lineage_place(struct lineage *lineage, int origin, const struct roster *first,
		       uint16_t agent_port);
void amr_lineage_note_partition(struct lineage *lineage);
void amr_lineage_send(struct lineage *lineage, int origin, enum note_kind kind, const void *data,
		      size_t size);
int amr_lineage_await(struct lineage *lineage, bool (*done)(const struct lineage *lineage),
		      int64_t deadline);
void amr_lineage_destroy(struct lineage *lineage);

#endif
