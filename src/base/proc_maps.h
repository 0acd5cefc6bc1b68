/* A process's address space, as /proc/PID/maps shows it. */
#pragma once

#include <stdint.h>
#include <sys/types.h>

#include "base/vec.h"

#define MAPS_BYTES_MAX (1 << 28)

struct mapping {
	uintptr_t start, end;
	uint64_t offset, inode;
	int protection;
	bool shared;
	const char *path;  /* or "" */
	const char *flags; /* as VmFlags has them, or NULL */
};

struct maps {
	struct vec text;
	struct vec mappings; /* of struct mapping, by address */
};

/* A pid of 0 is this process. Returns 0 or a negative errno. */
int maps_read(pid_t pid, struct maps *maps);

/* The same from smaps, which has the flags too. It is slow, since the kernel looks at every page. */
int maps_read_with_flags(pid_t pid, struct maps *maps);
bool mapping_has_flag(const struct mapping *mapping, const char *flag);

/* The same for a file that is in maps->text already, with a final NUL. */
int maps_parse(struct maps *maps);

/* The first mapping that ends above `address`, and the one that holds it; or NULL. */
const struct mapping *maps_next(const struct maps *maps, uintptr_t address);
const struct mapping *maps_find(const struct maps *maps, uintptr_t address);

/* Whether the list of this process itself lies there. It took that memory too late to show it, and would again. */
bool maps_lie_at(const struct maps *maps, uintptr_t address);

void maps_free(struct maps *maps);
