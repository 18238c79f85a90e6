// SPDX-License-Identifier: GPL-2.0
/* Promise 6: the work that one user asks of the module is not done in another's time. */
#include <sys/epoll.h>
#include <sys/eventfd.h>
#include <sys/ioctl.h>

#include "scene/nuisance.h"
#include "scene/scene.h"

/* As many as one batch holds. */
#define SIGNALS		679
#define CPUS		2
#define ENDPOINTS	(5 * CPUS)
#define DEAD_ADDRESSES	2000

static void add_to_epoll_sets(int fd, int count)
{
	struct epoll_event event = { .events = EPOLLIN };

	while (count--)
		CHECK(!epoll_ctl(CHECK_OK(epoll_create1(0)), EPOLL_CTL_ADD, fd, &event));
}

static void go_on_beside(struct __test_metadata *_metadata, FIXTURE_DATA(scene) * self)
{
	for (int i = 0; i < (short_run() ? 5 : 50); i++) {
		neighbour_await(&self->cast);
		ASSERT_GOES_ON();
	}
}

static void signal_a_watched_word(struct cast *cast)
{
	struct amrdma_cmd_watch watch = { .size = sizeof(watch), .fd = eventfd(0, EFD_NONBLOCK) };
	struct amrdma_region *region;
	struct amrdma_locator word;
	struct amrdma_peer *peer;
	struct party me;
	eventfd_t count;

	party_open(&me, OPTIONS(.deadline_us = NEVER_US));
	peer = party_connect(&me, HERE, amrdma_port(me.ep));
	CHECK_OK(amrdma_region_alloc(me.ep, sizeof(uint64_t), ALL_RIGHTS, &region));
	word = amrdma_region_locator(region);
	watch.region = word.region;
	for (int i = 0; i < AMRDMA_WATCHES_MAX; i++)
		CHECK(!ioctl(amrdma_fd(me.ep), AMRDMA_CMD_WATCH, &watch));
	add_to_epoll_sets(watch.fd, 1000);
	for (;;) {
		neighbour_advance(cast);
		for (int i = 0; i < SIGNALS; i++)
			CHECK_OK(amrdma_signal(peer, &word, 1, NULL));
		CHECK_OK(amrdma_sync(peer, PATIENCE_MS));
		/* Its own wake-ups may be late, but they do come. */
		while (eventfd_read(watch.fd, &count))
			usleep(1000);
	}
}

SCENE_TEST(signals_wake_thousands_of_epoll_sets)
{
	neighbour_start(&self->cast, signal_a_watched_word);
	go_on_beside(_metadata, self);
}

static void call_a_watched_endpoint(struct cast *cast)
{
	struct amrdma_peer *peer;
	struct party me;

	party_open(&me, NULL);
	peer = party_connect(&me, HERE, amrdma_port(me.ep));
	add_to_epoll_sets(amrdma_fd(me.ep), short_run() ? 10000 : 100000);
	for (;; neighbour_advance(cast)) {
		send_numbered(peer, 1, 8);
		CHECK_OK(amrdma_sync(peer, PATIENCE_MS));
	}
}

SCENE_TEST(an_endpoint_is_in_thousands_of_epoll_sets)
{
	neighbour_start(&self->cast, call_a_watched_endpoint);
	go_on_beside(_metadata, self);
}

static void keep_rings_full_of_nonsense(struct cast *cast)
{
	struct raw raws[ENDPOINTS];

	/* A timer runs on the CPU that started it. */
	for (int i = 0; i < ENDPOINTS; i++) {
		move_to_cpu(i % CPUS);
		nonsense_open(&raws[i], 16 * MIB);
	}
	for (;; usleep(2000)) {
		for (struct raw *raw = raws; raw < raws + ENDPOINTS; raw++) {
			if (__atomic_load_n(&raw->control->need_wakeup, __ATOMIC_RELAXED))
				CHECK_OK(raw_command(raw, AMRDMA_CMD_DOORBELL, 0));
			if (nonsense_submit(raw))
				neighbour_advance(cast);
		}
	}
}

/* The CPU time so far of the workers that have a high priority, whose nice value is negative. */
static int64_t urgent_workers_ms(void)
{
	CHECK(!shell(HERE, "cat /proc/[0-9]*/stat 2>/dev/null | awk '%s'",
		     "$2 ~ /kworker/ && $19 < 0 { n += $15 } END { print n + 0 }"));
	return strtoll(shell_output, NULL, 10) * 1000 / sysconf(_SC_CLK_TCK);
}

/* selftests/kunit/submit.c covers the limit on the timers' own time. */
SCENE_TEST(rings_full_of_bad_descriptors_leave_others_the_cpu)
{
	int64_t start, before;

	neighbour_start(&self->cast, keep_rings_full_of_nonsense);
	neighbour_await(&self->cast);
	start = now_ms();
	before = urgent_workers_ms();
	sleep(2);
	/* A share of the guest's own time, which does not depend on the host's speed. */
	ASSERT_LT(urgent_workers_ms() - before, CPUS * (now_ms() - start) / 5);
	go_on_beside(_metadata, self);
}

static void dial_dead_addresses(struct cast *cast)
{
	struct party me;

	party_open(&me, OPTIONS(.max_peers = DEAD_ADDRESSES));
	for (int i = 0; i < DEAD_ADDRESSES; i++)
		dead_address_dial(me.ep, i);
	neighbour_advance(cast);
}

SCENE_TEST(a_lane_heals_and_another_opens_amid_thousands_of_dials)
{
	struct party parties[2];
	int64_t start;

	load_breaker(HERE);
	neighbour_start(&self->cast, dial_dead_addresses);
	neighbour_await(&self->cast);
	write_text(BREAKER "after", "1");
	ASSERT_GT(NODE_TIMEOUT_MS, innocent_worst_ms(&self->cast));
	ASSERT_GE(0, read_number(BREAKER "after", ""));
	/* Their ports differ by one, so at least one of them must dial a second lane. */
	set_parameter(HERE, "lanes", "8");
	for (size_t i = 0; i < ARRAY_SIZE(parties); i++) {
		party_open(&parties[i], NULL);
		start = now_ms();
		server_connect(&self->cast.servers[THERE], &parties[i]);
		EXPECT_GT(STALL_MS, now_ms() - start);
	}
	set_parameter(HERE, "lanes", "0");
}

TEST_HARNESS_MAIN
