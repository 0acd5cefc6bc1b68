/* What a hit costs, by the shape of the function and of the handler. Prints a name and ns a call on each line. */
#include <math.h>
#include <pthread.h>
#include <stdio.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

#include "rows.h"

typedef void function(void);

#define DECLARE(shape) function shape##_none, shape##_ours, shape##_ours_return, shape##_kernel, shape##_kernel_return
DECLARE(nop);
DECLARE(push);
DECLARE(ret);
function framed_none, framed_none_2, framed_none_3, framed_counting, framed_minimal, framed_light, framed_wide,
	framed_wide_return, framed_full, framed_minimal_return, framed_light_return, framed_full_return,
	framed_trap_return, framed_minimal_inside, framed_light_inside, framed_disabled, framed_detached, framed_shared;
function padded_none, padded_ours, floor_entry_1, floor_entry_2, floor_entry_3, floor_return_1, floor_return_2,
	floor_return_3, floor_trap, integer_entry, integer_return, any_entry, any_return;

#define ROW(function, ...)                       \
	{                                        \
#function, function, __VA_ARGS__ \
	}
#define SHAPE(shape)                                                                                                 \
	ROW(shape##_none, NOBODY), ROW(shape##_ours, MINIMAL, true), ROW(shape##_ours_return, MINIMAL, false, true), \
		ROW(shape##_kernel, KERNEL, true), ROW(shape##_kernel_return, KERNEL, false, true)

#define THREAD_CALLS 300000
#define THREAD_ROUNDS 500

static __thread long own_hits;

static void count_own(struct probe_hit *hit, void *data)
{
	(void)hit;
	(void)data;
	own_hits++;
}

/* In memory that a child process shares. */
struct race {
	pthread_barrier_t start;
	struct caller {
		struct race *race;
		double began, ended;
		long hits;
	} callers[2];
};

enum company { ALONE, THREAD, PROCESS, COMPANIES };

/* The first call is not timed, since it sets the thread up. */
static void *call_often(void *argument)
{
	struct caller *caller = argument;

	framed_shared();
	own_hits = 0;
	pthread_barrier_wait(&caller->race->start);
	caller->began = wall_ns();
	for (long i = 0; i < THREAD_CALLS; i++)
		framed_shared();
	caller->ended = wall_ns();
	caller->hits = own_hits;
	return NULL;
}

/* Wall time a call, in that company; or 0 if the hits are wrong. */
static double time_callers(struct race *race, enum company company)
{
	int count = company == ALONE ? 1 : 2;
	struct caller *first = race->callers, *last = first + count - 1;
	pthread_barrierattr_t shared;
	pthread_t thread;

	*first = *last = (struct caller){race};
	pthread_barrierattr_init(&shared);
	pthread_barrierattr_setpshared(&shared, PTHREAD_PROCESS_SHARED);
	pthread_barrier_init(&race->start, &shared, count);
	if (company == THREAD && pthread_create(&thread, NULL, call_often, last))
		return 0;
	if (company == PROCESS && !fork())
		_exit(call_often(last) != NULL);
	call_often(first);
	if (company == THREAD)
		pthread_join(thread, NULL);
	if (company == PROCESS)
		wait(NULL);
	pthread_barrier_destroy(&race->start);
	if (first->hits != 2L * THREAD_CALLS || last->hits != first->hits)
		return 0;
	return (fmax(first->ended, last->ended) - fmin(first->began, last->began)) / THREAD_CALLS / count;
}

/* Two processes share nothing, so they show how far the machine itself scales. */
static bool measure_threads(void)
{
	struct probe_opts opts =
		PROBE_OPTS(.address = (void *)framed_shared, .on_entry = count_own, .on_return = count_own);
	struct race *race = mmap(NULL, sizeof *race, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
	double best[COMPANIES] = {INFINITY, INFINITY, INFINITY};
	struct probe *probe;

	if (race == MAP_FAILED || probe_attach(NULL, &opts, &probe))
		return false;
	for (int round = 0; round < COMPANIES * THREAD_ROUNDS; round++)
		best[round % COMPANIES] = fmin(best[round % COMPANIES], time_callers(race, round % COMPANIES));
	printf("one_thread %f\ntwo_threads %f\ntwo_processes %f\n", best[ALONE], best[THREAD], best[PROCESS]);
	return best[ALONE] > 0 && best[THREAD] > 0 && best[PROCESS] > 0;
}

int main(void)
{
	struct row rows[] = {
		SHAPE(nop),
		SHAPE(push),
		SHAPE(ret),
		ROW(framed_none, NOBODY),
		ROW(framed_none_2, NOBODY),
		ROW(framed_none_3, NOBODY),
		ROW(floor_entry_1, BY_HAND),
		ROW(floor_entry_2, BY_HAND),
		ROW(floor_entry_3, BY_HAND),
		ROW(floor_return_1, BY_HAND),
		ROW(floor_return_2, BY_HAND),
		ROW(floor_return_3, BY_HAND),
		ROW(integer_entry, BY_HAND, true),
		ROW(integer_return, BY_HAND, true, true),
		ROW(any_entry, BY_HAND_WITH_AVX, true),
		ROW(any_return, BY_HAND_WITH_AVX, true, true),
		ROW(floor_trap, OWN_BREAKPOINT, true),
		ROW(framed_counting, COUNTING, true),
		ROW(framed_minimal, MINIMAL, true),
		ROW(framed_light, LIGHT, true),
		ROW(framed_wide, WIDE, true),
		ROW(framed_full, FULL, true),
		ROW(framed_minimal_return, MINIMAL, true, true),
		ROW(framed_light_return, LIGHT, true, true),
		ROW(framed_wide_return, WIDE, true, true),
		ROW(framed_full_return, FULL, true, true),
		ROW(framed_trap_return, TRAP, true, true),
		ROW(framed_minimal_inside, MINIMAL, true, false, (char *)framed_minimal_inside + 6),
		ROW(framed_light_inside, LIGHT, true, false, (char *)framed_light_inside + 6),
		ROW(framed_disabled, DISABLED, true, true),
		ROW(framed_detached, DETACHED, true, true),
		ROW(padded_none, NOBODY),
		ROW(padded_ours, MINIMAL, true),
	};

	rows_measure(rows, sizeof rows / sizeof *rows, 400, 10000);
	for (size_t i = 0; i < sizeof rows / sizeof *rows; i++)
		printf("%s %f\n", rows[i].name, rows[i].ns);
	return !measure_threads();
}
