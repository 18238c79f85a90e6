// SPDX-License-Identifier: MIT
/* Progress on a terminal. It comes from the module's counts, so the measured loops stay bare. */
#include <fcntl.h>
#include <linux/amrdma.h>
#include <pthread.h>
#include <stdio.h>
#include <sys/ioctl.h>
#include <sys/param.h>
#include <unistd.h>

#include "bench.h"

#define CLEAR_LINE	"\r\033[K"

static pthread_t thread;
static int device = -1, port;

static void *show(void *arg)
{
	const struct client *client = arg;
	double start = seconds();

	for (;;) {
		struct amrdma_cmd_stat_endpoint stat = { .size = sizeof(stat), .port = port };
		uint64_t done;

		sleep(1);
		if (ioctl(device, AMRDMA_CMD_STAT_ENDPOINT, &stat))
			return NULL;
		done = MAX(stat.out_calls_sent, stat.out_bytes_moved / (client->size ?: 1));
		/* The cursor goes back, so that an error's message overwrites this. */
		fprintf(stderr, CLEAR_LINE "%d%% after %.0f s\r",
			(int)(100 * MIN(done, client->count) / client->count), seconds() - start);
	}
}

void progress_start(const struct client *client)
{
	if (!isatty(STDERR_FILENO))
		return;
	port = amrdma_port(client->ep);
	device = open("/dev/amrdma", O_RDWR | O_CLOEXEC);
	if (device >= 0 && pthread_create(&thread, NULL, show, (void *)client)) {
		close(device);
		device = -1;
	}
}

void progress_stop(void)
{
	if (device < 0)
		return;
	pthread_cancel(thread);
	pthread_join(thread, NULL);
	close(device);
	fputs(CLEAR_LINE, stderr);
}
