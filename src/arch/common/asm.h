/* What the assembly of every back end shares. */
#pragma once

/* clang-format off */
#define DW_CFA_def_cfa_expression 0x0f
#define DW_CFA_expression 0x10
#define DW_CFA_val_expression 0x16
#define DW_OP_deref 0x06
#define DW_OP_const1u 0x08
#define DW_OP_const1s 0x09
#define DW_OP_const2u 0x0a
#define DW_OP_const4u 0x0c
#define DW_OP_dup 0x12
#define DW_OP_drop 0x13
#define DW_OP_and 0x1a
#define DW_OP_minus 0x1c
#define DW_OP_mul 0x1e
#define DW_OP_plus 0x22
#define DW_OP_shl 0x24
#define DW_OP_shr 0x25
#define DW_OP_xor 0x27
#define DW_OP_bra 0x28
#define DW_OP_eq 0x29
#define DW_OP_ge 0x2a
#define DW_OP_lt 0x2d
#define DW_OP_ne 0x2e
#define DW_OP_skip 0x2f
#define DW_OP_lit(n) (0x30 + (n))
#define DW_OP_breg(n) (0x70 + (n))
#define DW_OP_bregx 0x92
#define DW_OP_deref_size 0x94

#if __BYTE_ORDER__ == __ORDER_LITTLE_ENDIAN__
#define BYTES2(n) ((n) & 0xff), ((n) >> 8 & 0xff)
#define BYTES4(n) BYTES2(n), BYTES2((n) >> 16)
#else
#define BYTES2(n) ((n) >> 8 & 0xff), ((n) & 0xff)
#define BYTES4(n) BYTES2((n) >> 16), BYTES2(n)
#endif

.macro LABEL name
	.globl \name
	.hidden \name
\name:
.endm

.macro FUNCTION name,alignment=6
	.p2align \alignment
	.type \name,%function
	LABEL \name
	.cfi_startproc
.endm

.macro END name
	.cfi_endproc
	.size \name,.-\name
.endm

	.section .note.GNU-stack,"",%progbits
	.text
	      /* clang-format on */
