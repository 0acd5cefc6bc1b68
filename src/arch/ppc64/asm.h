/* What the assembly files share. */
#pragma once

#include "arch/common/asm.h"
#include "isa.h"

/* clang-format off */
#define DWARF_LR 65
#define DWARF_PC ARCH_DWARF_PC /* no register has this number, and the kernel's signal frames use it so */
#define DWARF_CR2 70

#define DW_OP_lr DW_OP_bregx, DWARF_LR, 0
#define SLEB2(n) ((n) & 0x7f | 0x80), ((n) >> 7 & 0x7f)

	.abiversion 2

.macro ROUTINE name
	FUNCTION \name,5
.endm

/* Loads one of the library's variables with no TOC. `base` holds the address of `anchor`. */
.macro LOAD_GLOBAL reg,variable,base,anchor
	addis \reg,\base,(\variable - \anchor)@ha
	.reloc .,R_PPC64_REL16_LO,\variable + (. - \anchor)
	ld \reg,0(\reg)
.endm

#define POOL_BITS 24
#define JUMP_TO_LR bclr 20,0,1 /* the hint says that it is no return, so calls and returns stay paired */
#define SLOT(field) ((field) - ARCH_STUB_RETURN)

.macro SAVE_ONE reg,slot
	std \reg,\slot(1)
.endm

.macro LOAD_ONE reg,slot
	ld \reg,\slot(1)
.endm

.macro DESCRIBE_ONE reg,slot
	.cfi_offset \reg,\slot - F_TOP
.endm

.macro OTHER_ARGUMENTS do
	.irp n,5,6,7
	\do \n,F_ARG(\n)
	.endr
.endm

/* The volatile registers but for r3, r11 and r12. Minimal and light handlers can touch only the first of them. */
.macro SCRATCH do,path
	\do 2,F_R2
	.irp n,4,8,9,10
	\do \n,F_ARG(\n)
	.endr
	.if \path == PATH_WIDE
	\do 0,F_R0
	OTHER_ARGUMENTS \do
	.endif
.endm

.macro PRESERVED do
	.irp n,13,14,15,16,17,18,19,20,21,22,23,24,25,26,27,28,29,30,31
	\do \n,F_HIGH(\n)
	.endr
.endm

.macro SAVE path
	SCRATCH SAVE_ONE,\path
	mfcr 9
	std 9,F_CR(1)
	.if \path == PATH_WIDE
	mfxer 10
	std 10,F_XER(1)
	.endif
.endm

.macro RESTORE_SCRATCH path
	ld 9,F_CR(1)
	mtcr 9
	.if \path == PATH_WIDE
	ld 10,F_XER(1)
	mtxer 10
	.endif
	SCRATCH LOAD_ONE,\path
.endm

.macro RESTORE path
	RESTORE_SCRATCH \path
	ld 3,F_ARG(3)(1)
	ld 11,F_R11(1)
.endm

/*
 * Says that the return address is in `slot`, and where the caller's TOC is: in its own frame if it reloads r2 after the
 * call, and otherwise in ours.
 */
.macro DESCRIBE_CALLER slot
	.cfi_offset DWARF_LR,\slot - F_TOP
	.cfi_escape DW_CFA_expression, 2, 27, DW_OP_breg(1), SLEB2(\slot), DW_OP_deref, \
		DW_OP_dup, DW_OP_bra, BYTES2(3), DW_OP_skip, BYTES2(8), \
		DW_OP_deref_size, 4, DW_OP_const4u, BYTES4(WORD_RELOAD_TOC), DW_OP_eq, \
		DW_OP_const2u, BYTES2(F_TOP + HEADER_TOC - F_R2), DW_OP_mul, DW_OP_breg(1), SLEB2(F_R2), DW_OP_plus
.endm

.macro IN_STUB
	.cfi_def_cfa_offset F_TOP - F_STUB_CHAIN
	.cfi_escape DW_CFA_expression, DWARF_LR, 2, DW_OP_breg(11), SLOT(SLOT_RETURN_ADDRESS) & 0x7f
.endm

/* Completes the frame that a return stub began. */
.macro FROM_STUB
	IN_STUB
	stdu 1,-F_STUB_CHAIN(1)
	.cfi_def_cfa_offset F_TOP
.endm

.macro POP_FRAME
	ld 12,F_R12(1)
	addi 1,1,F_TOP
	.cfi_def_cfa_offset 0
.endm
/* clang-format on */
