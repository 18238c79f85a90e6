// SPDX-License-Identifier: GPL-2.0
/*
 * Fuzzes the library's parser of records. Each input gets a new endpoint with two peers,
 * which have requests of every sort outstanding, and is a list of steps that fill its ring.
 */
#include "endpoint.h"
#include "fuzz.h"
#include "plain.h"

#define FLOWS		2
#define STORED		4
#define RESULT_SIZE	16
#define BULK_SIZE	8192
#define DEFERRED_MAX	8

#define STEP_FLOW	1
#define STEP_RAW	2	/* no header is made: the data is the runs */
#define STEP_JOIN	4	/* the next step adds to the same entry */
#define STEP_MOVED	8	/* afterwards, the transfers so far succeed */
#define STEP_REFUSED	16	/* or fail */
#define STEP_REPLY	32	/* and the deferred calls get their replies */

/* The records follow. Mutations would seldom keep a run's header true, so that is made here. */
struct step {
	uint8_t flags;
	uint8_t budget;
	uint8_t more;		/* records after the first */
	uint8_t unused;
	__le32 tag;
};

enum { READ, ECHO, FAIL, DEFER, PLACED, DISCONNECT, ONCE, HANDLERS };

static struct amrdma_endpoint *ep;
static struct amrdma_call *deferred[DEFERRED_MAX];
static unsigned int deferred_count, handled;

/* A request with a callback, which must run exactly once. */
struct awaited {
	bool ended;
	size_t length;
};

struct caller {
	void *results[STORED];
	struct awaited plain, pull, located;
};

static void handler_read(struct amrdma_call *call, const void *data, size_t size, void *arg)
{
	size_t args_size;
	const void *args = amrdma_call_args(call, &args_size);

	handled++;
	require(data && amrdma_caller(call));
	require(size <= AMRDMA_PAYLOAD_MAX && args_size <= AMRDMA_ARGS_MAX);
	touch(data, size);
	touch(args, args_size);
}

static void handler_echo(struct amrdma_call *call, const void *data, size_t size, void *arg)
{
	handler_read(call, data, size, arg);
	amrdma_reply(call, data, size);
}

static void handler_fail(struct amrdma_call *call, const void *data, size_t size, void *arg)
{
	handler_read(call, data, size, arg);
	amrdma_reply_error(call, -EDOM);
}

static void handler_defer(struct amrdma_call *call, const void *data, size_t size, void *arg)
{
	handler_read(call, data, size, arg);
	if (deferred_count < DEFERRED_MAX)
		require(!amrdma_defer(call, &deferred[deferred_count++]));
}

static void handler_disconnect(struct amrdma_call *call, const void *data, size_t size, void *arg)
{
	handler_read(call, data, size, arg);
	require(!amrdma_disconnect(amrdma_caller(call)));
}

static void handler_once(struct amrdma_call *call, const void *data, size_t size, void *arg)
{
	handler_read(call, data, size, arg);
	require(amr_find_handler(ep, ONCE) && !amrdma_register(ep, ONCE, NULL, NULL));
}

/* Too small for some pulls. */
static int pull_place(struct amrdma_call *call, size_t size, struct amrdma_buffer **buffer,
		      void *arg)
{
	return amrdma_buffer_alloc(ep, BULK_SIZE / 2, 0, buffer);
}

static void reply_to_deferred(void)
{
	while (deferred_count)
		amrdma_reply(deferred[--deferred_count], "late", 4);
}

static void on_result(int error, const void *data, size_t size, void *arg)
{
	struct awaited *awaited = arg;

	require(!awaited->ended && error <= 0);
	awaited->ended = true;
	/* A result that went to a locator has only a length. */
	if (data)
		touch(data, size);
}

static void on_error(const struct amrdma_error *error, void *arg)
{
	const struct amrdma_peer *peer = error->peer;

	require(error->error < 0 &&
		error->not_run <= peer->batch.calls + peer->queue.dropped +
				  peer->operations.last_serial);
}

/* Requests 0 to STORED - 1 are only stored, the next has a callback, and the last is cancelled. */
static void make_requests(struct amrdma_peer *peer, struct caller *caller,
			  struct amrdma_completion *completion, struct amrdma_completion *unwanted)
{
	struct amrdma_call_options options = {
		.size = sizeof(options),
		.on_result = on_result,
		.arg = &caller->plain,
	};

	for (int i = 0; i < STORED; i++) {
		caller->results[i] = malloc(RESULT_SIZE);
		require(!amrdma_request(peer, 0, "", 1, caller->results[i], RESULT_SIZE,
					completion));
	}
	require(!amrdma_call_with(peer, 0, NULL, 0, &options));
	require(!amrdma_request(peer, 0, "", 1, caller->results[0], RESULT_SIZE, unwanted));
	require(!amrdma_call(peer, 0, NULL, 0));
}

static void make_bulk_calls(struct amrdma_peer *peer, struct caller *caller,
			    struct amrdma_completion *completion)
{
	const struct amrdma_locator locator = { PLAIN_REGION, 0, PLAIN_REGION_SIZE };
	struct amrdma_bulk_options options = {
		.size = sizeof(options),
		.completion = completion,
		.on_result = on_result,
		.arg = &caller->pull,
	};
	struct amrdma_buffer *buffer;

