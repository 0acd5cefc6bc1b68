/* attaching TARGET alone|threaded [LIBRARY]: the time and private memory that a first attach takes, and its detach. */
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

int main(int argc, char **argv)
{
	struct probe_opts opts = PROBE_OPTS(.on_entry = count_hit);
	struct probe_info info = {.size = sizeof info};
	double memory, attach, detach;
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
	detach = thread_ns();
	if (probe_detach(probe))
		return 1;
	detach = thread_ns() - detach;
	printf("sites %zu\nattach %f\ndetach %f\nbytes %f\n", info.sites - info.trap_sites, attach / 1e6, detach / 1e6,
	       memory);
	return 0;
}
