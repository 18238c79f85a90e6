// SPDX-License-Identifier: GPL-2.0
/* The life of a region, and ends that come in the middle of a transfer. */
#include <linux/mempolicy.h>
#include <sched.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/syscall.h>

#include "../lib/test.h"

#define VAST		(slow_kernel() ? 16 * MIB : 64 * MIB)
/* So many in a row that the test's next step is sure to come in the middle. */
#define REPEATS		100

void server_prepare(struct party *party)
{
	owner_prepare(party);
}

static int64_t own_pinned_kib(void)
{
	return read_number("/proc/self/status", "VmPin:");
}

static int64_t pinned_pages(int node)
{
	CHECK(!shell(node, "awk '/^nr_foll_pin_acq/ { n += $2 } /^nr_foll_pin_rel/ { n -= $2 } %s",
		     "END { print n }' /proc/vmstat"));
	return strtoll(shell_output, NULL, 10);
}

/* The counters are per CPU and lag, hence the margin; a leak would be thousands. */
static bool await_unpinned(int node, int64_t before)
{
	int64_t deadline = now_ms() + PATIENCE_MS;

	while (pinned_pages(node) > before + 200) {
		if (now_ms() > deadline)
			return false;
	}
	return true;
}

static void put_and_check(struct amrdma_peer *peer, struct amrdma_region *region, int error)
{
	struct amrdma_locator locator = amrdma_region_locator(region);
	char *out = random_bytes(locator.length, (uintptr_t)peer);

	CHECK_OK(amrdma_put(peer, &locator, 0, out, locator.length, NULL));
	CHECK(amrdma_sync(peer, PATIENCE_MS) == error);
	CHECK(!memcmp(amrdma_region_data(region), out, locator.length) == !error);
}

ONCE_TEST(any_alignment_and_size_and_nothing_beside_it)
{
	const size_t sizes[] = { 1, 7, 4095, 4097, MIB + 1 }, skews[] = { 1, 4095, 4096 };
	struct amrdma_region *region;

	party_open(&self->me, NULL);
	self->peer = party_connect(&self->me, HERE, amrdma_port(self->me.ep));
	for (size_t i = 0; i < ARRAY_SIZE(sizes) * ARRAY_SIZE(skews); i++) {
		size_t size = sizes[i / ARRAY_SIZE(skews)], skew = skews[i % ARRAY_SIZE(skews)];
		char *data = zeroed_pages(skew + size + 8 * KIB);

		ASSERT_EQ(0, amrdma_region_register(self->me.ep, data + skew, size, AMRDMA_WRITE,
						    &region));
		put_and_check(self->peer, region, 0);
		ASSERT_EQ(hash_zeros(skew), hash_bytes(data, skew));
		ASSERT_EQ(hash_zeros(8 * KIB), hash_bytes(data + skew + size, 8 * KIB));
		amrdma_region_free(region);
	}
	ASSERT_EQ(0, own_pinned_kib());
}

ONCE_TEST(memory_that_cannot_be_a_region)
{
	static const char constant[] = "read-only";
	struct amrdma_region *region;
	struct amrdma_locator locator;
	char *gone = zeroed_pages(8 * KIB), back[sizeof(constant)];

	party_open(&self->me, NULL);
	self->peer = party_connect(&self->me, HERE, amrdma_port(self->me.ep));
	munmap(gone + 4 * KIB, 4 * KIB);
	ASSERT_EQ(-EFAULT, amrdma_region_register(self->me.ep, gone, 8 * KIB, 0, &region));
	ASSERT_EQ(-EINVAL, amrdma_region_register(self->me.ep, gone, 0, 0, &region));
	ASSERT_EQ(-EOPNOTSUPP, amrdma_region_register(self->me.ep, gone, 8, 8, &region));
	ASSERT_EQ(-EFAULT, amrdma_region_register(self->me.ep, (void *)constant, sizeof(constant),
						  AMRDMA_WRITE, &region));
	ASSERT_EQ(0, own_pinned_kib());
	ASSERT_EQ(0, amrdma_region_register(self->me.ep, (void *)constant, sizeof(constant),
					    AMRDMA_READ, &region));
	locator = amrdma_region_locator(region);
	ASSERT_EQ(-ERANGE, amrdma_locator_narrow(&locator, 5, 6));
	ASSERT_EQ(0, amrdma_locator_narrow(&locator, 5, 5));
	ASSERT_EQ(-ERANGE, amrdma_get(self->peer, &locator, 0, back, 6, NULL));
	ASSERT_EQ(0, amrdma_get(self->peer, &locator, 0, back, 5, NULL));
	ASSERT_EQ(0, amrdma_sync(self->peer, PATIENCE_MS));
	ASSERT_STREQ("only", back);
	amrdma_region_free(region);
}

