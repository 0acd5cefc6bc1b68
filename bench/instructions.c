/*
 * The program that bench/instructions traces. For each kind of probe it prints a name, and calls mark() after each of
 * three loops. The first warms up. The third makes CALLS more calls than the second, and all else cancels out.
 */
#include <probe.h>
#include <stdio.h>
#include <stdlib.h>

#define OPAQUE __attribute__((noipa))

static uint64_t handled;

OPAQUE static void mark(void)
{
}

OPAQUE static long leaf(long value)
{
	return value;
}

/* It has a frame, like most functions, and takes and returns 1. */
OPAQUE static long target(long one)
{
	return leaf(one - 1) + 1;
}

OPAQUE static void call(long times)
{
#pragma GCC unroll 1
	while (times--)
		target(1);
}

static void bare(struct probe_hit *hit, void *count)
{
	(void)hit;
	++*(uint64_t *)count;
}

static void light_entry(struct probe_hit *hit, void *count)
{
	*(uint64_t *)count += probe_arg(hit, 0);
}

static void light_return(struct probe_hit *hit, void *count)
{
	*(uint64_t *)count += probe_retval(hit);
}

/* Nothing can be proved about an indirect call. */
static void full(struct probe_hit *hit, void *count)
{
	static probe_handler *volatile unknown = bare;

	unknown(hit, count);
}

static const struct kind {
	const char *name;
	probe_handler *on_entry, *on_return;
} kinds[] = {
	{"count", NULL, NULL},
	{"bare_entry", bare, NULL},
	{"light_entry", light_entry, NULL},
	{"full_entry", full, NULL},
	{"bare_entry_return", bare, bare},
	{"light_entry_return", light_entry, light_return},
	{"full_entry_return", full, full},
};

static void measure(const char *name)
{
	puts(name);
	/* One loop, so that the same instructions surround each call of call(). */
	for (volatile long round = 0; round < 3; round++) {
		call(round * CALLS + 1);
		mark();
	}
}

static void give_up(const struct kind *kind, const char *why)
{
	fprintf(stderr, "%s: %s\n", kind->name, why);
	exit(1);
}

static void measure_probed(const struct kind *kind)
{
	struct probe_opts opts = PROBE_OPTS(.on_entry = kind->on_entry, .on_return = kind->on_return, .data = &handled,
					    .flags = PROBE_NO_TRAP);
	struct probe_info info = {.size = sizeof info};
	uint64_t expected = (3 * CALLS + 3) * (kind->on_return ? 2 : 1);
	struct probe *probe;

	handled = 0;
	if (probe_attach("target", &opts, &probe))
		give_up(kind, probe_last_error());
	measure(kind->name);
	if (probe_get_info(probe, &info) || probe_detach(probe))
		give_up(kind, probe_last_error());
	if ((kind->on_entry ? handled : info.hits) != expected || info.missed)
		give_up(kind, "the probe did not fire once for each call");
}

int main(void)
{
	measure("unprobed");
	for (size_t i = 0; i < sizeof kinds / sizeof *kinds; i++)
		measure_probed(&kinds[i]);
	return 0;
}
