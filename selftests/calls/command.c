// SPDX-License-Identifier: GPL-2.0
/* amrdma serve, ping, bench and check, which must be on the PATH of every node. */
#include "../../tools/amrdma/protocol.h"
#include "../lib/root.h"
#include "../lib/test.h"

#define PORT	7123

static void serve_command(void)
{
	dup2(STDERR_FILENO, STDOUT_FILENO);
	execlp("sh", "sh", "-c", "exec amrdma serve --port 7123 --key sesame >/dev/null", NULL);
}

ROLE(serve_command);

static double json_number(const char *key)
{
	const char *at = strstr(shell_output, key);

	return at ? strtod(at + strlen(key) + strlen("\": "), NULL) : -1;
}

FLOW_TEST(ping_and_bench)
{
	const char *address = node_address(variant->node, PORT);
	struct process server;

	process_start(&server, variant->node, "serve_command");
	setenv("AMRDMA_KEY", "sesame", 1);
	ASSERT_EQ(0, shell(HERE, "amrdma ping -w %s -c 3", address));
	ASSERT_SAYS(shell_output, "3 of 3 came back right");
	ASSERT_EQ(0, shell(HERE, "amrdma ping %s -s 0 & amrdma ping %s -c 1 -s 2MiB && wait $!",
			   address, address));
	ASSERT_SAYS(shell_output, "2097152 bytes from");
	ASSERT_EQ(1, shell(HERE, "amrdma ping %s --key barley", address));
	ASSERT_SAYS(shell_output, "refused the key");

	ASSERT_EQ(0, shell(HERE, "amrdma bench rate %s -n 100000 --json", address));
	ASSERT_SAYS(shell_output, "\"verified\": true}");
	ASSERT_GT(json_number("calls_per_s"), 0);
	ASSERT_EQ(0, shell(HERE, "amrdma bench lat %s -n 50 -s 3 --json", address));
	ASSERT_SAYS(shell_output, "\"verified\": true}");
	ASSERT_GT(json_number("half_rtt_us_median"), 0);
	ASSERT_GT(json_number("half_rtt_us_mean"), 0);
	ASSERT_GE(json_number("half_rtt_us_p99"), json_number("half_rtt_us_median"));
	ASSERT_EQ(0, shell(HERE, "amrdma bench bw %s -n 20 --json", address));
	ASSERT_SAYS(shell_output, "\"verified\": true}");
	ASSERT_GT(json_number("mib_per_s"), 0);

	ASSERT_EQ(0, shell(HERE,
			   "for m in put get bulk; do amrdma bench $m %s -n 9 -s 70k || exit; done",
			   address));
	ASSERT_EQ(0, shell(HERE, "amrdma bench results %s -n 50000 -s 11 --json", address));
	ASSERT_SAYS(shell_output, "\"verified\": true}");

	process_signal(&server, SIGTERM);
	ASSERT_EQ(0, process_wait(&server));
}

ONCE_TEST(check_verifies_measures_and_keeps_secrets)
{
	struct process server;

	NEED_NODES(2);
	process_start(&server, THERE, "serve_command");
	ASSERT_EXITS(0, shell(HERE, "ulimit -l 8192; amrdma check -w -k sesame %s %s",
			      node_address(THERE, PORT), brief_run() ? "-s 64k" : ""));
	ASSERT_EQ(6, count_of(" are right at "));
	ASSERT_EQ(2, count_of(", Linux "));
	ASSERT_GE(count_of(", MTU "), 2);
	ASSERT_SAYS(shell_output, " us median half round trip\n");
	ASSERT_SAYS(shell_output, "the link is on ");
	ASSERT_SAYS(shell_output, "All was right.\n");
	ASSERT_EQ(0, count_of("sesame") + count_of(node_name(THERE)));
	process_signal(&server, SIGTERM);
	ASSERT_EQ(0, process_wait(&server));
}

static void garble(struct amrdma_call *call, const void *data, size_t size, void *arg)
{
	char copy[128];

	memcpy(copy, data, size);
	copy[63] ^= 1;
	amrdma_call(amrdma_caller(call), ECHOED, copy, size);
}

static void report_nothing(struct amrdma_call *call, const void *data, size_t size, void *arg)
{
	const uint64_t zeros[2] = {};

	amrdma_call(amrdma_caller(call), REPORTED, zeros, sizeof(zeros));
}

static void name_a_sink(struct amrdma_call *call, const void *data, size_t size, void *arg)
{
	const uint64_t id = htole64(FIRST_SINK);

	amrdma_reply(call, &id, sizeof(id));
}

static void discard(struct amrdma_call *call, const void *data, size_t size, void *arg)
{
}

static void reply_with_zeros(struct amrdma_call *call, const void *data, size_t size, void *arg)
{
	static const char zeros[128];

	amrdma_reply(call, zeros, size);
}

