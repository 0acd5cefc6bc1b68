/* Preloaded, it counts a program's calls of memrchr with no probe, and prints how many there were. */
#include <dlfcn.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

static unsigned long calls;

void *memrchr(const void *s, int c, size_t n)
{
	static void *(*next)(const void *, int, size_t);

	next = next ? next : (void *(*)(const void *, int, size_t))dlsym(RTLD_NEXT, "memrchr");
	calls++;
	return next(s, c, n);
}

static FILE *report;

/* The program may close its standard output before this library ends. */
__attribute__((constructor)) static void start(void)
{
	report = fdopen(dup(STDOUT_FILENO), "w");
}

__attribute__((destructor)) static void finish(void)
{
	fprintf(report, "calls %lu\n", calls);
	fclose(report);
}
