/* What the assembly files share. */
#pragma once

#include "arch/common/asm.h"
#include "isa.h"

/* clang-format off */
#define ENTERED (F_TOP - F_RAX)	/* how far rsp is below the program's when a routine starts */
#define DWARF_RAX 0
#define DWARF_RSP 7
#define DWARF_RIP ARCH_DWARF_PC

/*
 * GNU_PROPERTY_X86_FEATURE_1_AND: IBT and SHSTK. So each `ret` needs its call, and each indirect branch that is not
 * `notrack` needs an `endbr64`.
 */
	FIT_FOR 0xc0000002,3

/* LLVM's assembler gets a relative offset wrong after a restored state, so all of them are absolute. */
.macro CFA_AT offset:vararg
	.set .Lcfa,\offset
	.cfi_def_cfa_offset .Lcfa
.endm

.macro REMEMBER_STATE
	.set .Lremembered,.Lcfa
	.cfi_remember_state
.endm

.macro RESTORE_STATE
	.set .Lcfa,.Lremembered
	.cfi_restore_state
.endm

.macro MOVE_SP by:vararg
	lea (\by)(%rsp),%rsp
	CFA_AT .Lcfa-(\by)
.endm

.macro SAVE_ONE reg,slot
	mov %\reg,\slot(%rsp)
.endm

.macro LOAD_ONE reg,slot
	mov \slot(%rsp),%\reg
.endm

.macro DESCRIBE_ONE reg,slot
	.cfi_rel_offset %\reg,\slot
.endm

.macro FORGET_ONE reg,slot
	.cfi_restore %\reg
.endm

/* The scratch registers but for rax. */
.macro SCRATCH do
	\do rsi,F_RSI
	\do rdx,F_RDX
	\do rcx,F_RCX
	\do rdi,F_RDI
	\do r8,F_R8
	\do r9,F_R9
	\do r10,F_R10
	\do r11,F_R11
.endm

.macro PRESERVED do
	\do rbx,F_RBX
	\do rbp,F_RBP
	\do r12,F_R12
	\do r13,F_R13
	\do r14,F_R14
	\do r15,F_R15
.endm

.macro KEEP_FRAME
	mov %rsp,%rbx
	.cfi_def_cfa_register %rbx
.endm

.macro BACK_TO_FRAME
	mov %rbx,%rsp
	.cfi_def_cfa_register %rsp
.endm

/*
 * Inside a function, a routine unwinds like a signal frame, to the probed instruction. The rules for that instruction
 * may need any register, so such a routine describes them all.
 */
.macro AS_INTERRUPTION
	.cfi_signal_frame
	CFA_AT ENTERED
	.cfi_rel_offset %rax,0
	.cfi_escape DW_CFA_expression, DWARF_RIP, 2, DW_OP_breg(DWARF_RAX), SITE_ADDRESS
.endm

/* Once the frame is made, and before rax loses the site. */
.macro KEEP_INTERRUPTED_PC
	mov SITE_ADDRESS(%rax),%rcx
	mov %rcx,F_INTERRUPTED(%rsp)
	.cfi_rel_offset %rip,F_INTERRUPTED
.endm

/*
 * A stub calls through the return address's slot, and its call then fills the slot. Until then, unwinders find the
 * caller through the stub, which is `next`.
 */
.macro REPLACE_RETURN_ADDRESS reg
	mov %\reg,.Lcfa-8(%rsp)
	.cfi_escape DW_CFA_expression, DWARF_RIP, 10, DW_OP_const1u, (F_TOP + 8 - F_NEXT), DW_OP_minus, DW_OP_deref, \
		DW_OP_const4u, BYTES4(POOL_SIZE + SLOT_CALLER), DW_OP_plus
.endm

.macro EXIT_TO_NEXT
	mov F_RAX(%rsp),%rax
	.cfi_restore %rax
	MOVE_SP F_TOP-EXIT_DEPTH
	notrack jmp *(F_NEXT - F_TOP + EXIT_DEPTH)(%rsp)
.endm

/* With `resume` in F_PC. */
.macro EXIT_THROUGH_STUB
	mov F_PC(%rsp),%rax
	lea RESUME_SIZE(%rax),%rax
	REPLACE_RETURN_ADDRESS rax
	EXIT_TO_NEXT
.endm
					   /* clang-format on */
