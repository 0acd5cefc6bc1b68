/* What a hit costs, by the shape of the function and of the handler. Prints a name and ns a call on each line. */
#include <math.h>
#include <pthread.h>
#include <signal.h>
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
function framed_none, framed_none_2, framed_none_3, framed_count, framed_bare, framed_light, framed_full,
	framed_bare_return, framed_light_return, framed_full_return, framed_trap_return, framed_inside,
	framed_light_inside, framed_disabled, framed_detached, framed_shared;
function padded_none, padded_ours, floor_entry, floor_return, floor_trap;

#define ROW(function, ...)                       \
	{                                        \
#function, function, __VA_ARGS__ \
	}
#define SHAPE(shape)                                                                                           \
	ROW(shape##_none, NOBODY), ROW(shape##_ours, BARE, true), ROW(shape##_ours_return, BARE, false, true), \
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
		ROW(framed_none_2, NOBODY),
		ROW(framed_none_3, NOBODY),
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
	rows_measure(rows, sizeof rows / sizeof *rows, 800, 10000);
	for (size_t i = 0; i < sizeof rows / sizeof *rows; i++)
		printf("%s %f\n", rows[i].name, rows[i].ns);
	return !measure_threads();
}
