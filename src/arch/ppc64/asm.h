/* What the assembly files share. */
#pragma once

#include "frame.h"

/* clang-format off */
#define DW_CFA_def_cfa_expression 0x0f
#define DW_CFA_expression 0x10
#define DW_CFA_val_expression 0x16
#define DW_OP_deref 0x06
#define DW_OP_const1s 0x09
#define DW_OP_const2u 0x0a
#define DW_OP_const4u 0x0c
#define DW_OP_dup 0x12
#define DW_OP_swap 0x16
#define DW_OP_and 0x1a
#define DW_OP_minus 0x1c
#define DW_OP_mul 0x1e
#define DW_OP_plus 0x22
#define DW_OP_xor 0x27
#define DW_OP_bra 0x28
#define DW_OP_eq 0x29
#define DW_OP_skip 0x2f
#define DW_OP_lit(n) (0x30 + (n))
#define DW_OP_breg(n) (0x70 + (n))
#define DW_OP_bregx 0x92
#define DW_OP_deref_size 0x94

#define DWARF_LR 65
#define DWARF_CTR 66
#define DWARF_PC 67 /* no register has this number, and the kernel's signal frames use it so */
#define DWARF_CR2 70

#define DW_OP_lr DW_OP_bregx, DWARF_LR, 0
#define SLEB2(n) ((n) & 0x7f | 0x80), ((n) >> 7 & 0x7f)

#ifdef __LITTLE_ENDIAN__
#define BYTES2(n) ((n) & 0xff), ((n) >> 8 & 0xff)
#define BYTES4(n) BYTES2(n), BYTES2((n) >> 16)
#define LOW_BYTE(n) (n)
#define IMMEDIATE 0 /* where an instruction's low half lies */
#else
#define BYTES2(n) ((n) >> 8 & 0xff), ((n) & 0xff)
#define BYTES4(n) BYTES2((n) >> 16), BYTES2(n)
#define LOW_BYTE(n) (7 - (n))
#define IMMEDIATE 2
#endif

	.abiversion 2

.macro LABEL name
	.globl \name
	.hidden \name
\name:
.endm

.macro ROUTINE name
	.p2align 5
	.type \name,@function
	LABEL \name
	.cfi_startproc
.endm

.macro END name
	.cfi_endproc
	.size \name,.-\name
.endm

/* Loads one of the library's variables with no TOC. `base` holds the address of `anchor`. */
.macro LOAD_GLOBAL reg,variable,base,anchor
	addis \reg,\base,(\variable - \anchor)@ha
	.reloc . + IMMEDIATE,R_PPC64_REL16_LO,\variable + (. + IMMEDIATE - \anchor)
	ld \reg,0(\reg)
.endm
	/* clang-format on */
