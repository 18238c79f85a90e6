// SPDX-License-Identifier: MIT
/* Recording which rank a job has lost, in words that amrdma_strerror() can give. */
#include <stdio.h>

#include "job/job.h"

#define TEXT_SIZE	160

static pthread_mutex_t text_lock = PTHREAD_MUTEX_INITIALIZER;
static char text[TEXT_SIZE] = "a rank of the job was lost";

static const char *const explanations[] = {
	[LOSS_DIED] = "died, or exited without leaving the job",
	[LOSS_UNREACHABLE] = "cannot be reached; check its node",
	[LOSS_LEFT] = "left the job before the others",
	[LOSS_NEVER_CAME] = "never joined the job; check that it started, and can reach process 0",
};

/* Returns -EOWNERDEAD, whose text this then is. */
int amr_describe_loss(int rank, int endpoints, enum loss loss)
{
	pthread_mutex_lock(&text_lock);
	snprintf(text, sizeof(text), "rank %d (process %d) %s", rank, rank / endpoints,
		 explanations[loss]);
	pthread_mutex_unlock(&text_lock);
	return -EOWNERDEAD;
}

const char *amr_failure_text(void)
{
	static __thread char copy[TEXT_SIZE];

	pthread_mutex_lock(&text_lock);
	memcpy(copy, text, sizeof(copy));
	pthread_mutex_unlock(&text_lock);
	return copy;
}

/* Only the first loss counts: later ones are most likely its consequences. */
void amr_job_lose(struct amrdma_job *job, int rank, enum loss loss)
{
	pthread_mutex_lock(&job->lock);
	if (!job->lost) {
		amr_describe_loss(rank, job->endpoints, loss);
		job->loss = loss;
		store_release(&job->lost, rank + 1);
		for (int i = 0; i < job_local_members(job); i++)
			amr_wake(job->members[i].shared);
	}
	pthread_mutex_unlock(&job->lock);
}

int amrdma_job_lost(const struct amrdma_job *job)
{
	int lost = job ? load_acquire(&job->lost) : 0;

	return lost ? lost - 1 : -ENOENT;
}
