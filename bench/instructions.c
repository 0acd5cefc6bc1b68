/*
 * The program that bench/instructions single-steps. For each kind of probe it prints a name, warms up, and then twice
 * makes one call between two marks.
 */
#include <probe.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#define OPAQUE __attribute__((noipa))
#define MEASURED_CALLS 2

static uint64_t handled;

OPAQUE static long leaf(long value)
{
	return value;
}

/* It has a frame, like most functions, and takes and returns 1. */
OPAQUE static long target(long one)
{
	return leaf(one - 1) + 1;
}

/* steps.py takes the signal for a mark, and does not pass it on. With 0 there is none. */
OPAQUE static void call_between(int signal)
{
	kill(getpid(), signal);
	target(1);
	kill(getpid(), signal);
}

static void minimal(struct probe_hit *hit, void *count)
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

static void atomic(struct probe_hit *hit, void *count)
{
	(void)hit;
	__atomic_fetch_add((uint64_t *)count, 1, __ATOMIC_RELAXED);
}

/* Only the wide path saves this register. */
#ifdef __aarch64__
#define USE_WIDE_REGISTER() __asm__ volatile("mov x8,#0" : : : "x8")
#elif defined(__powerpc64__)
#define USE_WIDE_REGISTER() __asm__ volatile("li 5,0" : : : "r5")
#else
#define USE_WIDE_REGISTER()
#endif

static void wide_entry(struct probe_hit *hit, void *count)
{
	USE_WIDE_REGISTER();
	*(uint64_t *)count += probe_arg(hit, 0);
}

static void wide_return(struct probe_hit *hit, void *count)
{
	USE_WIDE_REGISTER();
	*(uint64_t *)count += probe_retval(hit);
}

/* Nothing can be proved about an indirect call. */
static void full(struct probe_hit *hit, void *count)
{
	static probe_handler *volatile unknown = minimal;

	unknown(hit, count);
}

static const struct kind {
	const char *name;
	probe_handler *on_entry, *on_return;
	size_t call_data_size;
} kinds[] = {
	{"counting", NULL, NULL},
	{"minimal_entry", minimal, NULL},
	{"light_entry", light_entry, NULL},
	{"atomic_entry", atomic, NULL},
	{"wide_entry", wide_entry, NULL},
	{"full_entry", full, NULL},
	{"minimal_entry_return", minimal, minimal},
	{"light_entry_return", light_entry, light_return},
	{"light_with_call_data", light_entry, light_return, 16},
	{"atomic_entry_return", atomic, atomic},
	{"wide_entry_return", wide_entry, wide_return},
	{"full_entry_return", full, full},
};

static void measure(const char *name)
{
	puts(name);
	fflush(stdout);
	call_between(0);
	for (int i = 0; i < MEASURED_CALLS; i++)
		call_between(SIGUSR1);
}

static void give_up(const struct kind *kind, const char *why)
{
	fprintf(stderr, "%s: %s\n", kind->name, why);
	exit(1);
}

static void measure_probed(const struct kind *kind)
{
	struct probe_opts opts = PROBE_OPTS(.on_entry = kind->on_entry, .on_return = kind->on_return, .data = &handled,
					    .call_data_size = kind->call_data_size, .flags = PROBE_NO_TRAP);
	struct probe_info info = {.size = sizeof info};
	uint64_t expected = (MEASURED_CALLS + 1UL) * (kind->on_return ? 2 : 1);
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
