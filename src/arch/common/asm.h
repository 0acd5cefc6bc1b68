/* What the assembly of every back end shares. */
#pragma once

#include "arch/common/dwarf.h"

/* clang-format off */
#define BYTES2(n) ((n) & 0xff), ((n) >> 8 & 0xff)
#define BYTES4(n) BYTES2(n), BYTES2((n) >> 16)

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

/* Says which protections this file's code is fit for. A module gets those that all of its files name. */
.macro FIT_FOR property,features
	.pushsection .note.gnu.property,"a",%note
	.p2align 3
	.long 4, 16, 5 /* NT_GNU_PROPERTY_TYPE_0 */
	.asciz "GNU"
	.long \property, 4, \features, 0
	.popsection
.endm

	.section .note.GNU-stack,"",%progbits
	.text
	      /* clang-format on */
