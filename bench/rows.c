#include "rows.h"

#include <dlfcn.h>
#include <linux/perf_event.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/syscall.h>
#include <time.h>
#include <unistd.h>

#define SLOW_SHARE 50 /* a row that enters the kernel makes so many times fewer calls */

static uint64_t hits;

MEASURED void count_hit(struct probe_hit *hit, void *data)
{
	(void)hit;
	(void)data;
	hits++;
}

uint64_t hits_counted(void)
{
	return hits;
}

static void read_hit(struct probe_hit *hit, void *data)
{
	(void)data;
	hits += probe_arg(hit, 0) != UINT64_MAX;
}

static void use_sse(struct probe_hit *hit, void *data)
{
#ifdef __x86_64__
	__asm__ volatile("pxor %%xmm0,%%xmm0" : : : "xmm0");
#endif
	read_hit(hit, data);
}

static void count_signal(int signal)
{
	(void)signal;
	hits++;
}

/* While the library has a trap, it takes SIGTRAP before the program's handler does. This goes past it. */
static void swap_trap_action(void)
{
	static uint64_t other[4];
	uint64_t now[4];

	syscall(SYS_rt_sigaction, SIGTRAP, other, now, sizeof(uint64_t));
	memcpy(other, now, sizeof now);
}

static void call_unknown(struct probe_hit *hit, void *data)
{
	static probe_handler *volatile unknown = count_hit;

	unknown(hit, data);
}

static double read_clock(clockid_t clock)
{
	struct timespec now;

	clock_gettime(clock, &now);
	return (double)now.tv_sec * 1e9 + (double)now.tv_nsec;
}

double thread_ns(void)
{
	return read_clock(CLOCK_THREAD_CPUTIME_ID);
}

double wall_ns(void)
{
	return read_clock(CLOCK_MONOTONIC);
}

/* On this process only. The kernel's return probe has an entry probe inside it. */
static int open_kernel_probe(const struct row *row)
{
	struct perf_event_attr attributes = {.size = sizeof attributes, .config = row->returns};
	FILE *type = fopen("/sys/bus/event_source/devices/uprobe/type", "re");
	char text[16] = "";
	Dl_info module;

	if (!type)
		return -1;
	attributes.type = fgets(text, sizeof text, type) ? strtoul(text, NULL, 10) : 0;
	fclose(type);
	dladdr((void *)row->function, &module);
	attributes.uprobe_path = (uintptr_t) "/proc/self/exe";
	attributes.probe_offset = (uintptr_t)row->function - (uintptr_t)module.dli_fbase;
	return (int)syscall(SYS_perf_event_open, &attributes, 0, -1, -1, 0);
}

static void arm(struct row *row)
{
	probe_handler *handler = row->watcher == COUNTING ? NULL
				 : row->watcher == LIGHT  ? read_hit
				 : row->watcher == WIDE	  ? use_sse
				 : row->watcher == FULL	  ? call_unknown
							  : count_hit;
	struct probe_opts opts =
		PROBE_OPTS(.address = row->place ? row->place : (void *)row->function,
			   .on_entry = row->entry ? handler : NULL, .on_return = row->returns ? handler : NULL,
			   .flags = row->watcher == TRAP ? PROBE_FORCE_TRAP : PROBE_NO_TRAP);

	row->kernel_event = row->watcher == KERNEL ? open_kernel_probe(row) : 0;
#ifdef __x86_64__
	if (row->watcher == BY_HAND_WITH_AVX && !__builtin_cpu_supports("avx"))
		row->kernel_event = -1;
#endif
	if (row->watcher < COUNTING || row->watcher == KERNEL)
		return;
	if (probe_attach(NULL, &opts, &row->probe) || (row->watcher == DISABLED && probe_disable(row->probe)) ||
	    (row->watcher == DETACHED && probe_detach(row->probe))) {
		fprintf(stderr, "%s: %s\n", row->name, probe_last_error());
		exit(1);
	}
}

static uint64_t hits_of(const struct row *row)
{
	struct probe_info info = {.size = sizeof info};

	if (row->watcher == KERNEL)
		return read(row->kernel_event, &info.hits, sizeof info.hits) < 0 ? 0 : info.hits;
	return row->watcher == COUNTING && !probe_get_info(row->probe, &info) ? info.hits : hits;
}

/*
 * One call deeper, so that a return probe that upset the return predictor would show. Each row has its own copy, since
 * the predictor favours one target of an indirect call by more than some probes cost.
 */
#define EIGHT(make, n) make(n##0) make(n##1) make(n##2) make(n##3) make(n##4) make(n##5) make(n##6) make(n##7)
#define EACH_CALLER(make) \
	EIGHT(make, 0)    \
	EIGHT(make, 1) EIGHT(make, 2) EIGHT(make, 3) EIGHT(make, 4) EIGHT(make, 5) EIGHT(make, 6) EIGHT(make, 7)
#define DEFINE_CALLER(n)                                               \
	MEASURED void call_##n(void (*function)(void))                 \
	{                                                              \
		function();                                            \
		__asm__ volatile("");                                  \
	}                                                              \
	MEASURED void loop_##n(void (*function)(void), uint64_t calls) \
	{                                                              \
		while (calls--)                                        \
			call_##n(function);                            \
	}
#define NAME_CALLER(n) loop_##n,

EACH_CALLER(DEFINE_CALLER)
static void (*const loops[])(void (*function)(void), uint64_t calls) = {EACH_CALLER(NAME_CALLER)};

static double run_round(const struct row *row, size_t index, uint64_t fast_calls)
{
	uint64_t calls = row->watcher == TRAP || row->watcher == OWN_BREAKPOINT || row->watcher == KERNEL
				 ? fast_calls / SLOW_SHARE
				 : fast_calls,
		 before = hits_of(row);
	uint64_t each = row->watcher == KERNEL ? 1 : row->watcher >= DISABLED ? 0 : row->entry + row->returns;
	double start, ns;

	if (row->watcher == OWN_BREAKPOINT)
		swap_trap_action();
	start = thread_ns();
	loops[index](row->function, calls);
	ns = (thread_ns() - start) / (double)calls;
	if (row->watcher == OWN_BREAKPOINT)
		swap_trap_action();
	if (hits_of(row) - before != calls * each) {
		fprintf(stderr, "%s: the probe fired the wrong number of times\n", row->name);
		exit(1);
	}
	return ns;
}

static int by_value(const void *a, const void *b)
{
	return (*(const double *)a > *(const double *)b) - (*(const double *)a < *(const double *)b);
}

/* Most rounds are disturbed, and the very best is a fluke of the clock, so one near the best counts. */
void rows_measure(struct row *rows, size_t count, size_t rounds, uint64_t calls)
{
	double *times = calloc(count * rounds, sizeof *times);

	if (!times || count > sizeof loops / sizeof *loops)
		abort();
	sigaction(SIGTRAP, &(struct sigaction){.sa_handler = count_signal, .sa_flags = SA_NODEFER}, NULL);
	swap_trap_action();
	for (size_t i = 0; i < count; i++)
		arm(&rows[i]);
	for (size_t round = 0; round < rounds; round++)
		for (size_t i = 0; i < count; i++)
			if (rows[i].kernel_event >= 0)
				times[i * rounds + round] = run_round(&rows[i], i, calls);
	for (size_t i = 0; i < count; i++) {
		qsort(times + i * rounds, rounds, sizeof *times, by_value);
		rows[i].ns = times[i * rounds + rounds / 20];
	}
	free(times);
}
