// SPDX-License-Identifier: MIT
/*
 * first-reply amrdma|rdmacm|serve HOST: prints the microseconds from a new process's first
 * library call to its first reply. The first talks to "amrdma serve", the second to the third.
 */
#include <rdma/rdma_verbs.h>
#include <string.h>

#include "../amrdma/protocol.h"
#include "bench.h"

#define RDMACM_PORT	"7471"

static uint64_t words[2] = { 0x1234 };

static void by_amrdma(const char *host)
{
	struct amrdma_endpoint *ep;
	struct amrdma_peer *peer;
	char address[300];

	snprintf(address, sizeof(address), "%s:%d", host, DEFAULT_PORT);
	check(amrdma_open(NULL, &ep));
	check(amrdma_connect(ep, address, NULL, &peer));
	check(amrdma_invoke(peer, MIRROR, &words[0], 8, &words[1], 8, -1));
}

static struct rdma_cm_id *create_id(const char *host, int flags)
{
	struct rdma_addrinfo hints = { .ai_flags = flags, .ai_port_space = RDMA_PS_TCP }, *info;
	struct ibv_qp_init_attr attr = { .cap = { 1, 1, 1, 1, 0 }, .sq_sig_all = 1 };
	struct rdma_cm_id *id;

	require(!rdma_getaddrinfo(host, RDMACM_PORT, &hints, &info) &&
		!rdma_create_ep(&id, info, NULL, &attr), "librdmacm cannot use that address");
	return id;
}

static struct ibv_mr *post_receive(struct rdma_cm_id *id)
{
	struct ibv_mr *mr = rdma_reg_msgs(id, words, sizeof(words));

	require(mr && !rdma_post_recv(id, NULL, &words[1], 8, mr), "cannot post a receive");
	return mr;
}

static void by_rdmacm(const char *host)
{
	struct rdma_cm_id *id = create_id(host, 0);
	struct ibv_mr *mr = post_receive(id);
	struct ibv_wc wc;

	require(!rdma_connect(id, NULL) && !rdma_post_send(id, NULL, &words[0], 8, mr, 0) &&
		rdma_get_recv_comp(id, &wc) == 1, "no reply through librdmacm");
}

static void serve(const char *host)
{
	struct rdma_cm_id *listener = create_id(host, RAI_PASSIVE), *id;
	struct ibv_wc wc;

	require(!rdma_listen(listener, 1), "cannot listen");
	while (!rdma_get_request(listener, &id)) {
		struct ibv_mr *mr = post_receive(id);

		require(!rdma_accept(id, NULL) && rdma_get_recv_comp(id, &wc) == 1 &&
			!rdma_post_send(id, NULL, &words[1], 8, mr, 0) &&
			rdma_get_send_comp(id, &wc) == 1, "cannot reply");
		rdma_dereg_mr(mr);
		rdma_destroy_ep(id);
	}
}

int main(int argc, char **argv)
{
	double start = seconds();

	require(argc == 3, "usage: first-reply amrdma|rdmacm|serve HOST");
	if (!strcmp(argv[1], "serve"))
		serve(argv[2]);
	else if (!strcmp(argv[1], "rdmacm"))
		by_rdmacm(argv[2]);
	else
		by_amrdma(argv[2]);
	require(words[1] == words[0], "a wrong reply");
	printf("%.0f\n", (seconds() - start) * 1e6);
	return 0;
}
