/*
 * Wakes every 100 microseconds, and at the end of its input prints the longest that it was held up, in milliseconds.
 * It also prints how many calls of tick() found it patched: both before and after, and at either time.
 */
#include <poll.h>
#include <stdbool.h>
#include <stdio.h>
#include <string.h>
#include <sys/prctl.h>
#include <time.h>

double tick(void);
__attribute__((noinline, weak)) double tick(void)
{
	struct timespec now;

	clock_gettime(CLOCK_MONOTONIC, &now);
	return (double)now.tv_sec * 1e3 + (double)now.tv_nsec / 1e6;
}

static char original[16];

static bool is_patched(void)
{
	void *volatile code = (void *)tick;

	return memcmp(original, code, sizeof original) != 0;
}

int main(void)
{
	double last, longest = 0;
	long surely = 0, perhaps = 0;

	memcpy(original, (void *)tick, sizeof original);
	prctl(PR_SET_PTRACER, PR_SET_PTRACER_ANY);
	last = tick();
	puts("ready");
	fflush(stdout);
	while (ppoll(&(struct pollfd){0, POLLIN, 0}, 1, &(struct timespec){0, 100000}, NULL) == 0) {
		bool before = is_patched();
		double now = tick();
		bool after = is_patched();

		surely += before && after;
		perhaps += before || after;
		longest = now - last > longest ? now - last : longest;
		last = now;
	}
	printf("pause %f\nsurely %ld\nperhaps %ld\n", longest, surely, perhaps);
	return 0;
}
