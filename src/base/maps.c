#include "base/maps.h"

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

int maps_read(pid_t pid, struct maps *maps)
{
	char path[64] = "/proc/self/maps", *rest;
	uintptr_t seen = 0;
	int error;

	if (pid)
		snprintf(path, sizeof path, "/proc/%d/maps", pid);
	error = file_read(path, 1 << 28, &maps->text);
	/* Once the main thread has exited, only the other threads' entries show the address space. */
	if (!pid && !error && maps->text.size == 1) {
		maps->text.size = 0;
		error = file_read("/proc/thread-self/maps", 1 << 28, &maps->text);
	}
	for (rest = maps->text.data; !error && rest;) {
		struct mapping mapping;

		/* The file is no snapshot: a mapping that changes between two reads can show up twice. */
		if (!parse_line(strsep(&rest, "\n"), &mapping) || mapping.end <= seen)
			continue;
		mapping.start = MAX(mapping.start, seen);
		seen = mapping.end;
		if (!vec_append(&maps->mappings, &mapping, sizeof mapping))
			error = -ENOMEM;
	}
	if (error)
		maps_free(maps);
	return error;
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
