/* Finds the symbols that were stripped from a file: by build id, by debuglink, or in MiniDebugInfo. */
#pragma once

#include "core/elf/elf_file.h"

#define DEBUG_ROOT "/usr/lib/debug"

/* Writes where the debug file with this build id is installed, in under 200 bytes. False if the id is no good. */
bool debug_file_path(char *path, struct bytes build_id);

/* Leaves `debug` empty if there are none. Returns 0, or a negative errno for a fault that may pass. */
int debug_file_open(const char *path, const struct elf_file *file, struct elf_file *debug);

/* Whether failing to open a file in this way says nothing about the file. */
bool is_passing_fault(int error);