	require(!amrdma_buffer_alloc(ep, 8, 0, &buffer));
	require(!amrdma_call_pull(peer, 0, buffer, 0, 8, &options));
	options.arg = &caller->located;
	options.result_locator = &locator;
	options.result_length = &caller->located.length;
	require(!amrdma_call_push(peer, 0, &locator, 0, buffer, 0, 8, &options));
	amrdma_buffer_drop(buffer);
}

/* The first time sends a SYNC, which seals the open slot. The second sends nothing. */
static void ask_for_features(struct amrdma_peer *peer)
{
	uint32_t tail = ep->pool.tail;

	require(!amr_features_ask(peer) && ep->pool.tail != tail);
	tail = ep->pool.tail;
	require(!amr_features_ask(peer) && ep->pool.tail == tail);
	require(!amr_peer_has_feature(peer, RECORD_FEATURE_EXCHANGE));
}

static void open_endpoint(void)
{
	static const amrdma_handler_fn handlers[HANDLERS] = {
		[READ] = handler_read,
		[ECHO] = handler_echo,
		[FAIL] = handler_fail,
		[DEFER] = handler_defer,
		[PLACED] = handler_echo,
		[DISCONNECT] = handler_disconnect,
		[ONCE] = handler_once,
	};
	const struct amrdma_options options = {
		.size = sizeof(options),
		.flags = AMRDMA_NONBLOCK | AMRDMA_IOCTL,
		.pool_size = AMRDMA_POOL_MIN,
		.recv_size = AMRDMA_RECV_MIN,
		.max_peers = FLOWS,
		.max_bulk_size = BULK_SIZE,
		.max_bulk_total = BULK_SIZE,
		.on_error = on_error,
	};

	require(!amrdma_open(&options, &ep));
	/* No slot ever comes back, and the options have no way to say "do not wait". */
	ep->options.close_timeout_ms = 0;
	for (unsigned int id = 0; id < HANDLERS; id++)
		require(!amrdma_register(ep, id, handlers[id], NULL));
	require(!amrdma_register_placer(ep, PLACED, pull_place));
	for (uint32_t flow = 0; flow < FLOWS; flow++)
		plain_post((struct amrdma_event) { .type = AMRDMA_EVENT_ARRIVED, .index = flow });
	require(!amrdma_poll(ep, 0, 0));
}

/* A pass that stops short of its budget must have consumed everything. */
static void ring_dispatch(unsigned int budget)
{
	int ran;

	do {
		handled = 0;
		ran = amrdma_poll(ep, budget, 0);
		require(ran == (int)handled && (!budget || handled <= budget));
	} while (budget && handled == budget);
	require(plain_consumed());
}

/* Adds the step's run at @used in @runs, and returns how many bytes of records that has. */
static size_t add_run(const struct step *step, char *runs, uint32_t *used, const uint8_t *data,
		      size_t left)
{
	uint32_t tag = le32toh(step->tag), stride = record_stride(tag_size(tag));
	uint32_t header = step->flags & STEP_RAW ? 0 : AMRDMA_RUN_HEADER;
	uint32_t room = AMRDMA_SPAN_MAX - *used, size, given;

	if (room < header + stride)
		return 0;
	size = min(step->more + 1U, (room - header) / stride) * stride;
	given = min(size, left);
	memcpy(runs + *used, &(__le64){ htole64(AMRDMA_RUN(tag, *used, *used + header + size)) },
	       header);
	memcpy(runs + *used + header, data, given);
	memset(runs + *used + header + given, 0, size - given);
	*used += header + size;
	return given;
}

static void take_steps(const uint8_t *data, size_t size)
{
	static char runs[AMRDMA_SPAN_MAX];
	struct step step;
	uint32_t used = 0;

	for (size_t at = 0; size - at >= sizeof(step);) {
		memcpy(&step, data + at, sizeof(step));
		at += sizeof(step);
		at += add_run(&step, runs, &used, data + at, size - at);
		if (!used || (step.flags & STEP_JOIN && size - at >= sizeof(step)))
			continue;
		plain_put_entry(step.flags & STEP_FLOW, runs, used);
		used = 0;
		ring_dispatch(step.budget);
		if (step.flags & (STEP_MOVED | STEP_REFUSED))
			plain_end_transfers(step.flags & STEP_MOVED ? 0 : EREMOTE);
		if (step.flags & STEP_REPLY)
			reply_to_deferred();
		ring_dispatch(step.budget);
	}
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	struct amrdma_completion *completion, *unwanted;
	struct caller callers[FLOWS] = {};

	open_endpoint();
	require(!amrdma_completion_create(&completion) && !amrdma_completion_create(&unwanted));
	for (int flow = 0; flow < FLOWS; flow++) {
		make_requests(&ep->peers[flow], &callers[flow], completion, unwanted);
		make_bulk_calls(&ep->peers[flow], &callers[flow], completion);
	}
	require(amrdma_cancel(ep, unwanted) == FLOWS);
	ask_for_features(&ep->peers[0]);

	take_steps(data, size);
	for (int flow = 0; flow < FLOWS; flow++)
		require(!(ep->peers[flow].features.bits & ~le64toh(amr_own_features.bits)));

	amrdma_close(ep);
	reply_to_deferred();
	require(!amrdma_completion_destroy(completion) && !amrdma_completion_destroy(unwanted));
	for (int flow = 0; flow < FLOWS; flow++) {
		struct caller *caller = &callers[flow];

		require(caller->plain.ended && caller->pull.ended && caller->located.ended);
		for (int i = 0; i < STORED; i++)
			free(caller->results[i]);
	}
	return 0;
}

