/* Wakes every 100 microseconds, and at the end of its input prints the longest that it was held up, in milliseconds. */
#include <poll.h>
#include <stdio.h>
#include <sys/prctl.h>
#include <time.h>

double tick(void);
__attribute__((noinline, weak)) double tick(void)
{
	struct timespec now;

	clock_gettime(CLOCK_MONOTONIC, &now);
	return (double)now.tv_sec * 1e3 + (double)now.tv_nsec / 1e6;
}

int main(void)
{
	double last, longest = 0;

	prctl(PR_SET_PTRACER, PR_SET_PTRACER_ANY);
	puts("ready");
	fflush(stdout);
	last = tick();
	while (ppoll(&(struct pollfd){0, POLLIN, 0}, 1, &(struct timespec){0, 100000}, NULL) == 0) {
		double now = tick();

		longest = now - last > longest ? now - last : longest;
		last = now;
	}
	printf("pause %f\n", longest);
	return 0;
}
