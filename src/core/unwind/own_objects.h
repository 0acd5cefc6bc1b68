/*
 * An unwinder asks the loader for a frame's tables, and the loader knows nothing of code that we made or mapped. These
 * answer in the place of its two functions, for that code too.
 */
#pragma once

#include <dlfcn.h>
#include <link.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#include "base/libc_interface.h"

typedef int object_finder(void *address, struct dl_find_object *found);
typedef int object_visitor(struct dl_phdr_info *info, size_t size, void *context);

/* libc's own. While we stand in for them, these lead past us. */
extern int (*libc_find_object)(void *address, struct dl_find_object *found);
extern int (*libc_iterate_objects)(object_visitor *visit, void *context);

/* What has program headers, but no place in the loader's list. Only the agent has any. */
struct own_object {
	uintptr_t bias;
	const Elf64_Phdr *headers;
	uint16_t header_count;
};

enum { OWN_AGENT, OWN_STUBS, OWN_OBJECTS };
extern struct own_object own_objects[OWN_OBJECTS];

/* Takes the first of the loader's list. */
void own_objects_start(struct link_map *program);

/* Whether it is sure never to be unloaded. */
bool object_is_resident(const struct link_map *map);

bool object_is_loader(const struct link_map *map);

int find_any_object(void *address, struct dl_find_object *found);
int find_object_beside(object_finder *find_module, void *address, struct dl_find_object *found);

/* A detour's record is shorter than a module's: it has no counts of loads, so that no unwinder caches it. */
#define DETOUR_INFO_SIZE offsetof(struct dl_phdr_info, dlpi_adds)
int iterate_all_objects(object_visitor *visit, void *context);