/* @count records, each of @size bytes that start with @data's and go on with zeros. */
static void seed_run(uint8_t flags, uint32_t type, const void *data, size_t data_size,
		     uint32_t size, uint8_t count)
{
	const struct step step = { flags, 2, count - 1, 0, htole32(type | size) };
	void *record = exact_copy(data, data_size, record_stride(size));

	seed_add(&step, sizeof(step));
	while (count--)
		seed_add(record, record_stride(size));
	free(record);
}

static void seed_control(uint8_t flags, enum control_id id, const void *data, size_t size)
{
	seed_run(flags, record_type(KIND_CONTROL, id), data, size, size, 1);
}

/* Two of 8 bytes each. */
static void seed_fragments(uint32_t type, uint32_t total)
{
	struct fragment fragments[2] = { { htole32(type), htole32(total) } };

	seed_control(STEP_JOIN, CONTROL_FRAGMENT, fragments, sizeof(fragments));
	fragments[0].total = 0;
	seed_control(0, CONTROL_FRAGMENT, fragments, sizeof(fragments));
}

static void seed_calls(uint32_t id)
{
	struct bulk_header bulk = {
		.number = htole64(BULK_NUMBER),
		.size = htole64(BULK_SIZE / 2),
		.id = htole32(id),
	};

	seed_run(STEP_JOIN, record_type(KIND_CALL, id), "", 0, 5, 3);
	seed_run(STEP_REPLY, record_type(KIND_REQUEST, id), "", 0, 8, 3);
	seed_fragments(record_type(KIND_REQUEST, id), 16);
	seed_control(0, CONTROL_SYNC, "", 0);
	seed_end();

	seed_run(STEP_MOVED, record_type(KIND_CONTROL, CONTROL_BULK), &bulk, sizeof(bulk),
		 sizeof(bulk) + 8, 3);
	bulk.region = htole64(PLAIN_REGION);
	bulk.result_region = htole64(PLAIN_REGION);
	bulk.result_length = bulk.size;
	seed_control(STEP_MOVED | STEP_REPLY, CONTROL_BULK, &bulk, sizeof(bulk));
	seed_end();
}

static void seed_replies(enum control_id id, uint64_t number)
{
	struct reply_to to = { .number = htole64(number) };

	seed_control(0, id, &to, sizeof(to));
	seed_fragments(record_type(KIND_CONTROL, CONTROL_REPLY), 16);
	to = (struct reply_to) { .number = htole64(number + 1), .error = htole32(-EDOM) };
	seed_control(STEP_MOVED, id, &to, sizeof(to));
	seed_end();
}

void write_seeds(void)
{
	const struct status status = { htole64(2), htole64(1), 0, htole32(REFUSED_NO_HANDLER) };
	const struct features features = { htole64(UINT64_MAX) };
	const __le64 raw[] = { htole64(AMRDMA_RUN(record_type(KIND_CALL, READ) | 8, 0, 16)), 0 };

	for (uint32_t id = 0; id <= HANDLERS; id++)
		seed_calls(id);
	seed_replies(CONTROL_REPLY_TO, STORED);
	seed_replies(CONTROL_REPLY_UNORDERED, 1);
	seed_replies(CONTROL_REPLY_TO, BULK_NUMBER);
	seed_run(0, record_type(KIND_CONTROL, CONTROL_REPLY), "", 0, RESULT_SIZE, STORED + 2);
	seed_end();
	seed_control(0, CONTROL_STATUS, &status, sizeof(status));
	seed_end();
	seed_control(0, CONTROL_SYNC, &features, sizeof(features));
	seed_run(0, record_type(KIND_CONTROL, CONTROL_STATUS), &status, sizeof(status),
		 sizeof(status) + sizeof(features), 1);
	seed_end();
	seed_run(STEP_RAW, 0, raw, sizeof(raw), sizeof(raw), 2);
	seed_end();

	/* Lengths that just miss, which coverage gives the fuzzer no reason to try. */
	for (uint32_t total = 7; total <= 17; total++) {
		seed_fragments(record_type(KIND_CALL, READ), total);
		seed_end();
	}
	for (int id = CONTROL_FRAGMENT; id <= CONTROL_HOLD; id++) {
		for (uint32_t size = 0; size < sizeof(struct bulk_header); size += 8) {
			seed_run(0, record_type(KIND_CONTROL, id), "", 0, size, 1);
			seed_end();
		}
	}
}