ONCE_TEST(a_region_answers_through_its_processs_endpoints_with_its_key)
{
	const struct amrdma_connect_options *key = CONNECT_OPTIONS(.key = "k");
	struct party first, second, keyless;
	struct amrdma_region *region;

	party_open(&self->me, NULL);
	party_open(&first, OPTIONS(.key = "k"));
	party_open(&second, OPTIONS(.key = "k"));
	party_open(&keyless, NULL);
	ASSERT_EQ(0, amrdma_region_alloc(first.ep, 8 * KIB, AMRDMA_WRITE, &region));
	ASSERT_EQ(0, amrdma_close(first.ep));
	ASSERT_EQ(0, amrdma_connect(self->me.ep, node_address(HERE, amrdma_port(second.ep)), key,
				    &self->peer));
	put_and_check(self->peer, region, 0);
	put_and_check(party_connect(&self->me, HERE, amrdma_port(keyless.ep)), region, -ESTALE);
	amrdma_region_free(region);
	ASSERT_EQ(0, own_pinned_kib());
}

ONCE_TEST(the_memlock_limit_holds_and_is_named)
{
	struct amrdma_region *first, *second;

	party_open(&self->me, NULL);
	ASSERT_EQ(0, amrdma_region_alloc(self->me.ep, 768 * KIB, 0, &first));
	ASSERT_EQ(768, own_pinned_kib());
	ASSERT_EQ(0, setrlimit(RLIMIT_MEMLOCK, &(struct rlimit) { MIB, MIB }));
	ASSERT_EQ(0, geteuid() ? 0 : setuid(65534));
	ASSERT_EQ(-EDQUOT, amrdma_region_alloc(self->me.ep, 512 * KIB, 0, &second));
	ASSERT_SAYS(amrdma_strerror(-EDQUOT), "RLIMIT_MEMLOCK");
	ASSERT_EQ(768, own_pinned_kib());
	/* What the pool holds gives way. */
	amrdma_region_free(first);
	ASSERT_EQ(0, amrdma_region_alloc(self->me.ep, 512 * KIB, 0, &second));
	ASSERT_EQ(512, own_pinned_kib());
	amrdma_region_free(second);
}

static void allocate_and_free(struct amrdma_endpoint *ep)
{
	struct amrdma_region *regions[3];

	for (int i = 0; i < 3; i++)
		CHECK_OK(amrdma_region_alloc(ep, 100 << (6 * i), i, &regions[i]));
	for (int i = 0; i < 3; i++)
		amrdma_region_free(regions[i]);
}

ONCE_TEST(a_warm_pool_makes_no_system_call)
{
	int pid = fork();

	if (!pid) {
		party_open(&self->me, NULL);
		allocate_and_free(self->me.ep);
		allow_only_exit();
		for (int i = 0; i < 1000; i++)
			allocate_and_free(self->me.ep);
		exit_barely();
	}
	ASSERT_EQ(0, exit_status(pid));
}

/* Moves this thread to @cpu, and returns its NUMA node. */
static int run_on(int cpu)
{
	unsigned int node;
	cpu_set_t set;

	CPU_ZERO(&set);
	CPU_SET(cpu, &set);
	CHECK(!sched_setaffinity(0, sizeof(set), &set));
	CHECK(!getcpu(NULL, &node));
	return (int)node;
}

static int numa_node_of(void *address)
{
	int node;

	CHECK(!syscall(SYS_get_mempolicy, &node, NULL, 0L, address, MPOL_F_NODE | MPOL_F_ADDR));
	return node;
}

/* From the second turn on, the pool's newest region is on the wrong NUMA node. */
ONCE_TEST(allocated_memory_is_on_the_threads_numa_node)
{
	struct amrdma_region *region;

	NEED_GUESTS();
	party_open(&self->me, NULL);
	ASSERT_NE(run_on(0), run_on(1));
	for (int turn = 0; turn < 4; turn++) {
		int node = run_on(turn % 2);

		ASSERT_EQ(0, amrdma_region_alloc(self->me.ep, 64 * KIB, 0, &region));
		for (size_t at = 0; at < 64 * KIB; at += 4 * KIB)
			ASSERT_EQ(node, numa_node_of((char *)amrdma_region_data(region) + at));
		amrdma_region_free(region);
	}
}

