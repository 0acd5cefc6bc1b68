/* One frame's registers, as far as a walk of the stack knows them. */
#pragma once

#include "arch/unwinding.h"

#define REGISTER_BIT(index) (UINT64_C(1) << (index))
#define ALL_REGISTERS (REGISTER_BIT(UNWIND_REGISTERS) - 1)

struct registers {
	uintptr_t of[UNWIND_REGISTERS];
	uint64_t known;
	bool is_stopped;    /* the pc is the next instruction to run, and no return address */
	bool came_by_chain; /* by a frame pointer, which may not have told the stack pointer */
};

/* Takes any result of unwind_index(). */
static inline bool register_get(const struct registers *registers, int index, uintptr_t *value)
{
	if (index < 0 || !(registers->known & REGISTER_BIT(index)))
		return false;
	*value = registers->of[index];
	return true;
}
