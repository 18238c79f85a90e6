// SPDX-License-Identifier: GPL-2.0
/* Errors that tell the truth, and mistakes that are caught. */
#include <fcntl.h>
#include <sys/time.h>

#include "../lib/test.h"

enum { FAIL = FIRST_FREE_ID, FAIL_ON_WORKER, KEEP, MIRROR };

static void fail_with(struct amrdma_call *call, const void *data, size_t size, void *arg)
{
	size_t args_size;

	amrdma_reply_error(call, *(const int *)(amrdma_call_args(call, &args_size) ?: data));
}

static void keep(struct amrdma_call *call, const void *data, size_t size, void *party)
{
	CHECK_OK(amrdma_defer(call, &call));
	never_freed(call);
	((struct party *)party)->tally.extra++;
}

static void mirror(struct amrdma_call *call, const void *data, size_t size, void *arg)
{
	amrdma_reply(call, data, size);
}

void server_prepare(struct party *party)
{
	CHECK_OK(amrdma_register(party->ep, FAIL, fail_with, NULL));
	CHECK_OK(amrdma_register_worker(party->ep, FAIL_ON_WORKER, fail_with, NULL));
	CHECK_OK(amrdma_register(party->ep, KEEP, keep, party));
	CHECK_OK(amrdma_register(party->ep, MIRROR, mirror, NULL));
}

static void note_fate(int error, const void *data, size_t size, void *fate)
{
	*(enum amrdma_fate *)fate = amrdma_outcome(error);
}

#define ASSERT_ENDS(result, error, fate) do {		\
	ASSERT_EQ(error, result);			\
	ASSERT_EQ(fate, amrdma_outcome(error));		\
} while (0)

FLOW_TEST(a_handlers_own_error_is_told_from_the_librarys)
{
	static const int errors[] = { -ENOSYS, -EPIPE, -ECOMM, -ETIMEDOUT, -EOWNERDEAD, -5000 };
	struct amrdma_completion *completion = new_completion();
	enum amrdma_fate fate;

	START(variant->node, NULL, NULL);
	for (size_t i = 0; i < ARRAY_SIZE(errors); i++) {
		const int *error = &errors[i];

		ASSERT_ENDS(amrdma_invoke(self->peer, FAIL + i % 2, error, 4, NULL, 0, PATIENCE_MS),
			    *error, AMRDMA_RAN);
		ASSERT_SAYS(amrdma_strerror(*error), "it ran, and replied with its own error");
		fate = AMRDMA_UNKNOWN;
		ASSERT_EQ(0, amrdma_call_with(self->peer, FAIL, error, 4,
					      CALL_OPTIONS(.completion = completion,
							   .on_result = note_fate, .arg = &fate)));
		ASSERT_ENDS(finish(completion, self->me.ep), *error, AMRDMA_RAN);
		ASSERT_SAYS(amrdma_strerror(*error), "handler 3: it ran");
		ASSERT_EQ(AMRDMA_RAN, fate);
		ASSERT_EQ(0, amrdma_call_pull(self->peer, FAIL, NULL, 0, 0,
					      BULK_OPTIONS(.completion = completion, .args = error,
							   .args_size = 4)));
		ASSERT_ENDS(finish(completion, self->me.ep), *error, AMRDMA_RAN);
	}
	ASSERT_ENDS(amrdma_invoke(self->peer, UNKNOWN_ID, NULL, 0, NULL, 0, PATIENCE_MS), -ENOSYS,
		    AMRDMA_NOT_RUN);
	ASSERT_SAYS(amrdma_strerror(-ENOSYS), "handler 999: the peer has no handler");
	ASSERT_ENDS(amrdma_invoke(self->peer, MIRROR, errors, 8, &fate, 1, PATIENCE_MS), -EOVERFLOW,
		    AMRDMA_RAN);
	ASSERT_ENDS(amrdma_invoke(self->peer, KEEP, NULL, 0, NULL, 0, 50), -ETIMEDOUT,
		    AMRDMA_UNKNOWN);

	ASSERT_EQ(0, amrdma_request(self->peer, KEEP, NULL, 0, NULL, 0, completion));
	ASSERT_EQ(0, amrdma_flush(self->peer));
	server_await(&self->server, &self->server.tally.extra, 2);
	process_signal(&self->server.process, SIGKILL);
	ASSERT_ENDS(finish(completion, self->me.ep), -ECONNRESET, AMRDMA_UNKNOWN);
	ASSERT_ENDS(amrdma_invoke(self->peer, KEEP, NULL, 0, NULL, 0, 50), -ECONNRESET,
		    AMRDMA_NOT_RUN);
}

