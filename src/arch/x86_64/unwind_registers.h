/* arch/unwinding.h says what these mean. An index is the register's column in unwind tables. */
#pragma once

#include <sys/ucontext.h>

#include "arch/arch.h"
#include "base/util.h"

#define UNWIND_REGISTERS 17
#define UNWIND_PC ARCH_DWARF_PC
#define UNWIND_SP ARCH_DWARF_SP
#define UNWIND_FP 6
#define UNWIND_GO_LINK UNWIND_PC
#define UNWIND_PRESERVED 0xf048 /* rbx, rbp and r12 to r15 */
#define UNWIND_CHAIN UNWIND_FP
#define UNWIND_CHAIN_RETURN 8
#define UNWIND_CHAIN_SP 16
#define UNWIND_ADDRESS_MASK UINTPTR_MAX
#define UNWIND_THREAD_BIAS 0
#define UNWIND_PC_ALIGN 1

static inline int unwind_index(uint64_t column)
{
	return column < UNWIND_REGISTERS ? (int)column : -1;
}

/* NOLINTNEXTLINE(readability-non-const-parameter): the assembly writes there */
static ALWAYS_INLINE void unwind_own_registers(uintptr_t registers[UNWIND_REGISTERS])
{
	__asm__ volatile("mov %%rbx,8 * 3(%0); mov %%rbp,8 * 6(%0); mov %%rsp,8 * 7(%0);"
			 ".irp n,12,13,14,15; mov %%r\\n,8 * \\n(%0); .endr;"
			 "lea 0(%%rip),%%rax; mov %%rax,8 * 16(%0)"
			 :
			 : "D"(registers)
			 : "rax", "memory");
}

static inline void unwind_hit_registers(const struct frame *frame, uintptr_t registers[UNWIND_REGISTERS])
{
	registers[0] = frame->rax;
	registers[1] = frame->hit.arg[2];
	registers[2] = frame->hit.arg[3];
	registers[3] = frame->rbx;
	registers[4] = frame->hit.arg[1];
	registers[5] = frame->hit.arg[0];
	registers[6] = frame->rbp;
	registers[8] = frame->hit.arg[4];
	registers[9] = frame->hit.arg[5];
	registers[10] = frame->r10;
	registers[11] = frame->r11;
	registers[12] = frame->r12;
	registers[13] = frame->r13;
	registers[14] = frame->r14;
	registers[15] = frame->r15;
}

static inline uintptr_t unwind_hit_sp(const struct frame *frame)
{
	return (uintptr_t)frame + F_TOP;
}

static inline uintptr_t unwind_hit_pc(const struct frame *frame)
{
	return frame->state.phase == HIT_AFTER ? frame->next : frame->state.site->address;
}

static inline ptrdiff_t unwind_signal_offset(int index)
{
	static const uint8_t places[UNWIND_REGISTERS] = {REG_RAX, REG_RDX, REG_RCX, REG_RBX, REG_RSI, REG_RDI,
							 REG_RBP, REG_RSP, REG_R8,  REG_R9,  REG_R10, REG_R11,
							 REG_R12, REG_R13, REG_R14, REG_R15, REG_RIP};

	return (places[index] - REG_RIP) * (ptrdiff_t)sizeof(greg_t);
}

static inline bool unwind_follows_no_call(uintptr_t address)
{
	(void)address;
	return false;
}
