/* What the assembly files share. */
#pragma once

#include "arch/common/asm.h"
#include "isa.h"

/* clang-format off */
/* GNU_PROPERTY_AARCH64_FEATURE_1_AND: BTI. */
	FIT_FOR 0xc0000000,1

.macro ROUTINE name
	FUNCTION \name
	.cfi_def_cfa_offset F_SIZE
	hint 38 /* bti jc */
.endm

.macro PAIR do,a,b
	.if \a < 8
	\do x\a,x\b,[sp,#8 * \a]
	.else
	\do x\a,x\b,[sp,#F_X8 + 8 * (\a - 8)]
	.endif
.endm

/* What a routine of this path saves besides x0 and x1. x6 and x7 are arguments, or else left alone below PATH_WIDE. */
.macro SCRATCH do,path,with_x6=1
	PAIR \do,2,3
	PAIR \do,4,5
	.if \with_x6
	PAIR \do,6,7
	.endif
	.if \path >= PATH_WIDE
	PAIR \do,8,9
	PAIR \do,10,11
	PAIR \do,12,13
	.endif
	.if \path >= PATH_ATOMIC
	PAIR \do,14,15
	PAIR \do,16,17
	.endif
.endm

/* With the flags. */
.macro SAVE_LINK
	mrs x2,nzcv
	stp x30,x2,[sp,#F_X30]
	.cfi_rel_offset x30,F_X30
.endm

.macro RESTORE path,with_x6=1
	ldp x30,x2,[sp,#F_X30]
	msr nzcv,x2
	SCRATCH ldp,\path,\with_x6
.endm
								    /* clang-format on */
