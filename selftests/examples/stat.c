// SPDX-License-Identifier: GPL-2.0
/* amrdma stat, progress on a terminal, and the tracepoints. */
#include <sys/prctl.h>

#include "../lib/root.h"
#include "../lib/test.h"

#define TRACING		"/sys/kernel/debug/tracing/"
/* The group stays root's, which may open the device. */
#define AS_NOBODY	"setpriv --reuid 65534 "

void server_prepare(struct party *party)
{
	owner_prepare(party);
}

/* Evaluates a jq expression, in which $me, $flow and $link are the party's. */
static const char *ask(const struct party *party, const char *expression)
{
	CHECK(!shell(HERE,
		     "amrdma stat --json | jq -j '(.endpoints[] | select(.port == %d)) as $me |"
		     " first(.flows[] | select(.port == $me.port)) as $flow |"
		     " [.links[] | select(.link == $flow.link)][0] as $link | %s'",
		     amrdma_port(party->ep), expression));
	return shell_output;
}

FLOW_TEST(counts_are_right)
{
	struct amrdma_locator region;
	char expected[64];

	START(variant->node, NULL, NULL);
	send_numbered(self->peer, 50000, 8);
	ASSERT_DELIVERED(50000);
	snprintf(expected, sizeof(expected), "[%d,%d,50000,0]", getpid(), getuid());
	/* The last acknowledgment may come after the sync's answer. */
	while (strcmp("0", ask(&self->me, "$flow.bytes_queued")) != 0)
		;
	amrdma_poll(self->me.ep, 0, 0);
	ASSERT_STREQ(expected, ask(&self->me, "$me | [.pid, .uid, .calls_sent, .errors] | tojson"));
	ASSERT_STREQ("true", ask(&self->me, "$me.calls_per_batch > 50 and $flow.bytes_sent > 4e5"));
	ASSERT_STREQ(variant->node == HERE ? "0" : "running",
		     ask(&self->me, "$link.state // $flow.link"));
	snprintf(expected, sizeof(expected), ":%d", self->server.port);
	ASSERT_SAYS(ask(&self->me, "$flow.peer"), expected);

	region = expose(self->peer, MIB, 0, ALL_RIGHTS);
	ASSERT_EQ(0, amrdma_put(self->peer, &region, 0, zeroed_pages(MIB), MIB, NULL));
	ASSERT_EQ(0, amrdma_sync(self->peer, PATIENCE_MS));
	ASSERT_STREQ("1048576", ask(&self->me, "$me.bytes_moved"));
}

ONCE_TEST(prometheus_gets_the_same_counts)
{
	char expected[128];

	NEED_NODES(2);
	START(THERE, NULL, NULL);
	send_numbered(self->peer, 500, 8);
	ASSERT_DELIVERED(500);
	while (strcmp("500", ask(&self->me, "$me.calls_sent")) != 0)
		amrdma_poll(self->me.ep, 0, 0);
	snprintf(expected, sizeof(expected), "amrdma_link_reconnects_total{link=\"%.20s\",lane=",
		 ask(&self->me, "$flow.link"));
	ASSERT_EXITS(0, shell(HERE, "amrdma stat --prometheus | grep 'reconnects\\|sent_calls'"));
	ASSERT_SAYS(shell_output, expected);
	ASSERT_SAYS(shell_output, "# TYPE amrdma_link_reconnects_total counter\n");
	snprintf(expected, sizeof(expected),
		 "\namrdma_endpoint_sent_calls_total{port=\"%d\",pid=\"%d\",uid=\"%d\",%s",
		 amrdma_port(self->me.ep), getpid(), getuid(), "command=\"stat\"} 500\n");
	ASSERT_SAYS(shell_output, expected);
	ASSERT_EXITS(2, shell(HERE, "amrdma stat --prometheus --json"));
}

ONCE_TEST(outstanding_results_show)
{
	struct amrdma_completion *completion = new_completion();
	uint64_t word = 0;

	START(HERE, NULL, NULL);
	for (int i = 0; i < 10; i++)
		CHECK_OK(amrdma_request(self->peer, UNKNOWN_ID, &word, 8, &word, 8, completion));
	ASSERT_EQ(0, amrdma_flush(self->peer));
	ASSERT_STREQ("10", ask(&self->me, "$me.results_awaited"));
	ASSERT_EQ(-ENOSYS, amrdma_completion_wait(completion, self->me.ep, PATIENCE_MS));
	ASSERT_STREQ("0", ask(&self->me, "$me.results_awaited"));
}

