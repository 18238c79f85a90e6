// SPDX-License-Identifier: MIT
/*
 * Which rank a roster has lost, and the words that amrdma_strerror() gives for it. Only the first
 * loss counts: later ones are most likely its consequences.
 */
#include <stdio.h>

#include "roster/roster.h"

static const char *const explanations[] = {
	[LOSS_DIED] = "died, or exited without leaving the job",
	[LOSS_UNREACHABLE] = "cannot be reached; check its node",
	[LOSS_LEFT] = "left the job before the others, or timed out waiting for them",
	[LOSS_NEVER_CAME] = "never joined the job; check that it started, and can reach process 0",
};

/* Returns -EOWNERDEAD, whose text this then is. */
int amr_describe_loss(int rank, int endpoints, enum loss loss)
{
	/* Whoever has just seen a link fail has set this. A dial's failure may be long past. */
	const char *dial = loss == LOSS_DIED || loss == LOSS_LEFT ? NULL :
			   amr_cause_of(-EHOSTUNREACH).remedy;
	const char *why = dial ?: amr_cause_of(-ENOLINK).remedy;
	char text[FAILURE_TEXT_SIZE];

	snprintf(text, sizeof(text), "rank %d (process %d) %s%s%s", rank, rank / endpoints,
		 explanations[loss], why ? "; " : "", why ?: "");
	amr_failure_text_set(text);
	return -EOWNERDEAD;
}

/* From any thread. Each local member is woken, and passes the loss on at the end of its pass. */
void amr_roster_lose(struct roster *roster, int rank, enum loss loss)
{
	pthread_mutex_lock(&roster->lock);
	if (!roster->lost) {
		amr_describe_loss(rank, roster->endpoints, loss);
		roster->loss = loss;
		/* Pairs with the acquire in amr_member_spread_loss(), which reads the cause. */
		store_release(&roster->lost, rank + 1);
		for (int i = 0; i < roster_local_count(roster); i++)
			amr_wake(roster->locals[i]->mailbox);
	}
	pthread_mutex_unlock(&roster->lock);
}
