// SPDX-License-Identifier: MIT
/* Using a call from a thread other than its endpoint's, through commands that need no ring. */
#include "internal.h"

/* What is left of a span after the run that says whose answer this is. */
#define FIRST_RUN	(AMRDMA_RUN_HEADER + sizeof(struct reply_to))
#define WHOLE_MAX	(RECORD_MAX - FIRST_RUN)
#define PIECE_MAX	(WHOLE_MAX - sizeof(struct fragment))

/* Issues a command for the call's flow, unless its index has a new owner. */
static int command(const struct amrdma_call *call, uint32_t number, void *cmd, uint32_t *flow)
{
	struct shared *shared = call->shared;
	int err = -EPIPE;

	if (!amr_shared_lock(shared))
		return -EBADF;
	if (load_acquire(&call->peer->serial) == call->serial) {
		*flow = call->peer - shared->ep->peers;
		err = amr_shared_command(shared, number, cmd);
	}
	pthread_mutex_unlock(&shared->lock);
	return err;
}

/* Adds a run of one record, and returns where the record goes. The span is zeroed. */
static char *add_run(struct amrdma_span *span, char *data, enum control_id id, uint32_t size)
{
	uint32_t start = AMRDMA_RUN_END(span->commit);

	*(__le64 *)(data + AMRDMA_RUN_START(span->commit)) = htole64(span->commit);
	span->data = (uintptr_t)data;
	span->commit = AMRDMA_RUN(record_type(KIND_CONTROL, id) | size, start,
				  start + AMRDMA_RUN_HEADER + record_stride(size));
	return data + start + AMRDMA_RUN_HEADER;
}

static void add_fragments(struct amrdma_span *spans, char *buffer, const char *data, size_t size)
{
	for (size_t done = 0, i = 0; done < size; done += PIECE_MAX, i++) {
		const struct fragment header = {
			.type = htole32(record_type(KIND_CONTROL, CONTROL_REPLY)),
			.total = htole32(done ? 0 : size),
		};
		size_t piece = MIN(size - done, PIECE_MAX);
		char *place = add_run(&spans[i], buffer + i * AMRDMA_SPAN_MAX, CONTROL_FRAGMENT,
				      sizeof(header) + piece);

		memcpy(place, &header, sizeof(header));
		memcpy(place + sizeof(header), data + done, piece);
	}
}

static int send_spans(const struct amrdma_call *call, struct amrdma_span *spans, uint32_t count,
		      char *buffer, int error, const void *data, size_t size)
{
	struct amrdma_cmd_send cmd = { .size = sizeof(cmd),
				       .count = count,
				       .spans = (uintptr_t)spans };
	const struct reply_to to = { htole64(call->number), htole32(error), 0 };
	char *place;

	memcpy(add_run(spans, buffer, CONTROL_REPLY_UNORDERED, sizeof(to)), &to, sizeof(to));
	if (size > WHOLE_MAX) {
		add_fragments(spans, buffer, data, size);
	} else if (!error) {
		place = add_run(spans, buffer, CONTROL_REPLY, size);
		if (size)
			memcpy(place, data, size);
	}
	return command(call, AMRDMA_CMD_SEND, &cmd, &cmd.flow);
}

/* An answer that the kernel would not take, on its way to the endpoint's own thread. */
struct parcel {
	struct mail mail;
	struct amrdma_call call;
	int error;
	size_t size;
	char data[];
};

static void unwrap(struct amrdma_endpoint *ep, struct mail *mail)
{
	struct parcel *parcel = list_owner(mail, struct parcel, mail);

	if (parcel->call.peer->serial == parcel->call.serial)
		amr_answer_in_flow(parcel->call.peer, parcel->call.number, parcel->error,
				   parcel->data, parcel->size);
	free(parcel);
}

static int post_parcel(const struct amrdma_call *call, int error, const void *data, size_t size)
{
	struct parcel *parcel = malloc(sizeof(*parcel) + size);

	if (!parcel)
		return -ENOMEM;
	*parcel = (struct parcel) {
		.mail.run = unwrap, .call = *call, .error = error, .size = size,
	};
	if (size)
		memcpy(parcel->data, data, size);
	if (amr_post(call->shared, &parcel->mail))
		return 0;
	free(parcel);
	return -EBADF;
}

static int send_answer(const struct amrdma_call *call, int error, const void *data, size_t size)
{
	size_t count = size > WHOLE_MAX ? (size + PIECE_MAX - 1) / PIECE_MAX : 1;
	size_t room = size > WHOLE_MAX ? count * AMRDMA_SPAN_MAX :
					 FIRST_RUN + AMRDMA_RUN_HEADER + record_stride(size);
	struct amrdma_span *spans = calloc(1, count * sizeof(*spans) + room);
	int err = -ENOMEM;

	if (spans)
		err = send_spans(call, spans, count, (char *)(spans + count), error, data, size);
	free(spans);
	return err == -ENOMEM || err == -ENOBUFS ? post_parcel(call, error, data, size) : err;
}

int amr_answer_aside(const struct amrdma_call *call, int error, const void *data, size_t size)
{
	int err = send_answer(call, error, data, error ? 0 : size);

	/* The caller must not be left waiting. */
	if (err == -ENOMEM && !error)
		send_answer(call, err, NULL, 0);
	return err;
}

int amrdma_caller_name(const struct amrdma_call *call, char *name, size_t size)
{
	struct amrdma_cmd_query cmd = { .size = sizeof(cmd) };

	if (!call || !name)
		return -EINVAL;
	if (call->place == CALL_IN_HANDLER)
		return amrdma_peer_name(amrdma_caller(call), name, size);
	if (call->completion)
		return -EOPNOTSUPP;
	return command(call, AMRDMA_CMD_QUERY, &cmd, &cmd.flow) ?:
	       amr_format_address(&cmd.out_addr, name, size);
}
