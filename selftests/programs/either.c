// SPDX-License-Identifier: GPL-2.0
/*
 * A rank that loads with the first release's library or today's, for a job that has both. Such a
 * job refuses teams and recovery, in words, and keeps the rest.
 */
#include <amrdma.h>
#include <dlfcn.h>
#include <err.h>
#include <errno.h>
#include <string.h>

#define CHECK(condition) do {					\
	if (!(condition))					\
		errx(1, "failed: %s", #condition);		\
} while (0)

int main(void)
{
	typeof(amrdma_job_recover) *recover = dlsym(RTLD_DEFAULT, "amrdma_job_recover");
	typeof(amrdma_job_team) *job_team = dlsym(RTLD_DEFAULT, "amrdma_job_team");
	struct amrdma_endpoint *ep;
	struct amrdma_team *team;
	struct amrdma_job *job;
	int64_t newer = !!recover;

	CHECK(!amrdma_job_join(&AMRDMA_OPTIONS(amrdma_job_options,
					       .flags = recover ? AMRDMA_RECOVERABLE : 0), &job));
	ep = amrdma_job_endpoint(job, 0);
	if (recover) {
		CHECK(job_team(ep, &team) == -EPROTONOSUPPORT);
		CHECK(recover(&job, 0) == -EPROTONOSUPPORT);
		CHECK(strstr(amrdma_strerror(-EPROTONOSUPPORT), "upgrade"));
	}
	CHECK(!amrdma_allreduce(ep, &newer, 1, AMRDMA_INT64, AMRDMA_SUM, -1));
	CHECK(newer == amrdma_job_size(job) - 1);
	return !!amrdma_job_leave(job, -1);
}
