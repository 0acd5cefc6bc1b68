/* arch/unwinding.h says what these mean. An index is the register's column in unwind tables. */
#pragma once

#include "arch/arch.h"
#include "base/util.h"

#define UNWIND_REGISTERS 33
#define UNWIND_PC ARCH_DWARF_PC
#define UNWIND_SP ARCH_DWARF_SP
#define UNWIND_FP 29
#define UNWIND_GO_LINK 30
#define UNWIND_PRESERVED 0x7ff80000 /* x19 to x30 */
#define UNWIND_CHAIN UNWIND_FP
#define UNWIND_CHAIN_RETURN 8
#define UNWIND_CHAIN_SP 0
#define UNWIND_ADDRESS_MASK ((UINT64_C(1) << 48) - 1)
#define UNWIND_THREAD_BIAS 0
#define UNWIND_PC_ALIGN 4

static inline int unwind_index(uint64_t column)
{
	return column < UNWIND_REGISTERS ? (int)column : -1;
}

/* NOLINTNEXTLINE(readability-non-const-parameter): the assembly writes there */
static ALWAYS_INLINE void unwind_own_registers(uintptr_t registers[UNWIND_REGISTERS])
{
	__asm__ volatile(".irp n,19,20,21,22,23,24,25,26,27,28,29,30\n str x\\n,[%0,#8 * \\n]\n .endr\n"
			 "mov x16,sp\n adr x17,.\n stp x16,x17,[%0,#8 * 31]"
			 :
			 : "r"(registers)
			 : "x16", "x17", "memory");
}

static inline void unwind_hit_registers(const struct frame *frame, uintptr_t registers[UNWIND_REGISTERS])
{
	for (size_t i = 0; i < COUNT_OF(frame->hit.arg); i++)
		registers[i] = frame->hit.arg[i];
	for (size_t i = 0; i < COUNT_OF(frame->x8); i++)
		registers[8 + i] = frame->x8[i];
}

static inline uintptr_t unwind_hit_sp(const struct frame *frame)
{
	return (uintptr_t)(frame + 1);
}

static inline uintptr_t unwind_hit_pc(const struct frame *frame)
{
	return frame->state.phase == HIT_AFTER ? frame->origin : frame->state.site->address;
}

/* A context has them in this very order. */
static inline ptrdiff_t unwind_signal_offset(int index)
{
	return (index - UNWIND_PC) * (ptrdiff_t)sizeof(uint64_t);
}

static inline bool unwind_follows_no_call(uintptr_t address)
{
	(void)address;
	return false;
}
