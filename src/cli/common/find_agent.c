/* `built_in` is where the file lies in a build directory. */
#include "cli/common/find_agent.h"

#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#include "query/complaint.h"
#include "session/control.h"

static const char *find_file(const char *name, const char *built_in, char found[PATH_MAX])
{
	const char *const folders[] = {LIBDIR_FROM_BINDIR, built_in, "."};
	char self[PATH_MAX] = "", candidate[2 * PATH_MAX];

	if (readlink("/proc/self/exe", self, sizeof self - 1) > 0)
		*strrchr(self, '/') = 0;
	for (size_t i = 0; i < COUNT_OF(folders); i++) {
		snprintf(candidate, sizeof candidate, "%s/%s/%s", self, folders[i], name);
		if (realpath(candidate, found))
			return found;
	}
	snprintf(candidate, sizeof candidate, LIBDIR "/%s", name);
	if (realpath(candidate, found))
		return found;
	complain("cannot find %s in %s/" LIBDIR_FROM_BINDIR, name, self);
	return NULL;
}

const char *find_agent(void)
{
	static char path[PATH_MAX];

	return find_file(AGENT_FILE_NAME, "../agent", path);
}

const char *find_library(void)
{
	static char path[PATH_MAX];

	return find_file("libprobe.so.1", "../core", path);
}
