#include "source/files/debuginfod.h"

#include <dlfcn.h>
#include <stdlib.h>

#define BUILD_ID_MAX 64

static void *client;
static int (*find_debuginfo)(void *client, const unsigned char *build_id, int size, char **path);

/* The library brings curl and TLS with it, which would slow every start of the command if it were linked. */
static void load_client(void)
{
	void *library = dlopen("libdebuginfod.so.1", RTLD_LAZY);
	void *(*begin)(void) = library ? dlsym(library, "debuginfod_begin") : NULL;

	find_debuginfo = begin ? dlsym(library, "debuginfod_find_debuginfo") : NULL;
	client = find_debuginfo ? begin() : NULL;
}

int debuginfod_fetch(struct bytes build_id)
{
	const char *urls = secure_getenv("DEBUGINFOD_URLS");
	int fd;

	if (!urls || !*urls || !build_id.size || build_id.size > BUILD_ID_MAX)
		return -1;
	if (!client)
		load_client();
	fd = client ? find_debuginfo(client, build_id.data, (int)build_id.size, NULL) : -1;
	return fd < 0 ? -1 : fd;
}