ONCE_TEST(the_locator_of_pooled_memory_dies_with_it)
{
	struct amrdma_region *region;
	struct amrdma_locator old;

	party_open(&self->me, NULL);
	self->peer = party_connect(&self->me, HERE, amrdma_port(self->me.ep));
	ASSERT_EQ(0, amrdma_region_alloc(self->me.ep, 100, AMRDMA_WRITE, &region));
	old = amrdma_region_locator(region);
	amrdma_region_free(region);
	ASSERT_EQ(0, amrdma_region_alloc(self->me.ep, 100, AMRDMA_WRITE, &region));
	ASSERT_EQ(0, amrdma_put(self->peer, &old, 0, "x", 1, NULL));
	ASSERT_EQ(-ESTALE, amrdma_sync(self->peer, PATIENCE_MS));
	amrdma_region_free(region);
}

ONCE_TEST(a_small_get_does_not_land_in_a_region_that_was_freed)
{
	struct amrdma_region *source, *destination;
	struct amrdma_buffer *view;
	struct amrdma_locator from;
	uint64_t word = 0;

	party_open(&self->me, NULL);
	self->peer = party_connect(&self->me, HERE, amrdma_port(self->me.ep));
	ASSERT_EQ(0,
		  amrdma_region_register(self->me.ep, random_bytes(8, 1), 8, AMRDMA_READ, &source));
	ASSERT_EQ(0, amrdma_region_register(self->me.ep, &word, 8, 0, &destination));
	ASSERT_EQ(0, amrdma_buffer_view(destination, &view));
	from = amrdma_region_locator(source);
	ASSERT_EQ(0, amrdma_get_buffer(self->peer, &from, 0, view, 0, 8, NULL));
	amrdma_region_free(destination);
	ASSERT_EQ(-ESTALE, amrdma_sync(self->peer, PATIENCE_MS));
	ASSERT_EQ(0U, word);
	amrdma_buffer_drop(view);
	amrdma_region_free(source);
}

/* Returns once the first of many gets into @data has begun to arrive. */
static void start_gets(struct amrdma_peer *peer, const struct amrdma_locator *from, char *data,
		       struct amrdma_completion *completion)
{
	int64_t deadline = now_ms() + PATIENCE_MS;

	data[0] = 1;
	for (int i = 0; i < REPEATS; i++)
		CHECK_OK(amrdma_get(peer, from, 0, data, from->length,
				    MEMORY_OPTIONS(.completion = completion)));
	while (__atomic_load_n(data, __ATOMIC_RELAXED) && now_ms() < deadline)
		usleep(1000);
	CHECK(!data[0]);
}

static char *new_destination(struct amrdma_endpoint *ep, struct amrdma_region **region)
{
	CHECK_OK(amrdma_region_alloc(ep, VAST, 0, region));
	return amrdma_region_data(never_freed(*region));
}

static bool stays_untouched(char *data, size_t size)
{
	uint64_t hash;

	memset(data, 0x5a, size);
	hash = hash_bytes(data, size);
	usleep(QUIET_MS * 1000);
	return hash == hash_bytes(data, size);
}

FLOW_TEST(cancelling_stops_a_transfer_and_the_flow_goes_on)
{
	struct amrdma_completion *done = new_completion();
	struct amrdma_locator target;
	struct amrdma_region *region;
	char *data;

	START(variant->node, NULL, NULL);
	target = expose(self->peer, VAST, 0, AMRDMA_READ);
	data = new_destination(self->me.ep, &region);
	start_gets(self->peer, &target, data, done);
	send_numbered(self->peer, 3, 8);
	ASSERT_GT(amrdma_cancel(self->me.ep, done), 0);
	ASSERT_EQ(-ECANCELED, finish(done, self->me.ep));
	ASSERT_TRUE(stays_untouched(data, VAST));
	ASSERT_DELIVERED(3);
}

