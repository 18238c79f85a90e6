// SPDX-License-Identifier: GPL-2.0
/*
 * The Nth allocation under the module's code fails, for every N, whichever thread makes
 * it. The step must fail with a cause or succeed, and must work when it is tried again.
 */
#include <linux/amrdma.h>
#include <sys/ioctl.h>

#include "../lib/fabric.h"
#include "../lib/root.h"
#include "../lib/test.h"

#define SMALL_RINGS	OPTIONS(.pool_size = SMALLEST, .recv_size = SMALLEST, .max_peers = 16)
#define TRANSFER	20000

static const char *const injectors[] = { "failslab", "fail_page_alloc" };

static const char *knob(const char *injector, const char *name)
{
	static char path[128];

	snprintf(path, sizeof(path), "/sys/kernel/debug/%s/%s", injector, name);
	return path;
}

/* From the first to the last of the symbols that match. Init code lies elsewhere. */
static void set_range(const char *injector, const char *range, const char *symbols)
{
	CHECK(!shell(HERE, "cd %s && range=%s && set -- $(grep '%s' /proc/kallsyms | %s) && %s",
		     knob(injector, ""), range, symbols,
		     "grep -v '_module$' | cut -d' ' -f1 | sort | sed -n '1p; $p'",
		     "echo 0x$1 >$range-start && echo 0x$2 >$range-end"));
}

static void aim_at_module(const char *injector)
{
	set_range(injector, "require", " t .*amrdma]");
	/* When its own allocations fail, Linux 7.3's siw frees a queue twice, and leaks. */
	if (over_siw())
		set_range(injector, "reject", " [tT] siw_");
	CHECK(!shell(HERE, "cd %s && %s", knob(injector, ""),
		     "echo 0 >verbose && echo N >ignore-gfp-wait && echo 0 >times && "
		     "echo 100 >probability && if [ -e min-order ]; then "
		     "echo 0 >min-order && echo N >ignore-gfp-highmem; fi"));
}

static bool has_fired(const char *injector)
{
	return !read_number(knob(injector, "times"), "");
}

/*
 * An injector fires when its count reaches a multiple of the interval, and the count cannot
 * be reset. So it is always left just fired, with a count equal to the interval. With an
 * interval of 1 it does not count.
 */
static void arm(const char *injector, int64_t n)
{
	int64_t count = read_number(knob(injector, "interval"), "");

	write_number(knob(injector, "interval"), (count == 1 ? 0 : count) + n);
	write_number(knob(injector, "times"), 1);
}

static int open_and_close(struct party *party)
{
	struct amrdma_endpoint *ep;

	return amrdma_open(SMALL_RINGS, &ep) ?: amrdma_close(ep);
}

static void let_fire(const char *injector)
{
	while (!has_fired(injector))
		open_and_close(NULL);
}

/* Returns at how many places the step met a failure. */
static int sweep(struct party *party, int (*step)(struct party *party),
		 void (*reset)(struct party *party), int stride)
{
	int places = 0;

	for (size_t i = 0; i < ARRAY_SIZE(injectors); i++) {
		bool fired = true;

		aim_at_module(injectors[i]);
		for (int64_t n = 1; fired; n += stride) {
			int err;

			if (reset)
				reset(party);
			arm(injectors[i], n);
			err = step(party);
			fired = has_fired(injectors[i]);
			places += fired;
			check(!err || (fired && err == -ENOMEM), err, "a clear error", __FILE__,
			      __LINE__);
			let_fire(injectors[i]);
			if (err)
				CHECK_OK(step(party));
		}
		write_number(knob(injectors[i], "probability"), 0);
	}
	return places;
}

#define ASSERT_SWEPT(least, ...) do {						\
	int places = sweep(&self->me, __VA_ARGS__);				\
										\
	TH_LOG("%d allocations failed", places);				\
	ASSERT_GE(places, least);						\
} while (0)

ONCE_TEST(in_open)
{
	NEED_GUESTS();
	ASSERT_SWEPT(10, open_and_close, NULL, 1);
}

