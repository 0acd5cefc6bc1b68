#include "base/proc_maps.h"

#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>

#include "base/file.h"
#include "base/util.h"

/* start-end rwxp offset major:minor inode path */
static bool parse_line(char *line, struct mapping *mapping)
{
	mapping->start = strtoull(line, &line, 16);
	if (*line != '-')
		return false;
	mapping->end = strtoull(line + 1, &line, 16);
	if (strnlen(line, 6) < 6)
		return false;
	mapping->protection =
		(line[1] == 'r' ? PROT_READ : 0) | (line[2] == 'w' ? PROT_WRITE : 0) | (line[3] == 'x' ? PROT_EXEC : 0);
	mapping->shared = line[4] == 's';
	mapping->offset = strtoull(line + 5, &line, 16);
	line += strspn(line, " ");
	mapping->inode = strtoull(line + strcspn(line, " "), &line, 10);
	mapping->path = line + strspn(line, " ");
	return true;
}

static int read_by_last_thread(pid_t pid, const char *name, struct vec *text)
{
	struct vec tids = {0};
	char path[64];

	snprintf(path, sizeof path, "/proc/thread-self/%s", name);
	if (pid && list_threads(pid, &tids) == 0 && tids.size)
		snprintf(path, sizeof path, "/proc/%d/%s", *VEC_AT(&tids, pid_t, VEC_COUNT(&tids, pid_t) - 1), name);
	else if (pid)
		return -ESRCH;
	vec_free(&tids);
	text->size = 0;
	return file_read(path, MAPS_BYTES_MAX, text);
}

int maps_parse(struct maps *maps)
{
	uintptr_t seen = 0;

	for (char *rest = maps->text.data; rest;) {
		char *line = strsep(&rest, "\n");
		struct mapping mapping = {0};

		if (seen && starts_with(line, "VmFlags:"))
			VEC_AT(&maps->mappings, struct mapping, VEC_COUNT(&maps->mappings, struct mapping) - 1)->flags =
				line;
		/* The file is no snapshot: a mapping that changes between two reads can show up twice. */
		if (!parse_line(line, &mapping) || mapping.end <= seen)
			continue;
		mapping.start = MAX(mapping.start, seen);
		seen = mapping.end;
		if (!vec_append(&maps->mappings, &mapping, sizeof mapping)) {
			maps_free(maps);
			return -ENOMEM;
		}
	}
	return 0;
}

static int read_named(pid_t pid, const char *name, struct maps *maps)
{
	char path[64];
	int error;

	if (pid)
		snprintf(path, sizeof path, "/proc/%d/%s", pid, name);
	else
		snprintf(path, sizeof path, "/proc/self/%s", name);
	error = file_read(path, MAPS_BYTES_MAX, &maps->text);
	/* Once the main thread has exited, only the other threads' entries show the address space. */
	if (!error && maps->text.size == 1)
		error = read_by_last_thread(pid, name, &maps->text);
	if (error)
		maps_free(maps);
	return error ? error : maps_parse(maps);
}

int maps_read(pid_t pid, struct maps *maps)
{
	return read_named(pid, "maps", maps);
}

int maps_read_with_flags(pid_t pid, struct maps *maps)
{
	return read_named(pid, "smaps", maps);
}

/* Each flag has two letters. */
bool mapping_has_flag(const struct mapping *mapping, const char *flag)
{
	return mapping && mapping->flags && strstr(strchr(mapping->flags, ':'), flag);
}

const struct mapping *maps_next(const struct maps *maps, uintptr_t address)
{
	size_t count = VEC_COUNT(&maps->mappings, struct mapping), low = 0, high = count;

	while (low < high) {
		size_t middle = (low + high) / 2;

		if (VEC_AT(&maps->mappings, struct mapping, middle)->end <= address)
			low = middle + 1;
		else
			high = middle;
	}
	return low < count ? VEC_AT(&maps->mappings, struct mapping, low) : NULL;
}

const struct mapping *maps_find(const struct maps *maps, uintptr_t address)
{
	const struct mapping *mapping = maps_next(maps, address);

	return mapping && mapping->start <= address ? mapping : NULL;
}

bool maps_lie_at(const struct maps *maps, uintptr_t address)
{
	return address - (uintptr_t)maps->text.data < maps->text.capacity ||
	       address - (uintptr_t)maps->mappings.data < maps->mappings.capacity;
}

void maps_free(struct maps *maps)
{
	vec_free(&maps->text);
	vec_free(&maps->mappings);
}
