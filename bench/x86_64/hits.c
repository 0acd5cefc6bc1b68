/* What a hit costs, by the shape of the function and of the handler. Prints a name and ns a call on each line. */
#include <math.h>
#include <pthread.h>
#include <signal.h>
#include <stdio.h>

#include "rows.h"

typedef void function(void);

#define DECLARE(shape) function shape##_none, shape##_ours, shape##_ours_return, shape##_kernel, shape##_kernel_return
DECLARE(nop);
DECLARE(push);
DECLARE(ret);
function framed_none, framed_count, framed_bare, framed_light, framed_full, framed_bare_return, framed_light_return,
	framed_full_return, framed_trap_return, framed_inside, framed_light_inside, framed_disabled, framed_detached,
	framed_shared;
function padded_none, padded_ours, floor_entry, floor_return, floor_trap;

#define ROW(function, ...)                       \
	{                                        \
#function, function, __VA_ARGS__ \
	}
#define SHAPE(shape)                                                                                           \
	ROW(shape##_none, NOBODY), ROW(shape##_ours, BARE, true), ROW(shape##_ours_return, BARE, false, true), \
		ROW(shape##_kernel, KERNEL, true), ROW(shape##_kernel_return, KERNEL, false, true)

#define THREAD_CALLS 2000000
#define THREAD_ROUNDS 30

static __thread long own_hits;

static void count_own(struct probe_hit *hit, void *data)
{
	(void)hit;
	(void)data;
	own_hits++;
}

struct caller {
	function *callee;
	pthread_barrier_t *start;
	double began, ended;
	long hits;
};

/* The first call is not timed, since it sets the thread up. */
static void *call_often(void *argument)
{
	struct caller *caller = argument;
	function *callee = caller->callee;

	callee();
	own_hits = 0;
	pthread_barrier_wait(caller->start);
	caller->began = wall_ns();
	for (long i = 0; i < THREAD_CALLS; i++)
		callee();
	caller->ended = wall_ns();
	caller->hits = own_hits;
	return NULL;
}

/* Wall time a call, with so many threads calling at once; or 0 if their hits are wrong. */
static double time_threads(function *callee, int count, long hits)
{
	double began = INFINITY, ended = 0;
	struct caller callers[2];
	pthread_barrier_t start;
	pthread_t threads[2];
	bool right = true;

	pthread_barrier_init(&start, NULL, count);
	for (int i = 0; i < count; i++) {
		callers[i] = (struct caller){callee, &start};
		pthread_create(&threads[i], NULL, call_often, &callers[i]);
	}
	for (int i = 0; i < count; i++) {
		right &= pthread_join(threads[i], NULL) == 0 && callers[i].hits == hits;
		began = callers[i].began < began ? callers[i].began : began;
		ended = callers[i].ended > ended ? callers[i].ended : ended;
	}
	pthread_barrier_destroy(&start);
	return right * (ended - began) / THREAD_CALLS / count;
}

static void unrelated_work(void)
{
	for (volatile int i = 0; i < 3; i++)
		framed_none();
}

/* The unprobed pair shows how far the machine itself scales. */
static bool measure_threads(void)
{
	struct probe_opts opts =
		PROBE_OPTS(.address = (void *)framed_shared, .on_entry = count_own, .on_return = count_own);
	double best[4] = {1e9, 1e9, 1e9, 1e9};
	struct probe *probe;

	if (probe_attach(NULL, &opts, &probe))
		return false;
	for (int round = 0; round < 4 * THREAD_ROUNDS; round++) {
		int which = round % 4;
		double ns = time_threads(which < 2 ? framed_shared : unrelated_work, 1 + which % 2,
					 which < 2 ? 2 * THREAD_CALLS : 0);

		best[which] = ns < best[which] ? ns : best[which];
	}
	printf("one_thread %f\ntwo_threads %f\none_unprobed %f\ntwo_unprobed %f\n", best[0], best[1], best[2], best[3]);
	return best[0] > 0 && best[1] > 0;
}

static void count_signal(int signal)
{
	(void)signal;
	count_hit(NULL, NULL);
}

int main(void)
{
	struct row rows[] = {
		SHAPE(nop),
		SHAPE(push),
		SHAPE(ret),
		ROW(framed_none, NOBODY),
		ROW(floor_entry, FLOOR, true),
		ROW(floor_return, FLOOR, true, true),
		ROW(floor_trap, SIGNAL_FLOOR, true),
		ROW(framed_count, COUNTER, true),
		ROW(framed_bare, BARE, true),
		ROW(framed_light, LIGHT, true),
		ROW(framed_full, FULL, true),
		ROW(framed_bare_return, BARE, true, true),
		ROW(framed_light_return, LIGHT, true, true),
		ROW(framed_full_return, FULL, true, true),
		ROW(framed_trap_return, TRAP, true, true),
		ROW(framed_inside, BARE, true, false, (char *)framed_inside + 6),
		ROW(framed_light_inside, LIGHT, true, false, (char *)framed_light_inside + 6),
		ROW(framed_disabled, DISABLED, true, true),
		ROW(framed_detached, DETACHED, true, true),
		ROW(padded_none, NOBODY),
		ROW(padded_ours, BARE, true),
	};

	sigaction(SIGTRAP, &(struct sigaction){.sa_handler = count_signal}, NULL);
	rows_measure(rows, sizeof rows / sizeof *rows);
	for (size_t i = 0; i < sizeof rows / sizeof *rows; i++)
		printf("%s %f\n", rows[i].name, rows[i].ns);
	return !measure_threads();
}
