// SPDX-License-Identifier: MIT
/*
 * A lineage's agent: keeping a flow to every other, finding which are dead, and recording the notes
 * that come. A note may be lost with its flow, and recover.c allows for that.
 */
#include "job/lineage.h"

/* Between dials of a node that does not answer. */
#define REDIAL_MS	1000
/* An answer that takes so much longer than that has been held up. */
#define LATE_NS		INT64_C(4000000000)
#define RING_SIZE	(256U << 10)
/* An agent's one handler. */
#define ID_NOTE		0

struct note {
	__le32 origin;
	__le32 round;
	__le32 kind;
	char body[];
};

struct lineage *amr_lineage_create(const struct roster *first, const struct amrdma_options *options)
{
	struct lineage *lineage =
		calloc(1, sizeof(*lineage) + first->processes * sizeof(struct kin));

	if (!lineage)
		return NULL;
	lineage->options = *options;
	lineage->endpoints = first->endpoints;
	lineage->has_service = first->has_service;
	lineage->self = first->process;
	lineage->count = first->processes;
	lineage->origins = calloc(lineage->count, sizeof(*lineage->origins));
	lineage->ports = malloc(lineage_ports_size(lineage, lineage->count));
	if (!lineage->origins || !lineage->ports) {
		amr_lineage_destroy(lineage);
		return NULL;
	}
	for (int i = 0; i < lineage->count; i++)
		lineage->origins[i] = i;
	return lineage;
}

/* Stores what a note brings. Returns false if it is stale, or has the wrong size. */
static bool note_store(struct lineage *lineage, int from, enum note_kind kind, uint32_t round,
		       const char *body, size_t size)
{
	if (kind == NOTE_HERE) {
		if (size != AMRDMA_KEY_MAX || round < lineage->kin[from].rounds[NOTE_HERE])
			return false;
		memcpy(lineage->kin[from].key, body, size);
		lineage->highest = max(lineage->highest, round);
		return true;
	}
	/* Giving up is safe at any time. */
	lineage->out |= kind == NOTE_OUT;
	if (round != lineage->round)
		return false;
	if (kind == NOTE_READY) {
		/* A vote that is too late must not change the view. */
		if (size != lineage_ports_size(lineage, 1) ||
		    (lineage->leader >= 0 && lineage_heard(lineage, lineage->leader, NOTE_VIEW)))
			return false;
		memcpy(lineage_ports(lineage, from), body, size);
	} else if (kind == NOTE_VIEW) {
		if (size != lineage_ports_size(lineage, lineage->count) || from != lineage->leader)
			return false;
		memcpy(lineage->ports, body, size);
	}
	return true;
}

static void note_take(struct amrdma_call *call, const void *data, size_t size, void *arg)
{
	struct lineage *lineage = arg;
	const struct note *note = data;
	uint32_t from, kind;

	if (size < sizeof(*note))
		return;
	from = le32toh(note->origin);
	kind = le32toh(note->kind);
	if (from < (uint32_t)lineage->count && kind < NOTE_KINDS &&
	    lineage->kin[from].standing == STANDING_MEMBER &&
	    note_store(lineage, (int)from, kind, le32toh(note->round), note->body,
		       size - sizeof(*note))) {
		lineage->kin[from].rounds[kind] = le32toh(note->round);
		lineage->kin[from].cut_off = false;
	}
}

int amr_lineage_open(struct lineage *lineage, const char *key)
{
	const struct amrdma_options options = {
		.size = sizeof(options),
		.key = key,
		.pool_size = RING_SIZE,
		.recv_size = RING_SIZE,
		.max_peers = 4U * lineage->count + 16,
		.close_timeout_ms = AMRDMA_NO_WAIT,
	};

	memcpy(lineage->agent_key, key, ROSTER_KEY_SIZE);
	return amrdma_open(&options, &lineage->agent) ?:
	       amrdma_register(lineage->agent, ID_NOTE, note_take, lineage);
}

void amr_lineage_place(struct lineage *lineage, int origin, const struct roster *first,
		       uint16_t agent_port)
{
	lineage->kin[origin].agent = first->hosts[origin];
	lineage->kin[origin].agent.port = agent_port;
	lineage->kin[origin].node = first->nodes[origin];
}

