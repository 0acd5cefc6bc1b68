#include "cli/processes/lazy_pages.h"

#include <dirent.h>
#include <stdio.h>
#include <unistd.h>

#include "base/proc_maps.h"
#include "base/util.h"

static bool has_descriptor(pid_t pid)
{
	static const char wanted[] = "anon_inode:[userfaultfd]";
	char path[64], link[sizeof wanted];
	bool found = false;
	DIR *folder;

	snprintf(path, sizeof path, "/proc/%d/fd", pid);
	folder = opendir(path);
	if (!folder)
		return false;
	for (const struct dirent *entry; !found && (entry = readdir(folder));)
		found = readlinkat(dirfd(folder), entry->d_name, link, sizeof link) == sizeof wanted - 1 &&
			memcmp(link, wanted, sizeof wanted - 1) == 0;
	closedir(folder);
	return found;
}

/* The descriptor may have been given to another process. */
static bool has_registered_range(pid_t pid)
{
	struct maps maps = {0};
	bool found = false;

	if (!maps_read_with_flags(pid, &maps))
		VEC_EACH(&maps.mappings, const struct mapping, mapping)
			found |= mapping_has_flag(mapping, "um");
	maps_free(&maps);
	return found;
}

bool process_has_lazy_pages(pid_t pid)
{
	return has_descriptor(pid) || has_registered_range(pid);
}