ONCE_TEST(a_reply_of_in_progress_ends_its_completion)
{
	struct amrdma_completion *completion = new_completion();
	const int error = -EINPROGRESS;

	START(HERE, NULL, NULL);
	ASSERT_EQ(0, amrdma_request(self->peer, FAIL, &error, sizeof(error), NULL, 0, completion));
	ASSERT_EQ(error, amrdma_completion_wait(completion, self->me.ep, PATIENCE_MS));
	ASSERT_ENDS(amrdma_completion_test(completion), -EREMOTE, AMRDMA_RAN);
}

ONCE_TEST(a_healthy_job_says_so_and_stays_while_a_channel_has_it)
{
	struct amrdma_channel *channel;
	struct amrdma_job *job;

	ASSERT_EQ(0, amrdma_job_join(NULL, &job));
	ASSERT_STREQ("the job has lost no rank", amrdma_strerror(amrdma_job_lost(job)));
	ASSERT_EQ(0, amrdma_channel_open(&AMRDMA_OPTIONS(amrdma_channel_options,
							 .endpoint = amrdma_job_endpoint(job, 0)),
					 &channel));
	ASSERT_STRNE("the job has lost no rank", amrdma_strerror(-ENOENT));
	ASSERT_EQ(-EBUSY, amrdma_job_leave(job, PATIENCE_MS));
	ASSERT_EQ(0, amrdma_channel_close(channel, PATIENCE_MS));
	ASSERT_EQ(0, amrdma_job_leave(job, PATIENCE_MS));
}

ONCE_TEST(amrdma_run_blames_the_process_that_failed_first)
{
	for (int i = 0; i < (short_run() ? 2 : 10); i++) {
		ASSERT_EXITS(7, shell(HERE, "amrdma run -n 4 '%s'",
				      built("selftests/programs/seven")));
		ASSERT_SAYS(shell_output, "amrdma: process 1 exited with status 7");
		ASSERT_EQ(1, count_of("amrdma: process"));
		ASSERT_EQ(0, count_of("connect again"));
	}
}

static void call_the_dead(void)
{
	struct amrdma_endpoint *ep;
	struct amrdma_job *job;
	int err;

	rank_prepare();
	CHECK_OK(amrdma_job_join(NULL, &job));
	ep = amrdma_job_endpoint(job, 0);
	CHECK_OK(amrdma_barrier(ep, PATIENCE_MS));
	role_tell(0);
	role_hear();
	do {
		err = amrdma_call_with(rank_peer(ep, 1), 5, NULL, 0,
				       CALL_OPTIONS(.flags = AMRDMA_NONBLOCK | AMRDMA_UNBATCHED));
	} while (!err || err == -EAGAIN);
	CHECK(err == -ECONNRESET);
	CHECK(strstr(amrdma_strerror(err), "rank 1: the peer's process ended"));
	CHECK(!strstr(amrdma_strerror(err), "connect again"));
}

ROLE(call_the_dead);

ONCE_TEST(a_call_to_a_dead_rank_names_it)
{
	struct ranks ranks;

	ranks_start(&ranks, 2, "call_the_dead", 0);
	process_hear(&ranks.processes[0]);
	process_hear(&ranks.processes[1]);
	process_signal(&ranks.processes[1], SIGKILL);
	process_tell(&ranks.processes[0], 0);
	ASSERT_EQ(0, process_wait(&ranks.processes[0]));
}