/* For a job that has lost a node. This may be the one that was cut off, from any of the others. */
void amr_lineage_note_partition(struct lineage *lineage)
{
	for (int i = 0; i < lineage->count; i++)
		lineage->kin[i].cut_off = lineage->kin[i].node != lineage->kin[lineage->self].node;
}

/* Never waits. A note to this process itself only counts as heard. */
void amr_lineage_send(struct lineage *lineage, int origin, enum note_kind kind, const void *data,
		      size_t size)
{
	struct item item = { .type = record_type(KIND_CALL, ID_NOTE) };
	struct kin *kin = &lineage->kin[origin];
	struct note *note;

	if (origin == lineage->self)
		kin->rounds[kind] = lineage->round;
	/* Notes for flows that are still opening would use up the slots. OUT is the last of all. */
	if (!kin->peer || kin->peer->flow.error || (!kin->peer->flow.connected && kind != NOTE_OUT))
		return;
	item.size = sizeof(*note) + size;
	note = malloc(item.size);
	if (!note)
		return;
	*note = (struct note) { htole32(lineage->self), htole32(lineage->round), htole32(kind) };
	if (size)
		memcpy(note->body, data, size);
	item.data = (const char *)note;
	amr_send_nowait(kin->peer, &item, CALL_FORCED | AMRDMA_UNBATCHED);
	free(note);
}

/*
 * Only a refusal proves a death, since a flow can also end when one side has given its link up.
 * So a flow that ends is dialled again at once.
 */
static void kin_hang_up(struct kin *kin)
{
	int error = kin->peer->flow.error;

	/* A link can outlast a partition, and then only the delay shows that there was one. */
	if (!kin->peer->flow.connected && amr_expired(kin->next_dial + LATE_NS))
		kin->cut_off = true;
	if (error == -ECONNREFUSED || error == -EKEYREJECTED)
		kin->standing = kin->cut_off && kin->standing == STANDING_MEMBER ?
				STANDING_VANISHED : STANDING_DEAD;
	else if (error != -ECONNRESET && error != -EPIPE && error != -ECONNABORTED)
		kin->cut_off = true;
	if (kin->peer->flow.connected || error == -ECONNRESET)
		kin->next_dial = 0;
	amrdma_disconnect(kin->peer);
	kin->peer = NULL;
	kin->greeted = 0;
}

static void kin_tend(struct lineage *lineage, int origin)
{
	struct kin *kin = &lineage->kin[origin];

	if (kin->peer && kin->peer->flow.error)
		kin_hang_up(kin);
	if (!kin->peer && origin != lineage->self && !kin_is_gone(kin) &&
	    amr_expired(kin->next_dial)) {
		struct amrdma_cmd_connect cmd = { .size = sizeof(cmd), .addr = kin->agent };

		kin->next_dial = amr_deadline(REDIAL_MS);
		memcpy(cmd.key, lineage->agent_key, sizeof(cmd.key));
		amr_connect_start(lineage->agent, &cmd, &kin->peer);
	}
	if (kin->greeted != lineage->round && kin->standing == STANDING_MEMBER &&
	    (origin == lineage->self || (kin->peer && kin->peer->flow.connected))) {
		amr_lineage_send(lineage, origin, NOTE_HERE, lineage->kin[lineage->self].key,
				 AMRDMA_KEY_MAX);
		kin->greeted = lineage->round;
	}
}

/* Returns 0, -ETIMEDOUT, -ENOTRECOVERABLE if told so, or -EAGAIN if a later round has begun. */
int amr_lineage_await(struct lineage *lineage, bool (*done)(const struct lineage *lineage),
		      int64_t deadline)
{
	for (;;) {
		for (int i = 0; i < lineage->count; i++)
			kin_tend(lineage, i);
		if (lineage->out)
			return -ENOTRECOVERABLE;
		if (lineage->highest > lineage->round)
			return -EAGAIN;
		if (done(lineage))
			return 0;
		if (amr_expired(deadline))
			return -ETIMEDOUT;
		amr_step(lineage->agent, NULL, NULL, NULL, min(deadline, amr_deadline(REDIAL_MS)));
	}
}

void amr_lineage_destroy(struct lineage *lineage)
{
	if (!lineage)
		return;
	amrdma_close(lineage->agent);
	free(lineage->origins);
	free(lineage->ports);
	free(lineage);
}
