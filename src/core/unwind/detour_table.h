/*
 * The unwind table of a detour or a hop. Few are ever needed, so one is written when an unwinder first asks for it.
 *
 * Such code unwinds to the instruction that it stands for, as if that had called it. Unwinders step one byte back from
 * a return address, so the table gives that instruction's address plus DETOUR_RETURN_BIAS. A signal frame would need no
 * bias, but libunwind takes any of those for the kernel's.
 */
#pragma once

#include "core/unwind/made_code.h"

#define DETOUR_RETURN_BIAS 1

/* An .eh_frame_hdr and its .eh_frame, which last for good; or NULL if memory is out. Safe in a signal handler. */
const void *detour_table(struct made_code *code);

/* Code to make a table of, for an instruction of a return stub that the pool's own cannot describe; else NULL. */
struct made_code *stub_instruction_at(uintptr_t pc);

/* How many bytes that is at most. */
size_t detour_table_size(const struct made_code *code);
