// SPDX-License-Identifier: MIT
/* amrdma stat */
#include <errno.h>
#include <fcntl.h>
#include <getopt.h>
#include <locale.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>
#include <unistd.h>

#include "base/remedy.h"
#include "cli.h"
#include "snapshot.h"
#include "table.h"

static const char usage[] =
	"Usage: amrdma stat [-i SECS [-c COUNT]] [--all] [--json | --prometheus]\n"
	"Show this node's links, your endpoints and their flows. Root sees everyone's.\n"
	"Then show the latest failures of dials and links, each with its cause.\n"
	"\n"
	"  -i, --interval SECS   report again and again, with rates over that time\n"
	"  -c, --count COUNT     stop after that many reports\n"
	"  -a, --all             list every row, not just 20 of each kind\n"
	"      --json            print each report, whole, as one line of JSON\n"
	"      --prometheus      print the counters once, in Prometheus's text format\n"
	"\n"
	"Example: amrdma stat -i 1\n";

#define ROWS		20
/* What a single report's rates are measured over. */
#define GLANCE_NS	250000000

struct report {
	struct snapshot before;
	struct snapshot now;
	struct timespec interval;
	uint64_t count;
	bool all;
	bool json;
	bool prometheus;
};

static void field_state(struct table *table, uint32_t state)
{
	static const char *const names[] = {
		"unknown", "connecting", "running", "paused", "closing", "ended",
	};

	field_text(table, "state", "STATE", 10, names[state <= AMRDMA_STAT_ENDED ? state : 0]);
}

static void field_address(struct table *table, const char *key, const char *heading,
			  const struct amrdma_addr *addr, bool with_port)
{
	field_text(table, key, heading, with_port ? 21 : 15, address_text(addr, with_port));
}

static double rate(const struct report *report, uint64_t before, uint64_t now)
{
	return now < before ? 0 : (double)(now - before) / (report->now.time - report->before.time);
}

static void link_row(struct table *table, const struct report *report, size_t index)
{
	const struct amrdma_cmd_stat_link *now = &report->now.links[index];
	const struct amrdma_cmd_stat_link old = snapshot_link(&report->before, now);

	field_id(table, "link", "LINK", now->link);
	field_address(table, "node", "NODE", &now->out_addr, false);
	field_text(table, "device", "DEVICE", 8, now->out_device);
	field_id(table, "lane", NULL, now->out_lane);
	field_state(table, now->out_state);
	field_count(table, "flows", "FLOWS", now->out_flows);
	field_count(table, "frames_sent", NULL, now->out_frames_sent);
	field_count(table, "frames_received", NULL, now->out_frames_received);
	field_count(table, "bytes_sent", NULL, now->out_bytes_sent);
	field_count(table, "bytes_received", NULL, now->out_bytes_received);
	field_rate(table, "bytes_sent_per_s", "OUT B/s",
		   rate(report, old.out_bytes_sent, now->out_bytes_sent));
	field_rate(table, "bytes_received_per_s", "IN B/s",
		   rate(report, old.out_bytes_received, now->out_bytes_received));
	field_count(table, "credit_stalls", "STALLS", now->out_credit_stalls);
	field_count(table, "reconnects", "RECONNECTS", now->out_reconnects);
}

static void endpoint_row(struct table *table, const struct report *report, size_t index)
{
	const struct amrdma_cmd_stat_endpoint *now = &report->now.endpoints[index];
	const struct amrdma_cmd_stat_endpoint old = snapshot_endpoint(&report->before, now);

	field_id(table, "port", "PORT", now->port);
	field_id(table, "pid", "PID", now->out_pid);
	field_id(table, "uid", "UID", now->out_uid);
	field_text(table, "command", "COMMAND", 15, now->out_command);
	field_count(table, "calls_sent", NULL, now->out_calls_sent);
	field_count(table, "calls_run", NULL, now->out_calls_run);
	field_count(table, "batches_sent", NULL, now->out_batches_sent);
	field_count(table, "batches_received", NULL, now->out_batches_received);
	field_count(table, "bytes_sent", NULL, now->out_bytes_sent);
	field_count(table, "bytes_received", NULL, now->out_bytes_received);
	field_count(table, "bytes_moved", NULL, now->out_bytes_moved);
	field_rate(table, "calls_sent_per_s", "SENT/s",
		   rate(report, old.out_calls_sent, now->out_calls_sent));
	field_rate(table, "calls_run_per_s", "RUN/s",
		   rate(report, old.out_calls_run, now->out_calls_run));
	field_rate(table, "calls_per_batch", "CALLS/BATCH",
		   (double)now->out_calls_sent / (double)(now->out_batches_sent ?: 1));
	field_rate(table, "bytes_moved_per_s", "MOVED B/s",
		   rate(report, old.out_bytes_moved, now->out_bytes_moved));
	field_count(table, "results_awaited", "AWAITED", now->out_results_awaited);
	field_count(table, "pauses", "PAUSES", now->out_pauses);
	field_count(table, "errors", "ERRORS", now->out_errors);
	field_count(table, "bad_submissions", NULL, now->out_bad_submissions);
}