ONCE_TEST(the_library_keeps_off_the_standard_streams)
{
	struct amrdma_semaphore *semaphore;
	struct amrdma_channel *channel;
	struct amrdma_job *job;
	int pid = fork();

	if (!pid) {
		for (int fd = 0; fd <= 2; fd++)
			close(fd);
		CHECK_OK(amrdma_job_join(NULL, &job));
		CHECK_OK(amrdma_semaphore_create(amrdma_job_endpoint(job, 0), NULL, &semaphore));
		CHECK_OK(amrdma_semaphore_fd(semaphore));
		CHECK_OK(amrdma_channel_open(NULL, &channel));
		for (int fd = 0; fd <= 2; fd++)
			CHECK(open("/dev/null", O_RDWR) == fd);
		CHECK_OK(amrdma_job_leave(job, PATIENCE_MS));
		_exit(0);
	}
	ASSERT_EQ(0, exit_status(pid));
	ASSERT_EXITS(0, shell(HERE, "amrdma run -n 2 readlink /proc/self/fd/0 <&-"));
	ASSERT_STREQ("/dev/null\n/dev/null\n", shell_output);
}

ONCE_TEST(the_checking_mode_aborts_two_threads_inside_one_endpoint)
{
	ASSERT_EXITS(128 + SIGABRT, shell(HERE, "AMRDMA_CHECK=1 '%s'; exit $?",
					  built("selftests/programs/two-threads")));
	ASSERT_SAYS(shell_output, "so far so good\namrdma: threads ");
	ASSERT_SAYS(shell_output, "are both inside the endpoint");
}

static void ignore(int signal)
{
}

static void alarm_in_ms(int ms)
{
	const struct sigaction action = { .sa_handler = ignore, .sa_flags = SA_RESTART };
	const struct itimerval timer = { .it_value.tv_usec = ms * 1000L };

	CHECK(!sigaction(SIGALRM, &action, NULL) && !setitimer(ITIMER_REAL, &timer, NULL));
}

/* Keeps its endpoint from ever sleeping. The signal comes while this runs. */
static void call_again(struct amrdma_call *call, const void *data, size_t size, void *raised)
{
	if (!(*(int *)raised)++)
		raise(SIGALRM);
	CHECK_OK(amrdma_call(amrdma_caller(call), FAIL, NULL, 0));
}

ONCE_TEST(a_signal_ends_a_wait_if_the_endpoint_asks_for_that)
{
	struct amrdma_completion *never = new_completion();
	struct amrdma_semaphore *semaphore;
	int raised = 0;

	ASSERT_EQ(0, amrdma_completion_add(never, 1));
	party_open(&self->me, NULL);
	alarm_in_ms(10);
	ASSERT_EQ(-ETIMEDOUT, amrdma_completion_wait(never, self->me.ep, QUIET_MS));
	ASSERT_EQ(0, amrdma_close(self->me.ep));

	party_open(&self->me, OPTIONS(.flags = AMRDMA_INTERRUPTIBLE));
	self->peer = party_connect(&self->me, HERE, amrdma_port(self->me.ep));
	ASSERT_EQ(0, amrdma_semaphore_create(self->me.ep, NULL, &semaphore));
	alarm_in_ms(900);
	ASSERT_EQ(-EINTR, amrdma_completion_wait(never, self->me.ep, PATIENCE_MS));
	ASSERT_EQ(0, amrdma_register(self->me.ep, FAIL, call_again, &raised));
	ASSERT_EQ(0, amrdma_call(self->peer, FAIL, NULL, 0));
	ASSERT_EQ(-EINTR, amrdma_completion_wait(never, self->me.ep, PATIENCE_MS));
	raised = 0;
	ASSERT_EQ(-EINTR, amrdma_semaphore_wait(semaphore, 1, self->me.ep, PATIENCE_MS));
	ASSERT_EQ(0, amrdma_semaphore_destroy(semaphore));
}

ONCE_TEST(no_wait_means_the_same_as_an_argument_and_as_an_option)
{
	START(HERE, OPTIONS(.close_timeout_ms = AMRDMA_NO_WAIT), OPTIONS(.recv_size = SMALLEST));
	server_hold(&self->server, true);
	fill_window(&self->me, self->peer, 1000, QUIET_MS);
	ASSERT_EQ(-ETIMEDOUT,
		  try_numbered(self->peer, 1000, CALL_OPTIONS(.timeout_ms = AMRDMA_NO_WAIT)));
	ASSERT_EQ(-ETIMEDOUT, amrdma_wait(self->me.ep, AMRDMA_NO_WAIT));
	ASSERT_EQ(-ETIMEDOUT, amrdma_sync(self->peer, AMRDMA_NO_WAIT));
	ASSERT_EQ(-ETIMEDOUT, amrdma_close(self->me.ep));
}

TEST_HARNESS_MAIN
