/* Finds Go's table in a file, which need have neither sections nor symbols. */
#pragma once

#include "core/go/table.h"

/*
 * Returns why the file's Go code cannot be probed, or NULL; also if it has none, and then the table is empty. The table
 * points into the file's image.
 */
const char *go_table_locate(const struct elf_file *file, uintptr_t bias, struct go_table *table);

/* The offset of a member of some struct, by its name and that of the one before it, as the type's descriptor has it; or
 * 0. */
uint64_t go_member_offset(const struct elf_file *file, uint64_t types, const char *before, const char *name);
