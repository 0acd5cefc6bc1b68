/* Where a debugger's breakpoint on a function goes: after the prologue, as the compiler's line table has it. */
#pragma once

#include "arch/arch.h"

/*
 * Bit n stands for n bytes past the function's entry, as far as that matters to a patch. None is set for gcc's
 * optimised code, where debuggers stop at the first instruction. With no line table they skip only the setting of the
 * frame pointer. The instructions do not show which of them have a line, so several ends are possible.
 */
struct prologue_ends {
	uint32_t possible, likeliest;
};

struct prologue_ends prologue_ends(const struct plan_input *input);

/* If the function starts with a one-byte push, and only that leads to its second instruction: the size of the second.
 */
size_t size_after_push(const struct plan_input *input);
