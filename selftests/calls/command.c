// SPDX-License-Identifier: GPL-2.0
/* amrdma serve, ping and bench, which must be on the PATH of every node. */
#include "../../tools/amrdma/protocol.h"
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

static void garble(struct amrdma_call *call, const void *data, size_t size, void *arg)
{
	char copy[64];

	memcpy(copy, data, sizeof(copy));
	copy[sizeof(copy) - 1] ^= 1;
	amrdma_call(amrdma_caller(call), ECHOED, copy, sizeof(copy));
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

static void faulty_server(void)
{
	struct amrdma_endpoint *ep;

	CHECK_OK(amrdma_open(NULL, &ep));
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