static void flow_row(struct table *table, const struct report *report, size_t index)
{
	const struct amrdma_cmd_stat_flow *flow = &report->now.flows[index];

	field_id(table, "port", "PORT", flow->port);
	field_id(table, "flow", NULL, flow->flow);
	field_address(table, "peer", "PEER", &flow->out_addr, true);
	field_id(table, "link", "LINK", flow->out_link);
	field_state(table, flow->out_state);
	field_count(table, "bytes_sent", "SENT B", flow->out_bytes_sent);
	field_count(table, "bytes_queued", "QUEUED B", flow->out_bytes_queued);
	field_count(table, "bytes_received", "RECEIVED B", flow->out_bytes_received);
	field_text(table, "error", "ERROR", 0,
		   flow->out_error ? strerrorname_np((int)flow->out_error) ?: "unknown" : "");
}

/* The newest first. */
static void failure_row(struct table *table, const struct report *report, size_t index)
{
	const struct amrdma_cmd_stat_failure *failure =
		&report->now.failures[report->now.failure_count - 1 - index];

	field_id(table, "seconds_ago", "SECS AGO", failure->out_age_ms / 1000);
	field_count(table, "times", "TIMES", failure->out_count);
	field_text(table, "failed", "FAILED", 10, failure_type_text(failure));
	field_address(table, "node", "NODE", &failure->out_addr, false);
	field_text(table, "device", "DEVICE", 8, failure->out_device);
	field_id(table, "link", NULL, failure->out_link);
	field_id(table, "kind", NULL, failure->out_cause.kind);
	field_id(table, "code", NULL, failure->out_cause.code);
	field_id(table, "errno", NULL, failure->out_cause.error);
	field_id(table, "detail", NULL, (uint32_t)failure->out_cause.detail);
	field_text(table, "cause", "CAUSE", 56, failure->out_text);
	field_text(table, "remedy", "REMEDY", 0, amr_link_remedy(&failure->out_cause));
}

static void print_rows(const struct report *report, const char *name, size_t count,
		       void (*row)(struct table *table, const struct report *report, size_t index))
{
	size_t shown = report->json || report->all || count < ROWS ? count : ROWS;
	struct table table = { .mode = TABLE_HEADINGS };

	if (report->json)
		printf("\"%s\": [", name);
	else
		printf("%s: %zu%s\n", name, count, shown < count ? " (--all lists them all)" : "");
	if (!report->json && count) {
		row(&table, report, 0);
		end_row(&table);
	}
	table.mode = report->json ? TABLE_JSON : TABLE_TEXT;
	for (size_t i = 0; i < shown; i++) {
		if (i && report->json)
			fputs(", ", stdout);
		row(&table, report, i);
		end_row(&table);
	}
	putchar(report->json ? ']' : '\n');
}

static void print(const struct report *report)
{
	const char *between = report->json ? ", " : "";

	if (report->json)
		putchar('{');
	else if (report->interval.tv_sec && isatty(STDOUT_FILENO))
		fputs("\033[H\033[J", stdout);
	print_rows(report, "links", report->now.link_count, link_row);
	fputs(between, stdout);
	print_rows(report, "endpoints", report->now.endpoint_count, endpoint_row);
	fputs(between, stdout);
	print_rows(report, "flows", report->now.flow_count, flow_row);
	fputs(between, stdout);
	print_rows(report, "failures", report->now.failure_count, failure_row);
	if (report->json)
		puts("}");
}

static void parse(struct report *report, int argc, char **argv)
{
	static const struct option long_options[] = {
		{ "interval", required_argument, NULL, 'i' },
		{ "count", required_argument, NULL, 'c' },
		{ "all", no_argument, NULL, 'a' },
		{ "json", no_argument, NULL, 'j' },
		{ "prometheus", no_argument, NULL, 'p' },
		{ "help", no_argument, NULL, 'h' },
		{}
	};
	int option;

	while ((option = getopt_long(argc, argv, ":i:c:ah", long_options, NULL)) != -1) {
		switch (option) {
		case 'i':
			report->interval = (struct timespec) {
				.tv_sec = (time_t)parse_number("--interval", optarg, 1, 86400),
			};
			break;
		case 'c':
			report->count = parse_number("--count", optarg, 1, UINT32_MAX);
			break;
		case 'a':
			report->all = true;
			break;
		case 'j':
			report->json = true;
			break;
		case 'p':
			report->prometheus = true;
			break;
		case 'h':
			fputs(usage, stdout);
			exit(EXIT_SUCCESS);
		default:
			die_of_option(option, argv);
		}
	}
	if (optind < argc)
		die(EXIT_USAGE, "unexpected argument '%s'; try --help", argv[optind]);
	if (report->prometheus && (report->json || report->count || report->interval.tv_sec))
		die(EXIT_USAGE, "--prometheus prints one report, so it takes no -i, -c or --json");
	report->count = report->count ?: report->interval.tv_sec ? UINT64_MAX : 1;
}

int stat_main(int argc, char **argv)
{
	struct report report = { .interval.tv_nsec = GLANCE_NS };
	int device;

	parse(&report, argc, argv);
	setlocale(LC_CTYPE, "C.UTF-8");
	device = open("/dev/amrdma", O_RDWR | O_CLOEXEC);
	if (device < 0)
		die(EXIT_FAILURE, "cannot open /dev/amrdma: %s; try 'amrdma doctor'",
		    strerror(errno));
	snapshot_take(&report.now, device);
	if (report.prometheus)
		snapshot_print_prometheus(&report.now);
	while (!report.prometheus && report.count--) {
		report.before = report.now;
		nanosleep(&report.interval, NULL);
		snapshot_take(&report.now, device);
		print(&report);
		snapshot_free(&report.before);
	}
	snapshot_free(&report.now);
	return EXIT_SUCCESS;
}
