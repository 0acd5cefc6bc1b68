/*
 * libdw opens the files that DWARF names, such as the .dwo of a split unit, and has no hook for it. Those paths are
 * untrusted, so its calls of open() are led to elf_file_opener.
 */
#pragma once

#include <stdbool.h>

/* Returns false if that cannot be done, and then libdw must be given no file. */
bool confine_libdw(void);
