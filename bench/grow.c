/*
 * grow threads|keys|processes|calls COUNT: calls work() so many times, each on a live thread of its own, with a key of
 * its own, in a new program, or plainly. grow functions COUNT LIBRARY calls so many of crowd.so's, evenly spread.
 */
#include <dlfcn.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

#define CROWD 100000
#define STACK_BYTES (256 << 10)

static pthread_barrier_t all_called;

__attribute__((noinline)) long work(long key)
{
	__asm__ volatile("" : "+r"(key));
	return key + 1;
}

static long (*volatile call)(long) = work;

static void *call_and_wait(void *unused)
{
	call(0);
	pthread_barrier_wait(&all_called);
	return unused;
}

static int start_threads(long count)
{
	pthread_attr_t attributes;
	pthread_t thread;

	pthread_barrier_init(&all_called, NULL, count + 1);
	pthread_attr_init(&attributes);
	pthread_attr_setstacksize(&attributes, STACK_BYTES);
	for (long i = 0; i < count; i++)
		if (pthread_create(&thread, &attributes, call_and_wait, NULL))
			return 1;
	pthread_barrier_wait(&all_called);
	return 0;
}

static int run_programs(const char *self, long count)
{
	int status = 0;

	for (long i = 0; i < count && !status; i++) {
		pid_t child = fork();

		if (!child)
			_exit(execl(self, self, "calls", "1", NULL));
		if (child < 0 || waitpid(child, &status, 0) < 0)
			return 1;
	}
	return status != 0;
}

static int call_crowd(const char *path, long count)
{
	void *library = dlopen(path, RTLD_NOW);
	char name[32];

	for (long i = 0; library && i < CROWD; i += CROWD / count) {
		void (*function)(void);

		snprintf(name, sizeof name, "crowd_%ld", i);
		function = (void (*)(void))dlsym(library, name);
		if (!function)
			return 1;
		function();
	}
	return !library;
}

int main(int argc, char **argv)
{
	long count = argc > 2 ? strtol(argv[2], NULL, 10) : 0;

	if (count <= 0)
		return 2;
	if (strcmp(argv[1], "threads") == 0)
		return start_threads(count);
	if (strcmp(argv[1], "processes") == 0)
		return run_programs(argv[0], count);
	if (strcmp(argv[1], "functions") == 0)
		return argc < 4 || count > CROWD || call_crowd(argv[3], count);
	for (long i = 0, step = strcmp(argv[1], "keys") == 0; i < count; i++)
		call(i * step);
	return 0;
}
