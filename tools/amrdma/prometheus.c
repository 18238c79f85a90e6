// SPDX-License-Identifier: MIT
/*
 * amrdma stat --prometheus. Flows are left out, since a node may have millions. A label holds
 * only what lasts as long as its object, so that a change of state starts no new series.
 */
#include <inttypes.h>
#include <stdio.h>
#include <string.h>

#include "snapshot.h"
#include "table.h"

/* Each is a __u64. By Prometheus's rule, the name of a counter ends in _total. */
struct metric {
	const char *name;
	size_t offset;
	const char *help;
};

#define LINK(field)	offsetof(struct amrdma_cmd_stat_link, out_##field)
#define ENDPOINT(field)	offsetof(struct amrdma_cmd_stat_endpoint, out_##field)

static const struct metric link_metrics[] = {
	{ "flows", LINK(flows), "Flows on the lane." },
	{ "sent_frames_total", LINK(frames_sent), "RDMA messages sent." },
	{ "received_frames_total", LINK(frames_received), "RDMA messages received." },
	{ "sent_bytes_total", LINK(bytes_sent), "Bytes sent in frames." },
	{ "received_bytes_total", LINK(bytes_received), "Bytes received in frames." },
	{ "credit_stalls_total", LINK(credit_stalls), "Times that the lane ran out of credits." },
	{ "reconnects_total", LINK(reconnects), "Times that the lane has healed." },
	{}
};

static const struct metric endpoint_metrics[] = {
	{ "sent_calls_total", ENDPOINT(calls_sent), "Calls that targets have accepted." },
	{ "run_calls_total", ENDPOINT(calls_run), "Handlers run." },
	{ "sent_batches_total", ENDPOINT(batches_sent), "Batches sent." },
	{ "received_batches_total", ENDPOINT(batches_received), "Batches received." },
	{ "sent_bytes_total", ENDPOINT(bytes_sent), "Bytes sent in batches." },
	{ "received_bytes_total", ENDPOINT(bytes_received), "Bytes received in batches." },
	{ "moved_bytes_total", ENDPOINT(bytes_moved), "Bytes of large transfers begun here." },
	{ "awaited_results", ENDPOINT(results_awaited), "Results and operations yet to end." },
	{ "pauses_total", ENDPOINT(pauses), "Times that a target had no room." },
	{ "errors_total", ENDPOINT(errors), "Flows that failed." },
	{}
};

/* A failure that repeats stays in the node's record, so its count only rises. */
static void print_failures(const struct snapshot *snapshot)
{
	puts("# HELP amrdma_failures_total Failed dials and links, among the node's latest.");
	puts("# TYPE amrdma_failures_total counter");
	for (size_t i = 0; i < snapshot->failure_count; i++) {
		const struct amrdma_cmd_stat_failure *failure = &snapshot->failures[i];

		printf("amrdma_failures_total{failed=\"%s\",node=\"%s\",device=",
		       failure_type_text(failure), address_text(&failure->out_addr, false));
		print_label(failure->out_device);
		fputs(",cause=", stdout);
		print_label(failure->out_text);
		printf("} %u\n", failure->out_count);
	}
}

static void link_labels(const void *object)
{
	const struct amrdma_cmd_stat_link *link = object;

	printf("link=\"%" PRIu64 "\",lane=\"%u\",node=\"%s\",device=", (uint64_t)link->link,
	       link->out_lane, address_text(&link->out_addr, false));
	print_label(link->out_device);
}

static void endpoint_labels(const void *object)
{
	const struct amrdma_cmd_stat_endpoint *endpoint = object;

	printf("port=\"%u\",pid=\"%u\",uid=\"%u\",command=", endpoint->port, endpoint->out_pid,
	       endpoint->out_uid);
	print_label(endpoint->out_command);
}

static void print_kind(const char *kind, const struct metric *metric, const void *objects,
		       size_t count, size_t size, void (*labels)(const void *object))
{
	printf("# HELP amrdma_%ss Number of %ss.\n# TYPE amrdma_%ss gauge\namrdma_%ss %zu\n", kind,
	       kind, kind, kind, count);
	for (; metric->name; metric++) {
		printf("# HELP amrdma_%s_%s %s\n", kind, metric->name, metric->help);
		printf("# TYPE amrdma_%s_%s %s\n", kind, metric->name,
		       strstr(metric->name, "_total") ? "counter" : "gauge");
		for (size_t i = 0; i < count; i++) {
			const char *object = (const char *)objects + i * size;

			printf("amrdma_%s_%s{", kind, metric->name);
			labels(object);
			printf("} %" PRIu64 "\n", *(const uint64_t *)(object + metric->offset));
		}
	}
}

void snapshot_print_prometheus(const struct snapshot *snapshot)
{
	print_kind("link", link_metrics, snapshot->links, snapshot->link_count,
		   sizeof(*snapshot->links), link_labels);
	print_kind("endpoint", endpoint_metrics, snapshot->endpoints, snapshot->endpoint_count,
		   sizeof(*snapshot->endpoints), endpoint_labels);
	print_failures(snapshot);
}