static int register_and_free(struct party *party)
{
	static char memory[3 * MIB];
	struct amrdma_semaphore *semaphore = NULL;
	struct amrdma_region *region;
	int err = amrdma_region_register(party->ep, memory, sizeof(memory), ALL_RIGHTS, &region);

	if (err)
		return err;
	err = amrdma_semaphore_create(party->ep, NULL, &semaphore) ?:
	      amrdma_semaphore_fd(semaphore);
	amrdma_semaphore_destroy(semaphore);
	amrdma_region_free(region);
	return err < 0 ? err : 0;
}

ONCE_TEST(in_register)
{
	NEED_GUESTS();
	party_open(&self->me, NULL);
	ASSERT_SWEPT(2, register_and_free, NULL, 1);
}

static struct amrdma_peer *peer;
static struct amrdma_locator region;
static uint64_t added;

void server_prepare(struct party *party)
{
	owner_prepare(party);
}

/* Whatever fails, the add has happened once if it says so, and else not at all. */
static int send_each_kind(struct party *party)
{
	struct amrdma_buffer *buffer;
	static char data[TRANSFER];
	uint64_t old, hash = 0;
	int err;

	send_numbered(peer, 3, 100);
	CHECK_OK(amrdma_fetch_add(peer, &region, 0, 1, &old, NULL));
	CHECK_OK(amrdma_sync(peer, PATIENCE_MS));
	CHECK(old == added++);
	err = amrdma_put(peer, &region, 8, data, TRANSFER, NULL) ?:
	      amrdma_sync(peer, PATIENCE_MS) ?:
	      amrdma_buffer_adopt(party->ep, data, TRANSFER, 0, NULL, NULL, &buffer);
	if (err)
		return err;
	err = amrdma_call_pull(peer, HASH_DATA, buffer, 0, TRANSFER,
			       BULK_OPTIONS(.result = &hash, .result_size = sizeof(hash))) ?:
	      amrdma_sync(peer, PATIENCE_MS);
	amrdma_buffer_drop(buffer);
	CHECK(err || hash == hash_zeros(TRANSFER) + hash_zeros(0));
	return err;
}

/* A link from this node to itself has both of its ends under the injector. */
ONCE_TEST(in_send)
{
	NEED_GUESTS();
	start_afresh("local_bypass=0");
	START(HERE, NULL, NULL);
	peer = self->peer;
	region = expose(peer, 8 + TRANSFER, 0, ALL_RIGHTS);
	ASSERT_SWEPT(8, send_each_kind, NULL, brief_run() ? 2 : 1);
	ASSERT_DELIVERED(3 * added);
	set_parameter(HERE, "local_bypass", "1");
}

static int server_port;

static int connect_and_call(struct party *party)
{
	int err = amrdma_connect(party->ep, node_address(HERE, server_port), NULL, &peer);

	/* Each of these is how one of the stack's layers, or the target, says the same. */
	if (err == -EUSERS || err == -EHOSTUNREACH || err == -EXFULL)
		return -ENOMEM;
	if (err)
		return err;
	send_numbered(peer, 1, 8);
	CHECK_OK(amrdma_sync(peer, PATIENCE_MS));
	return amrdma_disconnect(peer);
}

/* Asking the RDMA stack would take seconds, for each of hundreds of places. */
static void await_no_link(struct party *party)
{
	struct amrdma_cmd_stat_link link = { .size = sizeof(link) };
	int64_t deadline = now_ms() + PATIENCE_MS;

	set_timeout(HERE, 1600);
	while (!ioctl(amrdma_fd(party->ep), AMRDMA_CMD_STAT_LINK, &link)) {
		CHECK(now_ms() < deadline);
		link.link = 0;
		usleep(20000);
	}
	CHECK(errno == ENOENT);
	set_timeout(HERE, 8000);
}

TEST_F_TIMEOUT(once, in_connect, 12 * TIMEOUT_S)
{
	NEED_GUESTS();
	start_afresh("local_bypass=0 idle_ms=100");
	server_start(&self->server, HERE, NULL);
	server_port = self->server.port;
	party_open(&self->me, NULL);
	ASSERT_SWEPT(brief_run() ? 4 : 100, connect_and_call, await_no_link, brief_run() ? 41 : 1);
	ASSERT_EQ(0, await_qps(HERE, 0));
	ASSERT_EQ(0, server_close(&self->server));
	ASSERT_EQ(0, amrdma_close(self->me.ep));
	start_afresh("");
}

TEST_HARNESS_MAIN
