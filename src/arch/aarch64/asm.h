/* What the assembly files share. */
#pragma once

#include "arch/common/asm.h"
#include "arch/common/levels.h"
#include "frame.h"

/* clang-format off */
.macro ROUTINE name
	FUNCTION \name
	.cfi_def_cfa_offset F_SIZE
.endm

.macro PAIR do,a,b
	.if \a < 8
	\do x\a,x\b,[sp,#8 * \a]
	.else
	\do x\a,x\b,[sp,#F_X8 + 8 * (\a - 8)]
	.endif
.endm

/* What handlers of these levels may touch besides x0 and x1, as handler.c has it. A fast routine keeps within that. */
.macro SCRATCH do,from,to
	.if \from == BARE
	PAIR \do,2,3
	PAIR \do,14,15
	PAIR \do,16,17
	.endif
	.if \from <= LEAN && \to >= LEAN
	PAIR \do,4,5
	PAIR \do,6,7
	.endif
	.if \from <= LIGHT && \to == LIGHT
	PAIR \do,8,9
	PAIR \do,10,11
	PAIR \do,12,13
	.endif
.endm

/* After a return, leaves the real caller in x30. */
.macro SAVE level,returned
	.if \returned
	.cfi_undefined x30
	.endif
	SCRATCH stp,BARE,\level
	mrs x2,nzcv
	.if \returned && \level
	ldr x3,[x30,#SLOT_RETURN_ADDRESS]
	ldr x30,[x30,#SLOT_CALLER]
	stp x3,x2,[sp,#F_X30]
	.else
	.if \returned
	ldr x30,[x30,#SLOT_RETURN_ADDRESS]
	.endif
	stp x30,x2,[sp,#F_X30]
	.endif
	.cfi_rel_offset x30,F_X30
.endm

.macro RESTORE level
	ldp x30,x2,[sp,#F_X30]
	msr nzcv,x2
	SCRATCH ldp,BARE,\level
.endm
						    /* clang-format on */
