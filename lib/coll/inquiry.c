// SPDX-License-Identifier: MIT
/*
 * Waiting for a collective, and saying who held it up if that times out.
 *
 * A rank knows only which of its children it lacks. So shortly before its deadline it asks rank 0
 * the same, then each child that rank 0 lacks, and so on down the tree. Each also says why it has
 * not joined. Afterwards would be too late: by then the other ranks may have given up and gone.
 */
#include <stdio.h>

#include "coll/coll.h"

/* A shorter wait asks nobody, and neither does one that soon follows another. */
#define WAIT_MIN_MS	200
#define PAUSE_MS	1000
/* The longest that the answers get. */
#define ANSWER_MS	2000
#define ASKED_MAX	32
#define NAMED_MAX	4

/* These are on the wire. */
enum why {
	WHY_NOT_AT_ALL,
	WHY_ABSENT,
	WHY_DECLARED,
	WHY_OWES,
	WHY_RESULTS,
	WHY_QUEUED,
	WHY_SERVICE,
	WHY_SILENT,
	WHY_UNASKED,
	WHYS,
};

static const char *const reasons[WHYS] = {
	[WHY_ABSENT] = "has not started it, and may be in another collective or leaving",
	[WHY_DECLARED] = "has declared work that amrdma_work_end() has not ended",
	[WHY_OWES] = "has a deferred call or a worker handler that has not finished",
	[WHY_RESULTS] = "has results or remote operations outstanding",
	[WHY_QUEUED] = "has calls that their target has no room for",
	[WHY_SERVICE] = "has a service endpoint that is busy",
	[WHY_SILENT] = "is not polling",
	[WHY_UNASKED] = "has not reported, or waits for a rank below it",
};

struct question {
	__le32 stream;
	__le32 sequence;
};

struct answer {
	uint8_t why;
	uint8_t missing;	/* a bit for each child */
};

struct asked {
	struct inquiry *inquiry;
	struct amr_pending *request;	/* until its answer comes */
	int rank;
	enum why why;
};

struct inquiry {
	struct member *member;
	enum collective_stream stream;
	uint32_t sequence;
	bool may_send;
	int count;
	struct asked asked[ASKED_MAX];
};

static enum why member_why_busy(struct member *member)
{
	struct amrdma_endpoint *ep = member->ep;
	struct roster *roster = member->roster;
	bool awaited = false;

	if (load_relaxed(&member->mailbox->declared) > 0)
		return WHY_DECLARED;
	if (amr_work_open(member->mailbox))
		return WHY_OWES;
	if (ep->pending.live > coll_of(member)->inquiries.unanswered)
		return WHY_RESULTS;
	if (!list_empty(&ep->blocked))
		return WHY_QUEUED;
	if (roster->has_service && member == roster->locals[0]) {
		pthread_mutex_lock(&roster->lock);
		awaited = coll_of(roster->locals[roster->endpoints])->quiesces.report.awaited;
		pthread_mutex_unlock(&roster->lock);
	}
	return awaited ? WHY_SERVICE : WHY_NOT_AT_ALL;
}

static struct answer member_answer(struct member *member, enum collective_stream stream,
				   uint32_t sequence)
{
	struct answer answer = { WHY_ABSENT, amr_collective_missing(member, stream, sequence) };

	if (collective_started(member, stream, sequence))
		answer.why = WHY_NOT_AT_ALL;
	else if (coll_of(member)->quiesces.streams[stream].running)
		answer.why = member_why_busy(member);
	return answer;
}

/* The handler of INQUIRE. An empty one gets an empty reply. */
void amr_inquiry_answer(struct amrdma_call *call, const void *data, size_t size, void *arg)
{
	const struct question *question = data;
	struct answer answer;

	if (size < sizeof(*question) || le32toh(question->stream) >= STREAMS)
		return;
	answer = member_answer(call->peer->ep->roster.member, le32toh(question->stream),
			       le32toh(question->sequence));
	amrdma_reply(call, &answer, sizeof(answer));
}

/* Adds the rank to those that inquiry_ask_from() will ask. */
static void inquiry_add(struct inquiry *inquiry, int rank)
{
	for (int i = 0; i < inquiry->count; i++) {
		if (inquiry->asked[i].rank == rank)
			return;
	}
	if (rank >= 0 && inquiry->count < ASKED_MAX)
		inquiry->asked[inquiry->count++] = (struct asked) {
			.inquiry = inquiry, .rank = rank, .why = WHY_UNASKED,
		};
}

static void answer_take(struct asked *asked, struct answer answer)
{
	int ranks = roster_size(asked->inquiry->member->roster);

	asked->why = answer.why < WHYS ? answer.why : WHY_UNASKED;
	for (int i = 0; i < FAN_OUT; i++) {
		if (answer.missing & 1U << i)
			inquiry_add(asked->inquiry, tree_child(asked->rank, i, ranks));
	}
}

static void inquiry_ask_from(struct inquiry *inquiry, int first);

static void answer_came(int error, const void *data, size_t size, void *arg)
{
	struct asked *asked = arg;
	struct inquiry *inquiry = asked->inquiry;
	int first_new = inquiry->count;

	asked->request = NULL;
	coll_of(inquiry->member)->inquiries.unanswered--;
	/* A library of release 0.1 has no such handler. */
	if (size >= sizeof(struct answer))
		answer_take(asked, *(const struct answer *)data);
	else
		asked->why = WHY_UNASKED;
	inquiry_ask_from(inquiry, first_new);
}

