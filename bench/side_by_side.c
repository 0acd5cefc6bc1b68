/* side_by_side THREADS CALLS: each thread calls lookup() so often, with the same keys. Prints the calls a microsecond.
 */
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <time.h>

#define THREADS_MAX 64

static long calls;

__attribute__((noinline, weak)) long lookup(long key, const char *name)
{
	return key * 1234567 + *name;
}

static void *run(void *unused)
{
	static const char *const names[] = {"/srv/www/index.html", "/srv/www/images/a/long/way/down.png"};

	for (long i = 0; i < calls; i++)
		lookup(i % 16, names[i % 2]);
	return unused;
}

static double now_us(void)
{
	struct timespec now;

	clock_gettime(CLOCK_MONOTONIC, &now);
	return (double)now.tv_sec * 1e6 + (double)now.tv_nsec / 1e3;
}

int main(int argc, char **argv)
{
	long count = argc == 3 ? strtol(argv[1], NULL, 10) : 0;
	pthread_t threads[THREADS_MAX];
	double start = now_us();

	if (count < 1 || count > THREADS_MAX)
		return 2;
	calls = strtol(argv[2], NULL, 10);
	for (long i = 0; i < count; i++)
		if (pthread_create(&threads[i], NULL, run, NULL))
			return 1;
	for (long i = 0; i < count; i++)
		pthread_join(threads[i], NULL);
	printf("%f\n", (double)(count * calls) / (now_us() - start));
	return 0;
}
