// SPDX-License-Identifier: GPL-2.0
/* Regions without the library: watches, the events of transfers, and the end of their file. */
#include <poll.h>
#include <sys/eventfd.h>
#include <sys/ioctl.h>
#include <sys/mman.h>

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

ONCE_TEST(a_signal_reaches_every_watch_of_its_word)
{
	struct amrdma_cmd_watch watch = { .size = sizeof(watch) };
	struct pollfd fds[AMRDMA_WATCHES_MAX];
	struct amrdma_region *region;
	struct amrdma_locator word;
	struct amrdma_peer *peer;
	struct party me;
	eventfd_t count;

	party_open(&me, NULL);
	peer = party_connect(&me, HERE, amrdma_port(me.ep));
	ASSERT_EQ(0, amrdma_region_alloc(me.ep, sizeof(uint64_t), ALL_RIGHTS, &region));
	word = amrdma_region_locator(region);
	watch.region = word.region;
	for (int added = 0; added < AMRDMA_WATCHES_MAX; added++) {
		watch.fd = CHECK_OK(eventfd(0, 0));
		fds[added] = (struct pollfd) { .fd = watch.fd, .events = POLLIN };
		ASSERT_EQ(0, ioctl(amrdma_fd(me.ep), AMRDMA_CMD_WATCH, &watch));
		ASSERT_EQ(0, amrdma_signal(peer, &word, 1, NULL));
		ASSERT_EQ(0, amrdma_sync(peer, PATIENCE_MS));
		for (int i = 0; i <= added; i++) {
			ASSERT_EQ(1, poll(&fds[i], 1, PATIENCE_MS));
			ASSERT_EQ(0, eventfd_read(fds[i].fd, &count));
		}
	}
	amrdma_region_free(region);
	ASSERT_EQ(0, amrdma_close(me.ep));
}

/* Each ends at once, since it declines an offer. Returns the first error, or 0. */
static int decline_offers(struct raw *raw, int flow, uint32_t count, uint32_t ids, uint32_t *done)
{
	struct amrdma_cmd_transfer cmd = {
		.size = sizeof(cmd),
		.flow = flow,
		.op = AMRDMA_TRANSFER_FETCH,
	};
	int err = 0;

	for (*done = 0; *done < count; ++*done) {
		cmd.id = *done % ids;
		err = raw_command(raw, AMRDMA_CMD_TRANSFER, (uintptr_t)&cmd);
		if (err)
			break;
	}
	return err;
}

ONCE_TEST(no_unread_event_of_a_transfer_is_overwritten)
{
	const uint32_t id_counts[] = { UINT32_MAX, 1 };
	struct raw raw;
	uint32_t done;
	int flow;

	raw_open(&raw, false);
	raw_set_up(&raw);
	flow = raw_connect(&raw, (int)raw.setup.out_port);
	raw_await(&raw, AMRDMA_EVENT_CONNECTED);
	for (size_t i = 0; i < ARRAY_SIZE(id_counts); i++) {
		ASSERT_EQ(-ENOBUFS, decline_offers(&raw, flow, 2 * raw.setup.out_event_count,
						   id_counts[i], &done));
		ASSERT_EQ(AMRDMA_TRANSFERS_MAX, done);
		for (uint32_t n = 0; n < done; n++)
			ASSERT_EQ(n % id_counts[i], raw_await(&raw, AMRDMA_EVENT_TRANSFER).index);
	}
}

static void put_from_a_handler(struct amrdma_call *call, const void *data, size_t size, void *arg)
{
	struct amrdma_region *region = arg;
	struct amrdma_locator to = amrdma_region_locator(region);

	for (int i = 0; i < 3 * AMRDMA_TRANSFERS_MAX; i++)
		CHECK_OK(amrdma_put(amrdma_caller(call), &to, 0, amrdma_region_data(region), 4096,
				    NULL));
}

/* The library reads their events at once, but moves event_head only after the handler. */
ONCE_TEST(a_handler_makes_more_transfers_than_an_endpoint_may_have)
{
	struct amrdma_region *region;

	party_open(&self->me, NULL);
	ASSERT_EQ(0, amrdma_region_alloc(self->me.ep, 4096, AMRDMA_WRITE, &region));
	ASSERT_EQ(0, amrdma_register(self->me.ep, FIRST_FREE_ID, put_from_a_handler, region));
	self->peer = party_connect(&self->me, HERE, amrdma_port(self->me.ep));
	ASSERT_EQ(0, amrdma_call(self->peer, FIRST_FREE_ID, NULL, 0));
	ASSERT_EQ(0, amrdma_sync(self->peer, PATIENCE_MS));
	ASSERT_EQ(0, amrdma_sync(self->me.last_arrived, PATIENCE_MS));
	ASSERT_EQ(0, self->me.tally.errors);
	amrdma_region_free(region);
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

ONCE_TEST(verify_checks_its_arguments)
{
	struct amrdma_cmd_verify verify = { .size = sizeof(verify), .length = 100 };
	char *memory = zeroed_pages(8 * KIB);
	struct amrdma_region *region;
	struct party me;
	int fd;

	party_open(&me, NULL);
	fd = amrdma_fd(me.ep);
	ASSERT_TRUE(ioctl(fd, AMRDMA_CMD_VERIFY, &verify) < 0 && errno == ESTALE);
	ASSERT_EQ(0, amrdma_region_register(me.ep, memory + 4 * KIB - 50, 100, 0, &region));
	verify.region = amrdma_region_locator(region).region;
	ASSERT_EQ(1, ioctl(fd, AMRDMA_CMD_VERIFY, &verify));
	ASSERT_EQ(0, madvise(memory + 4 * KIB, 4 * KIB, MADV_DONTNEED));
	ASSERT_EQ(0, ioctl(fd, AMRDMA_CMD_VERIFY, &verify));
	verify.length = 50;
	ASSERT_EQ(1, ioctl(fd, AMRDMA_CMD_VERIFY, &verify));
	verify.offset = UINT64_MAX - 10;
	ASSERT_TRUE(ioctl(fd, AMRDMA_CMD_VERIFY, &verify) < 0 && errno == ERANGE);
	verify.flags = AMRDMA_REGION_WRITE;
	ASSERT_TRUE(ioctl(fd, AMRDMA_CMD_VERIFY, &verify) < 0 && errno == EOPNOTSUPP);
	amrdma_region_free(region);
}

TEST_HARNESS_MAIN
