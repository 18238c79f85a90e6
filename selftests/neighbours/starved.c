// SPDX-License-Identifier: GPL-2.0
/* Promise 6: a process that is starved, throttled or dying delays nobody else. */
#include <pthread.h>
#include <sched.h>

#include "scene/nuisance.h"
#include "scene/scene.h"

#define SMALL_RINGS	OPTIONS(.pool_size = SMALLEST, .recv_size = SMALLEST, .max_peers = 4)
/* More than a workqueue runs at once. */
#define THREADS		400
#define FLOWS		4096
#define DIALS_MAX	60000
#define FIFO_ROUNDS	5

/* Takes its CPU from the neighbour again and again, wherever it happens to be. */
static void clamp_repeatedly(struct __test_metadata *_metadata, FIXTURE_DATA(scene) * self)
{
	for (int i = 0; i < (short_run() ? 8 : 60); i++) {
		neighbour_await(&self->cast);
		write_text(NEIGHBOURS "/cpu.max", "1000 1000000");
		/* The group spends its millisecond. */
		usleep(30000);
		ASSERT_GOES_ON();
		write_text(NEIGHBOURS "/cpu.max", "max");
	}
	ASSERT_GT(read_number(NEIGHBOURS "/cpu.stat", "throttled_usec"), 0);
}

static void put_here(struct cast *cast)
{
	struct amrdma_region *source, *target;
	struct amrdma_locator locator;
	struct amrdma_peer *peer;
	struct party me;

	party_open(&me, NULL);
	peer = party_connect(&me, HERE, amrdma_port(me.ep));
	CHECK_OK(amrdma_region_alloc(me.ep, SMALLEST, 0, &source));
	CHECK_OK(amrdma_region_alloc(me.ep, SMALLEST, AMRDMA_WRITE, &target));
	locator = amrdma_region_locator(target);
	for (;; neighbour_advance(cast))
		CHECK_OK(amrdma_put(peer, &locator, 0, amrdma_region_data(source), SMALLEST, NULL));
}

SCENE_TEST(a_throttled_cgroup_puts_on_its_own_node)
{
	neighbour_start(&self->cast, put_here);
	neighbour_await(&self->cast);
	busy_start(16, true);
	clamp_repeatedly(_metadata, self);
}

SCENE_TEST(an_idle_cgroup_puts_on_its_own_node)
{
	neighbour_start(&self->cast, put_here);
	neighbour_await(&self->cast);
	busy_start(16, true);
	write_text(NEIGHBOURS "/cpu.idle", "1");
	busy_start(2, false);
	for (int i = 0; i < (short_run() ? 8 : 60); i++)
		ASSERT_GOES_ON();
}

static void call_there(struct cast *cast)
{
	struct amrdma_peer *peer;
	struct party me;

	party_open(&me, NULL);
	peer = server_connect(&cast->servers[THERE], &me);
	for (;; neighbour_advance(cast)) {
		send_numbered(peer, 8, 4000);
		CHECK_OK(amrdma_sync(peer, PATIENCE_MS));
	}
}

SCENE_TEST(a_throttled_process_makes_round_trips)
{
	neighbour_start(&self->cast, call_there);
	neighbour_await(&self->cast);
	busy_start(short_run() ? 8 : 64, true);
	clamp_repeatedly(_metadata, self);
}

static void connect_and_close(struct cast *cast)
{
	struct amrdma_peer *peer;
	struct party me;

	for (int i = 0;; i++, neighbour_advance(cast)) {
		party_open(&me, SMALL_RINGS);
		peer = server_connect(&cast->servers[i % 2], &me);
		send_numbered(peer, 1, 8);
		CHECK_OK(amrdma_close(me.ep));
	}
}

SCENE_TEST(a_throttled_process_connects_and_closes)
{
	neighbour_start(&self->cast, connect_and_close);
	busy_start(8, true);
	clamp_repeatedly(_metadata, self);
}

static void dial_without_pause(struct cast *cast)
{
	struct party me;

	party_open(&me, OPTIONS(.max_peers = DIALS_MAX));
	for (int i = 0; i < DIALS_MAX; i++, neighbour_advance(cast))
		dead_address_dial(me.ep, i);
}

SCENE_TEST(a_throttled_process_dials_dead_addresses)
{
	neighbour_start(&self->cast, dial_without_pause);
	busy_start(8, true);
	clamp_repeatedly(_metadata, self);
}

static struct ringer {
	struct cast *cast;
	struct raw raw;
} ringers[THREADS];

static pthread_barrier_t all_started;
static int ringing;

/* It spends nearly all its time in the doorbell, while the deadline's timer runs too. */
static void *ring_doorbells(void *arg)
{
	struct ringer *ringer = arg;

	pthread_barrier_wait(&all_started);
	__atomic_add_fetch(&ringing, 1, __ATOMIC_RELAXED);
	for (;;) {
		nonsense_submit(&ringer->raw);
		CHECK_OK(raw_command(&ringer->raw, AMRDMA_CMD_DOORBELL, 0));
		/* By then each of the others has been preempted, most likely in its doorbell. */
		if (__atomic_load_n(&ringing, __ATOMIC_RELAXED) == THREADS)
			neighbour_advance(ringer->cast);
	}
	return NULL;
}

