/* Times calls in rows that take turns, so that all of them meet the same noise, and checks that each probe fired. */
#pragma once

#include <probe.h>
#include <stdbool.h>

#ifdef __clang__
#define MEASURED __attribute__((noinline, used, weak, aligned(64)))
#else
#define MEASURED __attribute__((noipa, used, aligned(64)))
#endif

enum watcher {
	NOBODY,
	BY_HAND, /* the function has a hand-written detour */
	BY_HAND_WITH_AVX,
	OWN_BREAKPOINT, /* it has a breakpoint, whose signal goes straight to an empty handler */
	COUNTING,
	MINIMAL, /* a handler that only counts */
	LIGHT,	 /* one that reads its hit */
	WIDE,	 /* on x86_64, one that also uses an SSE register */
	FULL,	 /* one that makes an indirect call */
	TRAP,
	DISABLED,
	DETACHED,
	KERNEL,
};

struct row {
	const char *name;
	void (*function)(void);
	enum watcher watcher;
	bool entry, returns;
	void *place; /* if not the function's entry */

	double ns; /* a call; 0 if the row cannot run here */
	struct probe *probe;
	int kernel_event; /* negative if the row cannot run here */
};

/* A round should take well under a millisecond a row, so that some are undisturbed. */
void rows_measure(struct row *rows, size_t count, size_t rounds, uint64_t calls);

/* Processor time, so that waiting for a core does not count. */
double thread_ns(void);
double wall_ns(void);

void count_hit(struct probe_hit *hit, void *data);
uint64_t hits_counted(void);
