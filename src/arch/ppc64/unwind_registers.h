/* arch/unwinding.h says what these mean. A general register's index is its number. */
#pragma once

#include "arch/arch.h"
#include "base/syscalls.h"
#include "base/util.h"

#define UNWIND_REGISTERS 34
#define UNWIND_PC 32
#define UNWIND_LR 33
#define UNWIND_SP ARCH_DWARF_SP
#define UNWIND_FP 31
#define UNWIND_GO_LINK UNWIND_PC
#define UNWIND_PRESERVED UINT64_C(0x2ffffc000) /* r14 to r31, and LR */
#define UNWIND_CHAIN UNWIND_SP		       /* the ABI's back chain */
#define UNWIND_CHAIN_RETURN HEADER_LR
#define UNWIND_CHAIN_SP 0
#define UNWIND_ADDRESS_MASK UINTPTR_MAX
#define UNWIND_THREAD_BIAS 0x7000
#define UNWIND_PC_ALIGN 4

#define BRANCH_FORM_MASK 0xffff0003 /* all but the distance */
#define BRANCH_ALWAYS_AND_LINK 0x429f0001
#define COLUMN_LR 65
#define CONTEXT_LR 36 /* among a context's registers, where the pc is UNWIND_PC */

/* No frame is found by the TOC pointer, and its rules read code. */
static inline int unwind_index(uint64_t column)
{
	if (column == ARCH_DWARF_PC || column == COLUMN_LR)
		return column == COLUMN_LR ? UNWIND_LR : UNWIND_PC;
	return column < UNWIND_PC && column != ARCH_DWARF_TOC ? (int)column : -1;
}

/* NOLINTNEXTLINE(readability-non-const-parameter): the assembly writes there */
static ALWAYS_INLINE void unwind_own_registers(uintptr_t registers[UNWIND_REGISTERS])
{
	__asm__ volatile(".irp n,1,14,15,16,17,18,19,20,21,22,23,24,25,26,27,28,29,30,31\n"
			 "std \\n,8 * \\n(%0)\n .endr\n"
			 "bcl 20,31,1f\n 1: mflr 0\n std 0,8 * 32(%0)\n std 0,8 * 33(%0)"
			 :
			 : "b"(registers)
			 : "r0", "lr", "memory");
}

static inline void unwind_hit_registers(const struct frame *frame, uintptr_t registers[UNWIND_REGISTERS])
{
	registers[0] = frame->r0;
	registers[2] = frame->r2;
	for (size_t i = 0; i < COUNT_OF(frame->hit.arg); i++)
		registers[3 + i] = frame->hit.arg[i];
	for (size_t i = 0; i < COUNT_OF(frame->high); i++)
		registers[11 + i] = frame->high[i];
	registers[UNWIND_LR] = frame->lr;
}

static inline uintptr_t unwind_hit_sp(const struct frame *frame)
{
	return frame_top(frame);
}

/* Until the handlers have run, the routine keeps in `resume` the pc whose unwind rules fit. */
static inline uintptr_t unwind_hit_pc(const struct frame *frame)
{
	return frame->state.phase == HIT_AFTER ? frame->resume : frame->state.site->address;
}

static inline ptrdiff_t unwind_signal_offset(int index)
{
	return ((index == UNWIND_LR ? CONTEXT_LR : index) - UNWIND_PC) * (ptrdiff_t)sizeof(uint64_t);
}

/* makecontext() has a coroutine return to just past a `bcl 20,31`, which only reads the pc. */
static inline bool unwind_follows_no_call(uintptr_t address)
{
	return address % 4 == 0 && is_readable(align_down(address - 4, 8)) &&
	       (((const uint32_t *)address)[-1] & BRANCH_FORM_MASK) == BRANCH_ALWAYS_AND_LINK;
}
