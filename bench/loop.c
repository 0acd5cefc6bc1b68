/* A plain program for whole tools to probe: `loop N` calls one function N times, and prints ns a call. */
#include <stdio.h>
#include <stdlib.h>
#include <time.h>

#define ROUNDS 100

#ifdef XRAY
/* LLVM's XRay needs the program built for it. */
/* NOLINTBEGIN(bugprone-reserved-identifier) */
int __xray_set_handler(void (*handler)(int function, int kind));
int __xray_patch(void);
/* NOLINTEND(bugprone-reserved-identifier) */
#define TRACED __attribute__((xray_always_instrument))
#else
#define TRACED
#endif

long hot_function(long n);
TRACED __attribute__((noinline, weak)) long hot_function(long n)
{
	return n * 1234567 + 89;
}

static volatile long hits;

#ifdef CLOCKED
/* What `latency` and `record` cannot do without. */
#include "sys.h"

static volatile uint64_t ticks;
#define READ_CLOCK() (ticks = arch_ticks())
#else
#define READ_CLOCK()
#endif

#if defined(XRAY)
static void count_hit(int function, int kind)
{
	hits++;
}

static void watch(void)
{
	__xray_set_handler(count_hit);
	__xray_patch();
}
#elif defined(LIBPROBE)
#include <probe.h>

static void count_hit(struct probe_hit *hit, void *data)
{
	(void)hit;
	(void)data;
	hits++;
}

static void watch(void)
{
	struct probe *probe;

	probe_attach("hot_function", &(struct probe_opts)PROBE_OPTS(.on_entry = count_hit, .on_return = count_hit),
		     &probe);
}
#else
static void watch(void)
{
}
#endif

int main(int argc, char **argv)
{
	long calls = argc > 1 ? strtol(argv[1], NULL, 10) / ROUNDS : 1;
	double best = 1e18;

	watch();
	for (int round = 0; round < ROUNDS; round++) {
		struct timespec start, end;
		double ns;

		clock_gettime(CLOCK_MONOTONIC, &start);
		for (long i = 0; i < calls; i++) {
			READ_CLOCK();
			hot_function(i);
			READ_CLOCK();
		}
		clock_gettime(CLOCK_MONOTONIC, &end);
		ns = (double)(end.tv_sec - start.tv_sec) * 1e9 + (double)(end.tv_nsec - start.tv_nsec);
		best = ns < best ? ns : best;
	}
	printf("ns %f\nhits %ld\n", best / (double)calls, hits);
	return 0;
}
