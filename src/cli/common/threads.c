#include "cli/common/threads.h"

#include <pthread.h>
#include <signal.h>
#include <string.h>

#include "query/complaint.h"

#define THREAD_STACK_BYTES (1 << 20)

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER; /* over the queue and its jobs' counts; it is taken last */
static pthread_cond_t changed = PTHREAD_COND_INITIALIZER;
static struct job *queue;

bool start_thread(void *(*run)(void *), void *argument)
{
	pthread_attr_t attributes;
	pthread_t thread;
	sigset_t all;
	int error;

	sigfillset(&all);
	sigdelset(&all, SIGBUS);
	pthread_attr_init(&attributes);
	pthread_attr_setsigmask_np(&attributes, &all);
	pthread_attr_setstacksize(&attributes, THREAD_STACK_BYTES);
	pthread_attr_setdetachstate(&attributes, PTHREAD_CREATE_DETACHED);
	error = pthread_create(&thread, &attributes, run, argument);
	pthread_attr_destroy(&attributes);
	return !error || complain("cannot start a thread: %s", strerror(error));
}

static void run_pieces(struct job *job)
{
	while (job->taken < job->pieces) {
		size_t piece = job->taken++;

		pthread_mutex_unlock(&lock);
		job->run(job, piece);
		pthread_mutex_lock(&lock);
		if (++job->done == job->pieces)
			pthread_cond_broadcast(&changed);
	}
}

static void *run_jobs(void *unused)
{
	pthread_mutex_lock(&lock);
	for (;;) {
		struct job *job = queue;

		if (job) {
			queue = job->next;
			run_pieces(job);
		} else {
			pthread_cond_wait(&changed, &lock);
		}
	}
	return unused;
}

/* With no thread for it, the job is left to job_finish(). */
void job_start(struct job *job)
{
	static bool has_thread;
	struct job **end = &queue;

	pthread_mutex_lock(&lock);
	while (*end)
		end = &(*end)->next;
	*end = job;
	has_thread = has_thread || start_thread(run_jobs, NULL);
	pthread_cond_broadcast(&changed);
	pthread_mutex_unlock(&lock);
}

void job_finish(struct job *job)
{
	pthread_mutex_lock(&lock);
	run_pieces(job);
	while (job->done < job->pieces)
		pthread_cond_wait(&changed, &lock);
	pthread_mutex_unlock(&lock);
}
