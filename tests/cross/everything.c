/*
 * A preload that probes the entry and return of every function in the program and its libraries, later ones too.
 * At exit it writes what it counted to the file that EVERYTHING_REPORT names. EVERYTHING_DETOUR is light or full.
 */
#define _GNU_SOURCE
#include <dlfcn.h>
#include <errno.h>
#include <probe.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/auxv.h>
#include <unistd.h>

struct tally {
	long entries, returns;
};

static struct tally in_program, in_libraries;
static struct dl_find_object program;
static struct probe *probe;
static char *report_path;
static pid_t first_process;

static void light_entry(struct probe_hit *hit, void *tally)
{
	(void)hit;
	__atomic_fetch_add(&((struct tally *)tally)->entries, 1, __ATOMIC_RELAXED);
}

static void light_return(struct probe_hit *hit, void *tally)
{
	(void)hit;
	__atomic_fetch_add(&((struct tally *)tally)->returns, 1, __ATOMIC_RELAXED);
}

/* Changes what only the full detour restores: errno, floating-point registers and the exception flags. */
static void clobber(void)
{
	static volatile double zero, result;

	result = 1 / zero + result / 3;
	errno = EDOM;
}

static void full_entry(struct probe_hit *hit, void *tally)
{
	clobber();
	light_entry(hit, tally);
}

static void full_return(struct probe_hit *hit, void *tally)
{
	clobber();
	light_return(hit, tally);
}

static int choose_tally(struct probe_site *site, void *data)
{
	(void)data;
	if (site->address >= program.dlfo_map_start && site->address < program.dlfo_map_end)
		site->data = &in_program;
	else
		site->data = &in_libraries;
	return 1;
}

static void give_up(const char *why)
{
	fprintf(stderr, "everything: %s\n", why);
	_exit(125);
}

__attribute__((constructor)) static void start(void)
{
	struct probe_opts opts = PROBE_OPTS(.flags = PROBE_PENDING, .on_match = choose_tally);
	const char *detour = getenv("EVERYTHING_DETOUR"), *path = getenv("EVERYTHING_REPORT");

	if (!detour || !path)
		give_up("set EVERYTHING_DETOUR and EVERYTHING_REPORT");
	report_path = strdup(path);
	first_process = getpid();
	opts.on_entry = strcmp(detour, "full") == 0 ? full_entry : light_entry;
	opts.on_return = strcmp(detour, "full") == 0 ? full_return : light_return;
	if (_dl_find_object((void *)getauxval(AT_ENTRY), &program))
		give_up("cannot find the main program");
	if (probe_attach("*:*", &opts, &probe))
		give_up(probe_last_error());
}

__attribute__((destructor)) static void finish(void)
{
	struct probe_info info = {.size = sizeof info};
	FILE *report;

	if (getpid() != first_process)
		return;
	probe_mute();
	report = fopen(report_path, "w");
	if (!report || probe_get_info(probe, &info))
		give_up("cannot report");
	fprintf(report, "%zu %zu %zu %ld %ld %ld %ld\n", info.sites, info.trap_sites, info.skipped, in_program.entries,
		in_program.returns, in_libraries.entries, in_libraries.returns);
	fclose(report);
	probe_unmute();
}
