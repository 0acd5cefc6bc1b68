/* Finds the module at an address and its unwind tables, where the loader has no _dl_find_object() to ask. */
#pragma once

#include <dlfcn.h>
#include <link.h>
#include <stdbool.h>

/* Within an operation: notes each module that is loaded, and then forgets the others. */
void object_table_note(const struct dl_phdr_info *info, const struct link_map *map, bool may_go);
void object_table_sweep(void);

/* Within an operation: gives each module that stays loaded the search table for its .eh_frame, if it has none. */
void object_table_index_frames(void);

/* Like _dl_find_object(). It takes no lock. */
int object_table_find(void *address, struct dl_find_object *found);
