/*
 * Preloaded into redis-server. Once requests come, a thread turns a probe on processCommand on and off, and takes the
 * rate of requests each time. So both sides of a ratio are the same server and client, a few milliseconds apart. Prints
 * the ns of a request, unprobed and probed, on each line, and ends the server.
 */
#include <pthread.h>
#include <stdio.h>
#include <unistd.h>

#include "rows.h"

#define PAIRS 2000
#define SETTLING_US 500
#define WINDOW_US 4000

static volatile struct tally {
	uint64_t requests; /* by a probe that is always on, and has no handler */
	uint64_t hits;
} tally __attribute__((aligned(128)));

static uint64_t *request_counter(void *unused)
{
	(void)unused;
	return (uint64_t *)&tally.requests;
}

static void on_call(struct probe_hit *hit, void *data)
{
	(void)data;
	tally.hits += probe_caller(hit) != NULL;
}

static void require(bool holds, const char *why)
{
	if (!holds) {
		fprintf(stderr, "bench/redis: %s\n", why);
		_exit(1);
	}
}

/* Returns the time, with no request ending between the readings. */
static double read_tally(struct tally *now)
{
	double ns;

	do {
		now->requests = tally.requests;
		now->hits = tally.hits;
		ns = wall_ns();
	} while (now->requests != tally.requests);
	return ns;
}

/* Both kinds of window follow the same two patches. One in which the client stood still is taken again. */
static double window(struct probe *probe, bool probed)
{
	struct tally before, after;
	int64_t surplus;
	double ns;

	require(!(probed ? probe_disable : probe_enable)(probe) && !(probed ? probe_enable : probe_disable)(probe),
		probe_last_error());
	usleep(SETTLING_US);
	do {
		ns = read_tally(&before);
		usleep(WINDOW_US);
		ns = read_tally(&after) - ns;
	} while (after.requests == before.requests);
	/* A request may be under way at either end. */
	surplus = (int64_t)(after.hits - before.hits - (probed ? 2 * (after.requests - before.requests) : 0));
	require(surplus >= -4 && surplus <= 4, "the probe fired the wrong number of times");
	return ns / (double)(after.requests - before.requests);
}

static void *measure(void *probe)
{
	while (tally.requests < 10000)
		usleep(WINDOW_US);
	for (int pair = 0; pair < PAIRS; pair++) {
		double ns[2];

		for (int turn = 0; turn < 2; turn++)
			ns[(pair + turn) % 2] = window(probe, (pair + turn) % 2);
		dprintf(STDOUT_FILENO, "%f %f\n", ns[0], ns[1]);
	}
	_exit(0);
}

__attribute__((constructor)) static void start(void)
{
	struct probe_opts counting = PROBE_OPTS(.thread_counters = request_counter);
	struct probe_opts opts = PROBE_OPTS(.on_entry = on_call, .on_return = on_call);
	struct probe *probe;
	pthread_t thread;

	require(!probe_attach("call", &counting, &probe) && !probe_attach("processCommand", &opts, &probe),
		probe_last_error());
	require(pthread_create(&thread, NULL, measure, probe) == 0, "cannot start a thread");
}
