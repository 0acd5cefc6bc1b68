/* Runs the DWARF expressions of unwind tables. */
#pragma once

#include "core/elf/elf_file.h"
#include "core/unwind/registers.h"
#include "core/unwind/stack_memory.h"

/* `value` is first on the stack, and gets the result. Returns false if there is none, for whatever reason. */
bool unwind_expression(struct bytes operations, const struct registers *registers, struct stack_memory *memory,
		       uintptr_t *value);
