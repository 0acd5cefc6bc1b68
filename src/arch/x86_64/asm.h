/* What the assembly files share. */
#pragma once

#include "arch/common/asm.h"
#include "frame.h"

/* clang-format off */
#define ENTERED (F_TOP - F_RAX)	/* how far rsp is below the program's when a routine starts */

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

.macro EXIT_TO_NEXT
	mov F_RAX(%rsp),%rax
	.cfi_restore %rax
	MOVE_SP F_TOP-EXIT_DEPTH
	jmp *(F_NEXT - F_TOP + EXIT_DEPTH)(%rsp)
.endm
					     /* clang-format on */