FLOW_TEST(closing_stops_a_transfer_and_cuts_the_flow_there)
{
	struct amrdma_completion *done = new_completion();
	struct amrdma_locator target;
	struct amrdma_region *region;
	char *data;

	START(variant->node, OPTIONS(.close_timeout_ms = 1), NULL);
	target = expose(self->peer, VAST, 0, AMRDMA_READ);
	data = new_destination(self->me.ep, &region);
	send_numbered(self->peer, 2, 8);
	start_gets(self->peer, &target, data, done);
	send_numbered(self->peer, 3, 8);
	ASSERT_EQ(-ETIMEDOUT, amrdma_close(self->me.ep));
	ASSERT_EQ(-ECANCELED, amrdma_completion_test(done));
	ASSERT_TRUE(stays_untouched(data, VAST));
	server_await(&self->server, &self->server.tally.failed, 1);
	ASSERT_EQ(2, self->server.tally.calls);
}

FLOW_TEST(a_region_is_freed_under_a_peers_puts)
{
	struct amrdma_completion *done = new_completion();
	struct amrdma_buffer *source;
	struct amrdma_locator target;
	struct amrdma_peer *other;
	uint64_t hash, first = 0;

	START(variant->node, NULL, NULL);
	other = server_connect(&self->server, &self->me);
	target = expose(self->peer, 8 * MIB, 0, ALL_RIGHTS);
	source = random_buffer(self->me.ep, 8 * MIB + REPEATS, 1);
	for (int i = 0; i < REPEATS; i++)
		ASSERT_EQ(0, amrdma_put_buffer(self->peer, &target, 0, source, i, 8 * MIB,
					       MEMORY_OPTIONS(.completion = done)));
	while (!first)
		ASSERT_EQ(0, amrdma_get(other, &target, 0, &first, 8, NULL) ?:
			     amrdma_sync(other, PATIENCE_MS));
	unexpose(other, &target);
	hash = remote_hash(other, &target);
	ASSERT_EQ(-ESTALE, finish(done, self->me.ep));
	ASSERT_EQ(hash, remote_hash(other, &target));
}

FLOW_TEST(the_owner_is_killed_in_the_middle_of_a_get)
{
	int64_t before = pinned_pages(variant->node);
	struct amrdma_completion *done = new_completion();
	struct amrdma_locator target;
	struct amrdma_region *region;
	int err;

	START(variant->node, NULL, NULL);
	target = expose(self->peer, VAST, 0, AMRDMA_READ);
	start_gets(self->peer, &target, new_destination(self->me.ep, &region), done);
	process_signal(&self->server.process, SIGKILL);
	/* Its regions and its flows go at almost the same moment. */
	err = finish(done, self->me.ep);
	ASSERT_TRUE(err == -ESTALE || err == -ECONNABORTED || err == -ECOMM || err == -ECONNRESET)
		TH_LOG("got %d", err);
	party_await(&self->me, &self->me.tally.failed, 1);
	amrdma_region_free(region);
	ASSERT_EQ(0, amrdma_close(self->me.ep));
	ASSERT_EQ(0, own_pinned_kib());
	ASSERT_TRUE(await_unpinned(variant->node, before));
}

static void getter(void)
{
	struct amrdma_locator target;
	struct amrdma_region *region;
	struct amrdma_peer *peer;
	struct party me;

	party_open(&me, NULL);
	peer = party_connect(&me, HERE, (int)role_hear());
	role_receive(&target, sizeof(target));
	send_numbered(peer, 2, 8);
	start_gets(peer, &target, new_destination(me.ep, &region), NULL);
	send_numbered(peer, 3, 8);
	CHECK_OK(amrdma_flush(peer));
	raise(SIGKILL);
}

ROLE(getter);

FLOW_TEST(the_getter_is_killed_in_the_middle)
{
	int64_t before = pinned_pages(variant->node);
	struct amrdma_locator target;
	struct amrdma_region *region;
	struct process process;

	party_open(&self->me, NULL);
	ASSERT_EQ(0, amrdma_region_alloc(self->me.ep, VAST, AMRDMA_READ, &region));
	target = amrdma_region_locator(region);
	process_start(&process, variant->node, "getter");
	process_tell(&process, amrdma_port(self->me.ep));
	process_send(&process, &target, sizeof(target));
	party_await(&self->me, &self->me.tally.failed, 1);
	ASSERT_EQ(-ECONNRESET, self->me.tally.error);
	/* A prefix of the flow: not the calls behind the gets. */
	ASSERT_EQ(2, self->me.tally.calls);
	amrdma_region_free(region);
	ASSERT_EQ(0, own_pinned_kib());
	ASSERT_TRUE(await_unpinned(variant->node, before));
}

TEST_HARNESS_MAIN
