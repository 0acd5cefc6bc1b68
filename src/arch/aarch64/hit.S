/*
 * The routines that a detour or a return stub jumps to. Each starts with the frame made, the program's x0 and x1 in it,
 * and the site in x1; after a return, x0 is at F_RETVAL too. No branch can restore its own register, so each
 * leaves through code that pops x0 and x1. At a function's entry and return they unwind as if they were the function.
 */
#include "asm.h"

#define DWARF_PC ARCH_DWARF_PC

.macro REST do
	PAIR \do,18,19
	PAIR \do,20,21
	PAIR \do,22,23
	PAIR \do,24,25
	PAIR \do,26,27
	PAIR \do,28,29
.endm

/* Says that the pc is at this offset from the CFA. libgcc knows no size for that column, so it must be a value. */
.macro DESCRIBE_PC offset
	.cfi_escape DW_CFA_val_expression, DWARF_PC, 4, DW_OP_const1u, F_SIZE - \offset, DW_OP_minus, DW_OP_deref
.endm

/* With the frame in x0. What it calls may use any register. */
.macro CALL_FULL branch,function
	adrp x2,\function
	add x2,x2,#:lo12:\function
	\branch arch_call_full
.endm

/* Inside a function these unwind like a signal frame. After an instruction, the detour has set pc and origin. */
.macro GENERAL name,core,inside=0,after=0
ROUTINE \name
	.cfi_personality 0x1b,hit_personality
	.if \inside
	.cfi_signal_frame
	.cfi_return_column DWARF_PC
	.cfi_undefined DWARF_PC
	.endif
	SCRATCH stp,PATH_WIDE
	SAVE_LINK
	REST stp
	.irp n,0,1,2,3,4,5,6,7
	.cfi_rel_offset x\n,8 * \n
	.endr
	.irp n,8,9,10,11,12,13,14,15,16,17,18,19,20,21,22,23,24,25,26,27,28,29
	.cfi_rel_offset x\n,F_X8 + 8 * (\n - 8)
	.endr
	.if \inside
	.if !\after
	ldr x2,[x1,#SITE_ADDRESS]
	str x2,[sp,#F_ORIGIN]
	.endif
	DESCRIBE_PC F_ORIGIN
	.endif
	add x29,sp,#F_X29
	mov x0,sp
	bl \core
	ldr x0,[sp,#F_NEXT]
	cbz x0,1f
	REST ldp
	RESTORE PATH_WIDE
	ldp x0,x1,[sp,#F_RESUME]
	br x1
1:	mov x0,sp
	CALL_FULL bl,jump_to_frame
END \name
.endm

LABEL arch_general_start
	GENERAL enter_general,hit_enter
	GENERAL inside_general,hit_enter,inside=1
	GENERAL after_general,hit_after,inside=1,after=1
	GENERAL leave_general,hit_leave
	GENERAL far_general,jump_far,inside=1,after=1
LABEL arch_general_end

/* For a detour's branch that is out of range: goes to frame->pc, with the stack pointer as it was. */
FUNCTION jump_far,2
	add x1,x0,#F_SIZE
	str x1,[x0,#F_SP]
	str xzr,[x0,#F_NEXT]
	ret
END jump_far

FUNCTION sign_for_jump,2
	CALL_FULL b,sign_if_in_body
END sign_for_jump

ROUTINE resume_and_return
	ldp x0,x1,[sp],#F_SIZE
	.cfi_def_cfa_offset 0
	ret
END resume_and_return

/* The stubs' FDE goes by x30, which therefore points at the stub's first instruction while that runs. */
ROUTINE resume_through_stub
	sub x30,x30,#ARCH_STUB_RETURN
	.cfi_escape DW_CFA_val_expression, 30, 2, DW_OP_breg(30), ARCH_STUB_RETURN
	br x30
END resume_through_stub

ROUTINE unstack_and_resume
	ldr x1,[sp,#F_VIA]
1:	sysl xzr,#3,C7,C7,#1 /* gcspopm */
	sub x1,x1,#1
	cbnz x1,1b
	br x0
END unstack_and_resume
