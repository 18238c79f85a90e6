// SPDX-License-Identifier: GPL-2.0
/* What becomes of transfers when the file that holds their region ends. */
#include "../lib/raw.h"
#include "../lib/test.h"

#define LENGTH	(2 * MIB)

static uint64_t raw_register(struct raw *raw, void *data, uint32_t rights)
{
	struct amrdma_cmd_register cmd = {
		.size = sizeof(cmd),
		.flags = rights,
		.addr = (uintptr_t)data,
		.length = LENGTH,
	};

	CHECK_OK(raw_command(raw, AMRDMA_CMD_REGISTER, (uintptr_t)&cmd));
	return cmd.out_region;
}

/* Keeps several puts under way, until they fail. */
static void putter(void)
{
	struct amrdma_locator target = { .length = LENGTH };
	struct amrdma_buffer *source;
	struct amrdma_peer *peer;
	struct party me;

	party_open(&me, NULL);
	peer = party_connect(&me, HERE, (int)role_hear());
	target.region = role_hear();
	source = random_buffer(me.ep, LENGTH, 1);
	while (!amrdma_put_buffer(peer, &target, 0, source, 0, LENGTH, NULL))
		;
	role_hear();
}

ROLE(putter);

FLOW_TEST(no_byte_lands_after_close)
{
	uint64_t *words = zeroed_pages(LENGTH), zeros = hash_zeros(LENGTH);
	int64_t deadline = now_ms() + PATIENCE_MS;
	struct process process;
	struct raw raw;

	raw_open(&raw, false);
	raw_set_up(&raw);
	process_start(&process, variant->node, "putter");
	process_tell(&process, raw.setup.out_port);
	process_tell(&process, (int64_t)raw_register(&raw, words, AMRDMA_REGION_WRITE));
	while (!__atomic_load_n(words, __ATOMIC_RELAXED))
		ASSERT_LT(now_ms(), deadline);

	ASSERT_EQ(0, raw_command(&raw, AMRDMA_CMD_CLOSE, 0));
	memset(words, 0, LENGTH);
	usleep(QUIET_MS * 1000);
	ASSERT_EQ(zeros, hash_bytes(words, LENGTH));
	ASSERT_EQ(0, read_number("/proc/self/status", "VmPin:"));
}

FIXTURE(stalled) {
	struct party target;
	struct raw endpoint;
	struct raw regions;	/* a file of their own, as in the library */
	int64_t earlier;
};

/* A flow of calls, a put and one more call. The put waits, since the target has no room. */
FIXTURE_SETUP(stalled)
{
	struct amrdma_cmd_transfer put;
	struct amrdma_region *region;
	int flow;

	party_open(&self->target, OPTIONS(.recv_size = SMALLEST));
	ASSERT_EQ(0, amrdma_region_alloc(self->target.ep, LENGTH, AMRDMA_WRITE, &region));
	raw_open(&self->regions, false);
	raw_open(&self->endpoint, false);
	raw_set_up(&self->endpoint);
	flow = raw_connect(&self->endpoint, amrdma_port(self->target.ep));
	self->earlier = raw_overfill(&self->endpoint, flow);
	put = (struct amrdma_cmd_transfer) {
		.size = sizeof(put),
		.flow = flow,
		.op = AMRDMA_TRANSFER_PUT,
		.local_region = raw_register(&self->regions, zeroed_pages(LENGTH), 0),
		.remote_region = amrdma_region_locator(never_freed(region)).region,
		.length = LENGTH,
	};
	ASSERT_EQ(0, raw_command(&self->endpoint, AMRDMA_CMD_TRANSFER, (uintptr_t)&put));
	ASSERT_EQ(0, raw_send_numbered(&self->endpoint, flow, self->earlier,
				       AMRDMA_RUN(CALL_TAG(8), 0, 16)));
}

FIXTURE_TEARDOWN(stalled)
{
	check_for_leaks();
}

/* Lets the put fail, and ends the flow. Returns how many calls ran after the put. */
static int64_t run_to_the_end(FIXTURE_DATA(stalled) * self)
{
	struct tally *tally = &self->target.tally;

	party_await(&self->target, &tally->calls, self->earlier);
	CHECK(raw_await(&self->endpoint, AMRDMA_EVENT_TRANSFER).error == ESTALE);
	CHECK_OK(raw_command(&self->endpoint, AMRDMA_CMD_CLOSE, 0));
	while (!tally->closed && !tally->failed)
		CHECK_OK(amrdma_wait(self->target.ep, PATIENCE_MS));
	return tally->calls - self->earlier;
}

/*
 * While another task holds a killed process's address space, its files end one by one, from
 * outside that address space. A child that dies with the last descriptor does the same to one.
 */
TEST_F_TIMEOUT(stalled, a_region_that_dies_before_the_endpoint_cuts_the_flow, TIMEOUT_S)
{
	int pid = CHECK_OK(fork());

	if (!pid)
		pause();
	ASSERT_EQ(0, close(self->regions.fd));
	ASSERT_EQ(0, kill(pid, SIGKILL));
	exit_status(pid);
	ASSERT_EQ(0, run_to_the_end(self));
	ASSERT_EQ(-ECONNABORTED, self->target.tally.error);
}

TEST_F_TIMEOUT(stalled, one_whose_file_a_live_process_closes_does_not, TIMEOUT_S)
{
	ASSERT_EQ(0, close(self->regions.fd));
	ASSERT_EQ(1, run_to_the_end(self));
}

TEST_HARNESS_MAIN
