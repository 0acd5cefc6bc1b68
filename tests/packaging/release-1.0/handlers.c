/*
 * Handlers for `probe load`: sums up what a program asks malloc for.
 *
 *   cc -O2 -shared -fPIC handlers.c -o handlers.so $(pkg-config --cflags --libs libprobe)
 *   probe load ./handlers.so -- sqlite3 :memory: 'select 1'
 */
#include <inttypes.h>
#include <probe.h>
#include <stdio.h>

static struct probe *probe;
static uint64_t calls, bytes;

static void on_malloc(struct probe_hit *hit, void *data)
{
	(void)data;
	__atomic_fetch_add(&calls, 1, __ATOMIC_RELAXED);
	__atomic_fetch_add(&bytes, probe_arg(hit, 0), __ATOMIC_RELAXED);
}

__attribute__((constructor)) static void start(void)
{
	struct probe_opts opts = PROBE_OPTS(.on_entry = on_malloc);

	if (probe_attach("malloc", &opts, &probe))
		fprintf(stderr, "handlers: %s\n", probe_last_error());
}

/* Runs when the program exits, or when `probe load -p` ends. */
__attribute__((destructor)) static void finish(void)
{
	if (probe)
		probe_detach(probe);
	fprintf(stderr, "malloc: %" PRIu64 " calls for %" PRIu64 " bytes\n", calls, bytes);
}