static void start_threads(struct cast *cast)
{
	pthread_t thread;

	CHECK(!pthread_barrier_init(&all_started, NULL, THREADS));
	for (struct ringer *ringer = ringers; ringer < ringers + THREADS; ringer++) {
		ringer->cast = cast;
		nonsense_open(&ringer->raw, MIB / 2);
		CHECK(!pthread_create(&thread, NULL, ring_doorbells, ringer));
	}
}

SCENE_TEST(hundreds_of_threads_are_throttled_in_their_doorbells)
{
	neighbour_start(&self->cast, start_threads);
	clamp_repeatedly(_metadata, self);
}

static void open_flows_and_idle(struct cast *cast)
{
	struct amrdma_peer *peer = NULL;
	struct party me;

	party_open(&me, OPTIONS(.max_peers = FLOWS));
	for (int i = 0; i < FLOWS; i++)
		peer = server_connect(&cast->servers[HERE], &me);
	CHECK_OK(amrdma_sync(peer, PATIENCE_MS));
	CHECK(!sched_setscheduler(0, SCHED_IDLE, &(struct sched_param) {}));
	neighbour_advance(cast);
}

SCENE_TEST(an_idle_process_dies_with_thousands_of_flows)
{
	int pid = neighbour_start(&self->cast, open_flows_and_idle);
	struct server *server = &self->cast.servers[HERE];
	int64_t deadline = now_ms() + PATIENCE_MS, start;
	struct amrdma_endpoint *ep;

	neighbour_await(&self->cast);
	busy_start(8, true);
	ASSERT_EQ(0, kill(pid, SIGKILL));
	/* All the while that its flows are ending, and once more. */
	for (bool ended = false; !ended;) {
		ASSERT_LT(now_ms(), deadline);
		ended = server_tally(server)->failed == FLOWS;
		ASSERT_EQ(0, amrdma_open(SMALL_RINGS, &ep));
		start = now_ms();
		ASSERT_EQ(0, amrdma_close(ep));
		ASSERT_GT(STALL_MS, now_ms() - start);
		ASSERT_GOES_ON();
	}
}

static void take_cpu(int cpu)
{
	move_to_cpu(cpu);
	CHECK(!sched_setscheduler(0, SCHED_FIFO, &(struct sched_param) { 1 }));
}

struct receiver {
	struct party party;
	int64_t calls;
	int64_t wanted;
};

static void *receive_without_pause(void *arg)
{
	struct receiver *receiver = arg;
	int64_t deadline = now_ms() + PATIENCE_MS;

	take_cpu(1);
	while (receiver->party.tally.calls < receiver->wanted) {
		CHECK_OK(amrdma_poll(receiver->party.ep, 0, 0));
		__atomic_store_n(&receiver->calls, receiver->party.tally.calls, __ATOMIC_RELAXED);
		CHECK(now_ms() < deadline);
	}
	return NULL;
}

/* Returns how long it computed until the receiver had run that many calls. */
static int64_t compute_until(struct receiver *receiver, int64_t calls)
{
	int64_t start = now_ms();

	while (__atomic_load_n(&receiver->calls, __ATOMIC_RELAXED) < calls)
		;
	return now_ms() - start;
}

/* Returns how long a call waited for its deadline, with both CPUs taken. */
static int64_t real_time_round(struct receiver *receiver, struct amrdma_peer *peer)
{
	pthread_t thread;
	int64_t waited;

	receiver->wanted += 3;
	CHECK(!pthread_create(&thread, NULL, receive_without_pause, receiver));
	send_numbered(peer, 1, 8);
	compute_until(receiver, receiver->wanted - 2);
	take_cpu(0);
	/* The first may go at once. The second waits for the deadline. */
	send_numbered(peer, 2, 8);
	waited = compute_until(receiver, receiver->wanted);
	CHECK(!sched_setscheduler(0, SCHED_OTHER, &(struct sched_param) {}));
	CHECK(!pthread_join(thread, NULL));
	return waited;
}

/* The kernel leaves ordinary tasks a turn each second. A deadline of 1 ms must not need that. */
SCENE_TEST(real_time_tasks_on_every_cpu_do_not_delay_a_deadline)
{
	struct receiver receiver = {};
	struct amrdma_peer *peer;
	int late = 0;

	party_open(&receiver.party, NULL);
	peer = party_connect(&self->cast.innocent, HERE, amrdma_port(receiver.party.ep));
	for (int i = 0; i < FIFO_ROUNDS; i++) {
		late += real_time_round(&receiver, peer) > 300;
		/* Or one such turn would serve the later rounds too. */
		usleep(1100 * 1000);
	}
	/* Most, since the host can stall a virtual CPU. */
	ASSERT_LE(late, FIFO_ROUNDS / 2);
	ASSERT_EQ(0, amrdma_close(receiver.party.ep));
}

TEST_HARNESS_MAIN
