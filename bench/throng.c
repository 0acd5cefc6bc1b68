/* throng THREADS CALLS: starts threads one by one, which stay. The first and the last time their calls of work(). */
#include <pthread.h>
#include <semaphore.h>
#include <stdio.h>
#include <stdlib.h>
#include <time.h>
#include <unistd.h>

#define STACK_BYTES (128 << 10)
#define ROUNDS 5

static sem_t done, turns[2];
static long calls;
static double best[2] = {1e9, 1e9};

__attribute__((noinline, weak)) void work(void)
{
	__asm__ volatile("");
}

static double used_ns(void)
{
	struct timespec now;

	clock_gettime(CLOCK_THREAD_CPUTIME_ID, &now);
	return (double)now.tv_sec * 1e9 + (double)now.tv_nsec;
}

static void *run(void *turn)
{
	work();
	for (sem_post(&done); turn && sem_wait(turn) == 0; sem_post(&done)) {
		double start = used_ns(), *kept = &best[(sem_t *)turn - turns], each;

		for (long i = 0; i < calls; i++)
			work();
		each = (used_ns() - start) / (double)calls;
		*kept = each < *kept ? each : *kept;
	}
	pause();
	return NULL;
}

int main(int argc, char **argv)
{
	long count = argc == 3 ? strtol(argv[1], NULL, 10) : 0;
	pthread_attr_t small;
	pthread_t thread;

	if (count < 2)
		return 2;
	calls = strtol(argv[2], NULL, 10) / (2L * ROUNDS);
	pthread_attr_init(&small);
	pthread_attr_setstacksize(&small, STACK_BYTES);
	sem_init(&done, 0, 0);
	sem_init(&turns[0], 0, 0);
	sem_init(&turns[1], 0, 0);
	for (long i = 0; i < count; i++)
		if (pthread_create(&thread, &small, run,
				   !i		    ? &turns[0]
				   : i == count - 1 ? &turns[1]
						    : NULL) ||
		    sem_wait(&done))
			return 1;
	for (int i = 0; i < 2 * ROUNDS; i++)
		if (sem_post(&turns[i % 2]) || sem_wait(&done))
			return 1;
	printf("first %.2f\nlast %.2f\n", best[0], best[1]);
	return 0;
}
