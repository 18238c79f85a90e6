// SPDX-License-Identifier: MIT
/*
 * What is known about the last error that this thread was given. An errno alone cannot name a
 * rank or a limit, and a handler may reply with any errno.
 *
 * Whoever knows more sets the cause just before it returns the error, or runs a callback with it.
 * Sends, waits and allocations clear the cause as they begin, so that it does not go stale.
 */
#include <search.h>
#include <stdio.h>

#include "base/base.h"
#include "base/remedy.h"

/* Beyond so many different texts, errors get their general messages. */
#define TEXTS_MAX	4096

static __thread struct amr_cause last;

/* Returns its error. */
int amr_cause_set(const struct amr_cause *cause)
{
	last = *cause;
	return cause->error;
}

void amr_cause_clear(void)
{
	last.error = 0;
}

struct amr_cause amr_cause_of(int error)
{
	return error && error == last.error ? last : (struct amr_cause) { .error = error };
}

/* Returns -EINVAL. */
int amr_cause_invalid(const char *text)
{
	return amr_cause_set(&(struct amr_cause) { .error = -EINVAL, .text = text });
}

/* Returns @error, which a function that makes a call to @id is about to return. Takes 0 too. */
int amr_cause_not_made(int error, uint32_t id)
{
	if (error) {
		last = amr_cause_of(error);
		last.handler = amr_cause_handler(id);
		last.fate = FATE_NOT_RUN;
	}
	return error;
}

enum amrdma_fate amrdma_outcome(int error)
{
	enum fate fate = amr_cause_of(error).fate;

	if (fate == FATE_OWN_ERROR || fate == FATE_REPLY_LOST)
		return AMRDMA_RAN;
	return fate == FATE_NOT_RUN ? AMRDMA_NOT_RUN : AMRDMA_UNKNOWN;
}

static pthread_mutex_t texts_lock = PTHREAD_MUTEX_INITIALIZER;
/* A job's loss is the whole process's, so every thread gets its text. */
static char failure_text[FAILURE_TEXT_SIZE] = "a rank of the job was lost";

void amr_failure_text_set(const char *text)
{
	pthread_mutex_lock(&texts_lock);
	snprintf(failure_text, sizeof(failure_text), "%s", text);
	pthread_mutex_unlock(&texts_lock);
}

static void subject_write(char *text, size_t size, const struct amr_cause *cause)
{
	if (cause->rank && cause->handler)
		snprintf(text, size, "rank %d, handler %d: ", cause->rank - 1, cause->handler - 1);
	else if (cause->rank)
		snprintf(text, size, "rank %d: ", cause->rank - 1);
	else if (cause->handler)
		snprintf(text, size, "handler %d: ", cause->handler - 1);
}

static void cause_write(char *text, const struct amr_cause *cause)
{
	const char *message = cause->text ?: amr_error_message(cause->error);
	char subject[48] = "";
	int length;

	subject_write(subject, sizeof(subject), cause);
	/* A lambda's handler replies with this on the library's behalf. */
	if (cause->fate == FATE_OWN_ERROR && cause->error != -EREMOTEIO) {
		snprintf(text, CAUSE_TEXT_SIZE, "%sit ran, and replied with its own error %d (%s)",
			 subject, cause->error,
			 strerrordesc_np((int)-(unsigned int)cause->error) ?: "no errno");
	} else if (cause->error == -EOWNERDEAD) {
		snprintf(text, CAUSE_TEXT_SIZE, "%s", failure_text);
	} else {
		/* A job does not recover, so that remedy is none for a rank. */
		length = (int)(cause->rank && strstr(message, "connect again") ?
			       strcspn(message, ";") : strlen(message));
		snprintf(text, CAUSE_TEXT_SIZE, "%s%.*s%s%s", subject, length, message,
			 cause->remedy ? "; " : "", cause->remedy ?: "");
	}
}

static int text_compare(const void *a, const void *b)
{
	return strcmp(a, b);
}

/* Programs may keep a text for ever, so each different one is kept once. Returns NULL if not. */
static const char *text_keep(const char *text, bool beyond_limit)
{
	static unsigned int count;
	static void *texts;
	char **found = tfind(text, &texts, text_compare), *copy;

	if (found)
		return *found;
	copy = count < TEXTS_MAX || beyond_limit ? strdup(text) : NULL;
	if (copy && tsearch(copy, &texts, text_compare)) {
		count++;
		return copy;
	}
	free(copy);
	return NULL;
}

/* Returns lasting text with the cause of a flow's failed dial or link, and its remedy; or NULL. */
const char *amr_cause_of_link(const struct amrdma_cmd_query *query)
{
	char text[CAUSE_TEXT_SIZE];
	const char *kept;

	if (!query->out_cause.kind)
		return NULL;
	snprintf(text, sizeof(text), "cause: %s; %s", query->out_text,
		 amr_link_remedy(&query->out_cause));
	pthread_mutex_lock(&texts_lock);
	kept = text_keep(text, false);
	pthread_mutex_unlock(&texts_lock);
	return kept;
}

const char *amrdma_strerror(int error)
{
	struct amr_cause cause = amr_cause_of(error == EOWNERDEAD ? -error : error);
	bool own = cause.fate == FATE_OWN_ERROR, loss = cause.error == -EOWNERDEAD && !own;
	char text[CAUSE_TEXT_SIZE];
	const char *kept;

	if (!own && !loss && !cause.rank && !cause.handler && !cause.text && !cause.remedy)
		return amr_error_message(error);
	pthread_mutex_lock(&texts_lock);
	cause_write(text, &cause);
	kept = text_keep(text, loss);
	pthread_mutex_unlock(&texts_lock);
	if (kept)
		return kept;
	return own ? "the handler ran, and replied with its own error" : amr_error_message(error);
}