static void deny(struct amrdma_call *call, const void *data, size_t size, void *arg)
{
	amrdma_reply_error(call, -EILSEQ);
}

/* One region for every request, which nothing clears or fills. */
static void expose_junk(struct amrdma_call *call, const void *data, size_t size, void *region)
{
	const struct amrdma_locator locator = amrdma_region_locator(region);

	memset(amrdma_region_data(region), 0x77, 256);
	amrdma_reply(call, &locator, sizeof(locator));
}

static void describe_rudely(struct amrdma_call *call, const void *data, size_t size, void *arg)
{
	amrdma_reply(call, "\033[2J\nok", 7);
}

static void faulty_server(void)
{
	struct amrdma_region *region;
	struct amrdma_endpoint *ep;

	CHECK_OK(amrdma_open(NULL, &ep));
	CHECK_OK(amrdma_region_alloc(ep, 4 * MIB, ALL_RIGHTS, &region));
	CHECK_OK(amrdma_register(ep, EXPOSE, expose_junk, region));
	CHECK_OK(amrdma_register(ep, FILL, discard, NULL));
	CHECK_OK(amrdma_register(ep, CHECK, deny, NULL));
	CHECK_OK(amrdma_register(ep, MIRROR, reply_with_zeros, NULL));
	CHECK_OK(amrdma_register(ep, DESCRIBE, describe_rudely, NULL));
	CHECK_OK(amrdma_register(ep, ECHO, garble, NULL));
	CHECK_OK(amrdma_register(ep, START, name_a_sink, NULL));
	CHECK_OK(amrdma_register(ep, FIRST_SINK, discard, NULL));
	CHECK_OK(amrdma_register(ep, REPORT, report_nothing, NULL));
	role_tell(amrdma_port(ep));
	for (;;)
		amrdma_wait(ep, -1);
}

ROLE(faulty_server);

ONCE_TEST(wrong_answers_fail)
{
	struct process server;
	const char *address;

	process_start(&server, HERE, "faulty_server");
	address = node_address(HERE, (int)process_hear(&server));
	ASSERT_EQ(1, shell(HERE, "amrdma ping %s -s 64", address));
	ASSERT_SAYS(shell_output, "0 of 5 came back right");
	ASSERT_EQ(1, shell(HERE, "amrdma bench lat %s -s 64 -n 5 --json", address));
	ASSERT_SAYS(shell_output, "\"verified\": false");
	ASSERT_EQ(1, shell(HERE, "amrdma bench rate %s -n 5 --json", address));
	ASSERT_SAYS(shell_output, "\"verified\": false");

	ASSERT_EXITS(1, shell(HERE, "amrdma check %s -s 64", address));
	ASSERT_SAYS(shell_output, "server  ?[2J\nserver  ok\n");
	ASSERT_SAYS(shell_output, "calls are wrong at 2 of 18 sizes, first at 64 bytes");
	ASSERT_EQ(6, count_of(" are wrong at "));
	ASSERT_EQ(5, count_of("some were lost or changed"));
	ASSERT_SAYS(shell_output, "Something was WRONG.\n");
}

ONCE_TEST(mistakes_are_explained)
{
	const struct {
		const char *arguments;
		int status;
		const char *message;
	} cases[] = {
		{ "", 2, "Usage" },
		{ "pong", 2, "no command named 'pong'" },
		{ "ping", 2, "HOST:PORT" },
		{ "ping localhost", 1, "cannot parse the address" },
		{ "ping localhost:1", 1, "localhost:1: no endpoint is open" },
		{ "ping localhost:1 -s 17M", 2, "0 to 16777216, not '17M'" },
		{ "ping localhost:1 -c -1", 2, "not '-1'" },
		{ "ping localhost:1 -c", 2, "-c needs a value" },
		{ "bench fast localhost:1", 2, "no benchmark named 'fast'" },
		{ "serve --prot 1", 2, "unknown option --prot" },
		{ "ping ' localhost : 1 ' -s ' 4 kB'", 1, "no endpoint is open" },
		{ "ping localhost:1 -s 4kk", 2, "not '4kk'" },
		{ "stat -i 0", 2, "--interval takes a number" },
		{ "doctor a b", 2, "at most one host" },
		{ "--version", 0, "amrdma " AMRDMA_VERSION },
		{ "--help", 0, "Example" },
		{ "serve --help", 0, "Example" },
		{ "ping --help", 0, "Example" },
		{ "bench --help", 0, "Example" },
		{ "run --help", 0, "Example" },
		{ "stat --help", 0, "Example" },
		{ "doctor --help", 0, "Example" },
	};

	for (size_t i = 0; i < ARRAY_SIZE(cases); i++) {
		ASSERT_EQ(cases[i].status, shell(HERE, "amrdma %s", cases[i].arguments));
		ASSERT_SAYS(shell_output, cases[i].message);
	}
}

TEST_HARNESS_MAIN
