// SPDX-License-Identifier: GPL-2.0
#include <errno.h>
#include <stdio.h>
#include <sys/epoll.h>
#include <unistd.h>

#include "server.h"

enum order { AWAIT, HOLD, GO_ON, CLOSE };

struct request {
	enum order order;
	size_t offset;		/* of a count in the tally */
	int64_t value;
};

struct settings {
	struct amrdma_options options;
	char key[AMRDMA_KEY_MAX + 1];
};

__attribute__((weak)) void server_prepare(struct party *party)
{
}

static bool satisfied(const struct party *party, const struct request *request)
{
	return *(const int64_t *)((const char *)&party->tally + request->offset) >= request->value;
}

static void serve(void)
{
	struct epoll_event event = { .events = EPOLLIN, .data.fd = STDIN_FILENO };
	int epoll = epoll_create1(0);
	struct settings settings;
	struct request request;
	struct party party;
	bool asked = false;

	role_receive(&settings, sizeof(settings));
	settings.options.key = settings.key[0] ? settings.key : NULL;
	party_open(&party, &settings.options);
	server_prepare(&party);
	CHECK(!epoll_ctl(epoll, EPOLL_CTL_ADD, event.data.fd, &event));
	event.data.fd = amrdma_fd(party.ep);
	CHECK(!epoll_ctl(epoll, EPOLL_CTL_ADD, event.data.fd, &event));
	role_tell(amrdma_port(party.ep));

	for (;;) {
		CHECK(TEMP_FAILURE_RETRY(epoll_wait(epoll, &event, 1, -1)) == 1);
		if (event.data.fd == STDIN_FILENO) {
			role_receive(&request, sizeof(request));
			while (request.order == HOLD) {
				role_tell(0);
				role_receive(&request, sizeof(request));
			}
			if (request.order == CLOSE)
				break;
			asked = request.order == AWAIT;
		}
		CHECK_OK(amrdma_poll(party.ep, 0, AMRDMA_FLUSH));
		if (asked && satisfied(&party, &request)) {
			role_send(&party.tally, sizeof(party.tally));
			asked = false;
		}
	}
	role_tell(amrdma_close(party.ep));
}

ROLE(serve);

void server_start(struct server *server, int node, const struct amrdma_options *options)
{
	struct settings settings = { .options = options ? *options : *OPTIONS() };

	snprintf(settings.key, sizeof(settings.key), "%s", settings.options.key ?: "");
	server->node = node;
	process_start(&server->process, node, "serve");
	process_send(&server->process, &settings, sizeof(settings));
	server->port = (int)process_hear(&server->process);
}

static void order(struct server *server, const struct request *request)
{
	process_send(&server->process, request, sizeof(*request));
}

void server_await(struct server *server, const int64_t *count, int64_t value)
{
	order(server,
	      &(struct request){ AWAIT, (const char *)count - (char *)&server->tally, value });
	process_receive(&server->process, &server->tally, sizeof(server->tally));
}

const struct tally *server_tally(struct server *server)
{
	server_await(server, &server->tally.calls, 0);
	return &server->tally;
}

void server_hold(struct server *server, bool held)
{
	order(server, &(struct request) { .order = held ? HOLD : GO_ON });
	if (held)
		process_hear(&server->process);
}

int server_close(struct server *server)
{
	int result;

	order(server, &(struct request) { .order = CLOSE });
	result = (int)process_hear(&server->process);
	CHECK(!process_wait(&server->process));
	return result;
}

struct amrdma_peer *server_connect(struct server *server, struct party *party)
{
	return party_connect(party, server->node, server->port);
}
