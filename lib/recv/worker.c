// SPDX-License-Identifier: MIT
/*
 * The threads that run worker handlers. A finished task goes back to the
 * endpoint's thread as mail, so that all counting is done there, with no lock.
 */
#include "endpoint.h"

struct task {
	struct amr_mail mail;
	struct amrdma_call call;
	struct handler handler;
	const void *data;
	size_t size;
	size_t copied;
	uint64_t copy[];
};

struct workers {
	pthread_mutex_t lock;	/* the rest, but for threads and count */
	pthread_cond_t wanted;
	struct list tasks;
	unsigned int waiting_tasks;
	unsigned int idle;
	bool stopping;
	unsigned int count;
	pthread_t threads[];
};

static struct task *workers_next_task(struct workers *workers)
{
	struct task *task = NULL;

	pthread_mutex_lock(&workers->lock);
	workers->idle++;
	while (list_empty(&workers->tasks) && !workers->stopping)
		pthread_cond_wait(&workers->wanted, &workers->lock);
	workers->idle--;
	if (!list_empty(&workers->tasks)) {
		task = list_owner(workers->tasks.next, struct task, mail.node);
		list_remove(&task->mail.node);
		workers->waiting_tasks--;
	}
	pthread_mutex_unlock(&workers->lock);
	return task;
}

static void *worker_thread(void *workers)
{
	struct task *task;

	while ((task = workers_next_task(workers))) {
		task->handler.fn(&task->call, task->data, task->size, task->handler.arg);
		/* Does nothing if the handler has replied or deferred. */
		amr_reply(&task->call, 0);
		/* This cannot fail: a close joins the workers before it closes the mailbox. */
		amr_post(task->call.mailbox, &task->mail);
	}
	return NULL;
}

static int workers_add_thread(struct workers *workers)
{
	int err = amr_thread_start(&workers->threads[workers->count], worker_thread, workers);

	workers->count += !err;
	return err;
}

/* Starts with one thread, so that a task can always be run. */
int amr_workers_start(struct amrdma_endpoint *ep)
{
	struct workers *workers;

	workers = calloc(1, sizeof(*workers) + ep->options.workers * sizeof(pthread_t));
	if (!workers)
		return -ENOMEM;
	pthread_mutex_init(&workers->lock, NULL);
	pthread_cond_init(&workers->wanted, NULL);
	list_init(&workers->tasks);
	if (workers_add_thread(workers)) {
		free(workers);
		return -ENOMEM;
	}
	ep->work.workers = workers;
	return 0;
}

/* While too much waits for workers, the endpoint takes nothing in, and its senders wait. */
static void backlog_set(struct amrdma_endpoint *ep, size_t bytes)
{
	bool full = bytes >= ep->options.queue_size && ep->work.tasks > ep->options.workers;

	ep->work.bytes = bytes;
	if (full)
		amr_run_interrupt(ep);
	if (full != ep->control->recv_paused)
		store_release(&ep->control->recv_paused, full);
}

static void task_finished(struct amrdma_endpoint *ep, struct amr_mail *mail)
{
	struct task *task = list_owner(mail, struct task, mail);
	struct amrdma_peer *peer = task->call.peer;

	ep->work.tasks--;
	backlog_set(ep, ep->work.bytes - sizeof(*task) - task->copied);
	if (task->call.bulk)
		ep->rma_hooks->bulk_end(ep, task->call.bulk);
	amr_peer_work_end(peer);
	amr_work_end(task->call.mailbox, 1);
	amr_mailbox_put(task->call.mailbox);
	free(task);
	ep->notified = true;
}

int amr_worker_submit(struct amrdma_endpoint *ep, struct amrdma_call *call,
		      const struct handler *handler, const void *data, size_t size)
{
	/* A bulk call's data stays where it is until the task has finished. */
	size_t copied = call->bulk ? 0 : size;
	struct task *task = malloc(sizeof(*task) + copied);
	struct workers *workers = ep->work.workers;
	bool short_of_threads;

	if (!task)
		return -ENOMEM;
	task->mail.run = task_finished;
	task->handler = *handler;
	task->size = size;
	task->copied = copied;
	task->data = call->bulk ? data : memcpy(task->copy, data, size);
	amr_call_detach(&task->call, call, CALL_ON_WORKER);
	amr_peer_work_begin(call->peer);
	ep->work.tasks++;
	backlog_set(ep, ep->work.bytes + sizeof(*task) + copied);

	list_init(&task->mail.node);
	pthread_mutex_lock(&workers->lock);
	list_append(&workers->tasks, &task->mail.node);
	short_of_threads = ++workers->waiting_tasks > workers->idle;
	pthread_cond_signal(&workers->wanted);
	pthread_mutex_unlock(&workers->lock);
	if (short_of_threads && workers->count < ep->options.workers)
		workers_add_thread(workers);
	return 0;
}

/* Waits for every task: their callers have been told that they ran, or will be. */
void amr_workers_stop(struct amrdma_endpoint *ep)
{
	struct workers *workers = ep->work.workers;

	if (!workers)
		return;
	pthread_mutex_lock(&workers->lock);
	workers->stopping = true;
	pthread_cond_broadcast(&workers->wanted);
	pthread_mutex_unlock(&workers->lock);
	for (unsigned int i = 0; i < workers->count; i++)
		pthread_join(workers->threads[i], NULL);
	pthread_cond_destroy(&workers->wanted);
	pthread_mutex_destroy(&workers->lock);
	free(workers);
	ep->work.workers = NULL;
}
