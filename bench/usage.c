/*
 * usage COMMAND...: the time that a command takes, its processor time, and the peak memory of its largest process.
 * A child of the benchmarks' interpreter would start with that one's peak.
 */
#include <fcntl.h>
#include <stdio.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

static double now_ms(void)
{
	struct timespec now;

	clock_gettime(CLOCK_MONOTONIC, &now);
	return (double)now.tv_sec * 1e3 + (double)now.tv_nsec / 1e6;
}

static double in_ms(struct timeval time)
{
	return (double)time.tv_sec * 1e3 + (double)time.tv_usec / 1e3;
}

int main(int argc, char **argv)
{
	double start = now_ms();
	pid_t child = argc > 1 ? fork() : -1;
	struct rusage usage;
	int status;

	if (!child) {
		dup2(open("/dev/null", O_WRONLY | O_CLOEXEC), STDOUT_FILENO);
		execvp(argv[1], argv + 1);
		_exit(127);
	}
	if (child < 0 || wait4(child, &status, 0, &usage) < 0)
		return 2;
	printf("ms %f\ncpu %f\nmb %f\n", now_ms() - start, in_ms(usage.ru_utime) + in_ms(usage.ru_stime),
	       (double)usage.ru_maxrss / 1024);
	return status != 0;
}
