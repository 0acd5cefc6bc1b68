/* The installation may have been moved, so the shim is looked for relative to this program first. */
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#include "cli/cli.h"

const char *find_shim(void)
{
	static char shim[PATH_MAX];
	char self[PATH_MAX] = "", up[PATH_MAX] = "../", candidate[3 * PATH_MAX];
	const char *bindir = BINDIR, *libdir = LIBDIR;
	size_t common = 0;

	for (size_t i = 0; bindir[i] && bindir[i] == libdir[i]; i++)
		common = bindir[i] == '/' ? i + 1 : common;
	for (const char *slash = &bindir[common]; (slash = strchr(slash, '/')); slash++)
		strncat(up, "../", 4);
	if (readlink("/proc/self/exe", self, sizeof self - 1) > 0)
		*strrchr(self, '/') = 0;
	for (int place = 0; place < 3; place++) {
		snprintf(candidate, sizeof candidate, "%s/%s%s" SHIM_NAME, place == 2 ? libdir : self, place ? "" : up,
			 place == 0   ? &libdir[common]
			 : place == 1 ? "../preload/"
				      : "");
		if (realpath(candidate, shim))
			return shim;
	}
	die("cannot find " SHIM_NAME " beside %s/%s%s", self, up, &libdir[common]);
	return NULL;
}