ONCE_TEST(pauses_and_errors_show)
{
	START(HERE, NULL, OPTIONS(.recv_size = SMALLEST));
	server_hold(&self->server, true);
	fill_window(&self->me, self->peer, 1000, QUIET_MS);
	ASSERT_STREQ("paused", ask(&self->me, "$flow.state"));
	ASSERT_STREQ("true", ask(&self->me, "$me.pauses > 0 and $flow.bytes_queued > 0"));
	process_signal(&self->server.process, SIGKILL);
	party_await(&self->me, &self->me.tally.failed, 1);
	ASSERT_STREQ("1 ECONNRESET", ask(&self->me, "$me.errors, \" \", $flow.error"));
}

ONCE_TEST(stalls_and_reconnects_show_and_are_traced)
{
	static const char *const events[] = {
		"link_up", "link_break", "flow_open", "flow_end", "frame_send", "frame_receive",
		"batch_send", "batch_receive", "ack",
	};

	NEED_GUESTS();
	start_afresh("");
	/* The debug kernel is built without tracing. */
	if (!slow_kernel())
		write_text(TRACING "events/amrdma/enable", "1");
	START(THERE, OPTIONS(.pool_size = 16 * MIB), OPTIONS(.recv_size = 16 * MIB));
	ASSERT_STREQ("[0,0,1]",
		     ask(&self->me, "$link | [.credit_stalls, .reconnects, .flows] | tojson"));
	ASSERT_EXITS(0, shell(HERE, IMPAIR "delay 300ms"));
	send_numbered(self->peer, 200, 10000);
	ASSERT_EXITS(0, shell(HERE, IMPAIR));
	ASSERT_DELIVERED(200);
	ASSERT_STREQ("true", ask(&self->me, "$link.credit_stalls > 0"));

	load_breaker(HERE);
	write_number(BREAKER "before", 1);
	send_numbered(self->peer, 1, 8);
	ASSERT_DELIVERED(201);
	ASSERT_STREQ("true", ask(&self->me, "$link.reconnects > 0 and $link.bytes_sent > 2e6"));
	ASSERT_EQ(0, server_close(&self->server));
	party_await(&self->me, &self->me.tally.closed, 1);
	if (slow_kernel())
		return;
	write_text(TRACING "events/amrdma/enable", "0");
	ASSERT_EXITS(0, shell(HERE, "grep -o ' amrdma_[a-z_]*:' " TRACING "trace | sort -u"));
	for (size_t i = 0; i < ARRAY_SIZE(events); i++)
		ASSERT_SAYS(shell_output, events[i]);
}

ONCE_TEST(a_name_stays_text)
{
	ASSERT_EQ(0, prctl(PR_SET_NAME, "a\"\\\n\033[1mé\xff"));
	START(HERE, NULL, NULL);
	ASSERT_STREQ("a\"\\\n\033[1mé\xef\xbf\xbd", ask(&self->me, "$me.command"));
	ASSERT_EXITS(0, shell(HERE, "amrdma stat --all"));
	ASSERT_SAYS(shell_output, " a\"\\??[1mé? ");
	ASSERT_EXITS(0, shell(HERE, "amrdma stat --prometheus | grep endpoint_errors"));
	ASSERT_SAYS(shell_output, ",command=\"a\\\"\\\\??[1mé?\"} 0\n");
}

ONCE_TEST(users_see_only_their_own)
{
	NEED_GUESTS();
	START(HERE, NULL, NULL);
	/* Copied, since the user may not be able to reach the build. */
	ASSERT_EXITS(0, shell(HERE, "cd '%s' && cp bin/amrdma lib/*.so.0 /dev/shm", built(".")));
	ASSERT_EXITS(0, shell(HERE,
			      "export PATH=/dev/shm:$PATH LD_LIBRARY_PATH=/dev/shm; " AS_NOBODY
			      "amrdma serve -p 7300 >/dev/null & amrdma ping -w localhost:7300 >/dev/null;"
			      " for as in '" AS_NOBODY "' ''; do $as amrdma stat --json |"
			      " jq -c '[[.endpoints[].uid], [.flows[].port != 7300 | select(.)]] |"
			      " map(unique)'; done; kill $!"));
	ASSERT_STREQ("[[65534],[]]\n[[0,65534],[true]]\n", shell_output);
}

ONCE_TEST(rates_and_progress_are_live)
{
	ASSERT_EXITS(0, shell(HERE,
			      "amrdma serve -p 7301 >/dev/null & server=$!; file=$(mktemp);"
			      " script -fqc 'amrdma bench rate -w localhost:7301 -n 1000G' $file"
			      " >/dev/null & until grep -q '0%% after' $file; do sleep 0.2; done;"
			      " amrdma stat -i 1 -c 2 --json | jq '.endpoints |"
			      " any(.calls_sent_per_s > 0) and any(.calls_run_per_s > 0)';"
			      " kill $server; wait; rm $file"));
	ASSERT_STREQ("true\ntrue\n", shell_output);
}

TEST_HARNESS_MAIN
