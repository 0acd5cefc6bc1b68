/*
 * attaching TARGET alone|threaded [LIBRARY]: the time and private memory that a first attach takes, and its detach.
 * The target must include getppid, or else be functions of the library that take no arguments.
 */
#include <dlfcn.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "rows.h"

static double private_bytes(void)
{
	FILE *status = fopen("/proc/self/status", "re");
	char line[256];
	double bytes = 0;

	while (fgets(line, sizeof line, status))
		if (strncmp(line, "RssAnon:", 8) == 0)
			bytes = strtod(line + 8, NULL) * 1024;
	fclose(status);
	return bytes;
}

static void *idle(void *unused)
{
	pause();
	return unused;
}

static void check_hits(void (*function)(void), uint64_t wanted)
{
	uint64_t before = hits_counted();

	function();
	if (hits_counted() - before != wanted)
		exit(fprintf(stderr, "the probe fired the wrong number of times\n") > 0);
}

/* Calls each site once, and returns the last. */
static void *check_sites(const struct probe *probe)
{
	struct probe_site site = {.size = sizeof site};

	for (size_t i = 0; probe_get_site(probe, i, &site) == 0; i++)
		check_hits((void (*)(void))site.address, 1);
	return site.address;
}

int main(int argc, char **argv)
{
	struct probe_opts opts = PROBE_OPTS(.on_entry = count_hit);
	struct probe_info info = {.size = sizeof info};
	double memory, attach, detach;
	void *function = (void *)getppid;
	struct probe *probe;
	pthread_t thread;

	if (argc < 3 || (argc > 3 && !dlopen(argv[3], RTLD_NOW)))
		return 2;
	if (strcmp(argv[2], "threaded") == 0)
		pthread_create(&thread, NULL, idle, NULL);
	memory = private_bytes();
	attach = thread_ns();
	if (probe_attach(argv[1], &opts, &probe))
		return fprintf(stderr, "%s\n", probe_last_error()) > 0;
	attach = thread_ns() - attach;
	memory = private_bytes() - memory;
	probe_get_info(probe, &info);
	if (argc > 3)
		function = check_sites(probe);
	check_hits((void (*)(void))function, 1);
	detach = thread_ns();
	if (probe_detach(probe))
		return 1;
	detach = thread_ns() - detach;
	check_hits((void (*)(void))function, 0);
	printf("sites %zu\nattach %f\ndetach %f\nbytes %f\n", info.sites - info.trap_sites, attach / 1e6, detach / 1e6,
	       memory);
	return 0;
}
