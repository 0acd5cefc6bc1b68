/* Finds the unit that a skeleton stands for: in a .dwo file, or in the package of them that lies beside the module. */
#pragma once

#include <elfutils/libdw.h>

#include "base/vec.h"
#include "core/elf/elf_file.h"

/* Looks for the module's .dwp file. */
void package_open(Dwarf *dwarf, const char *module_path);

/* Returns false if the unit is missing. */
bool split_unit(Dwarf_CU *skeleton, Dwarf_Die *split);

/* These let a package be searched without the cost of split_unit(). All its units share the strings. */
struct bytes package_strings(Dwarf *dwarf);
bool package_unit_bytes(Dwarf_CU *skeleton, struct bytes *dies, struct bytes *string_offsets);

/* Appends, as uint32_t, where the package's strings have this whole name. Returns false if memory is out. */
bool package_find_name(Dwarf *dwarf, const char *name, struct vec *offsets);

/* Whether the unit is in the package, and nothing in it has that name. */
bool package_unit_lacks(Dwarf_CU *skeleton, const char *name, const struct vec *offsets);