static void question_send(struct asked *asked)
{
	struct inquiry *inquiry = asked->inquiry;
	const struct question question = { htole32(inquiry->stream), htole32(inquiry->sequence) };
	const struct amrdma_call_options options = {
		.flags = CALL_FORCED | AMRDMA_UNBATCHED,
		.on_result = answer_came,
		.arg = asked,
	};
	struct item item = {
		.data = (const char *)&question,
		.type = record_type(KIND_CALL, ID_INQUIRE),
		.size = sizeof(question),
	};
	struct amrdma_peer *peer;

	if (amr_member_peer(inquiry->member, asked->rank, &peer) || peer->flow.error ||
	    amr_send_call(peer, &item, &options))
		return;
	asked->request = item.pending;
	asked->why = WHY_SILENT;
	coll_of(inquiry->member)->inquiries.unanswered++;
}

static void inquiry_ask_from(struct inquiry *inquiry, int first)
{
	struct member *member = inquiry->member;

	for (struct asked *asked = &inquiry->asked[first]; asked < &inquiry->asked[inquiry->count];
	     asked++) {
		if (asked->rank == member->index)
			answer_take(asked,
				    member_answer(member, inquiry->stream, inquiry->sequence));
		else if (inquiry->may_send)
			question_send(asked);
	}
}

static void inquiry_begin(struct inquiry *inquiry)
{
	struct member *member = inquiry->member;
	struct coll_member *coll = coll_of(member);

	/* The last that this member has started, unless it is still to join a wave. */
	inquiry->sequence = coll->collectives.next_sequence[inquiry->stream] -
			    !coll->quiesces.streams[inquiry->stream].wave_due;
	inquiry_add(inquiry, member->index);
	if (inquiry->may_send) {
		coll->inquiries.not_before = amr_deadline(PAUSE_MS);
		inquiry_add(inquiry, 0);
	}
	inquiry_ask_from(inquiry, 0);
}

/* The requests point into the inquiry. */
static void inquiry_end(struct inquiry *inquiry)
{
	for (int i = 0; i < inquiry->count; i++) {
		if (inquiry->asked[i].request)
			amr_pending_cancel(inquiry->member->ep, inquiry->asked[i].request);
	}
	coll_of(inquiry->member)->inquiries.unanswered = 0;
}

static const char *inquiry_describe(const struct inquiry *inquiry)
{
	static __thread char text[CAUSE_TEXT_SIZE];
	int named = 0, length = 0;

	for (int i = 0; i < inquiry->count && named <= NAMED_MAX; i++) {
		const struct asked *asked = &inquiry->asked[i];

		if (asked->why == WHY_NOT_AT_ALL)
			continue;
		if (named++ == NAMED_MAX)
			snprintf(text + length, sizeof(text) - length, "; and others");
		else
			length += snprintf(text + length, sizeof(text) - length,
					   "%s rank %d, which %s",
					   length ? ";" : "timed out waiting for", asked->rank,
					   reasons[asked->why]);
	}
	if (named)
		return text;
	if (inquiry->may_send && inquiry->stream == STREAM_QUIESCE)
		return "timed out while the ranks were still making calls, or had yet to run them";
	if (!inquiry->member->index)
		return NULL;
	snprintf(text, sizeof(text), "timed out waiting for rank %d to pass the result on%s",
		 tree_parent(inquiry->member->index),
		 inquiry->may_send ? "" : ", which any rank may be holding up");
	return text;
}

static int inquiry_explain(const struct inquiry *inquiry)
{
	return amr_cause_set(&(struct amr_cause) { -ETIMEDOUT, .text = inquiry_describe(inquiry) });
}

/* Returns -ETIMEDOUT, whose cause is what this member knows without asking. */
int amr_collective_explain(struct member *member, enum collective_stream stream)
{
	struct inquiry inquiry = { .member = member, .stream = stream };

	inquiry_begin(&inquiry);
	return inquiry_explain(&inquiry);
}

/* amr_await(), for the last collective of @stream that this member has started or is to join. */
int amr_collective_await(struct member *member, enum collective_stream stream,
			 bool (*done)(const void *arg), const void *arg, int64_t deadline)
{
	int64_t answer_ns = min((deadline - amr_now()) / 2, ANSWER_MS * INT64_C(1000000));
	struct amrdma_endpoint *ep = member->ep;
	struct inquiry inquiry;
	int err;

	/* A moment of the wait has passed already. */
	if (deadline == NO_DEADLINE || amr_ms_until(deadline) < WAIT_MIN_MS - 1 ||
	    deadline - answer_ns < coll_of(member)->inquiries.not_before)
		answer_ns = 0;
	err = amr_await(ep, done, arg, deadline - answer_ns);
	if (err != -ETIMEDOUT)
		return err;
	if (!answer_ns)
		return amr_collective_explain(member, stream);

	inquiry = (struct inquiry) { .member = member, .stream = stream, .may_send = true };
	inquiry_begin(&inquiry);
	err = amr_await(ep, done, arg, deadline);
	if (amr_forked(ep))
		return -EBADF;
	inquiry_end(&inquiry);
	return err == -ETIMEDOUT ? inquiry_explain(&inquiry) : err;
}
