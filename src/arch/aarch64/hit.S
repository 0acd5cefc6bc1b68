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

/*
 * A system call discards SVE state, and the core may make one, so these save the vector registers before anything else.
 * Inside a function they unwind like a signal frame. After an instruction, the detour has set pc and origin.
 */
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
	mov x19,sp
	add x29,sp,#F_X29
	.cfi_def_cfa x29,F_SIZE - F_X29
	adrp x5,scalable_features
	ldr x5,[x5,#:lo12:scalable_features]
	bl save_vectors
	mov x2,sp
	str x2,[x19,#F_STATE + STATE_VECTORS]
	mov x0,x19
	bl \core
	ldr x0,[x19,#F_NEXT]
	cbz x0,1f
	bl restore_vectors
	.cfi_remember_state
	mov sp,x19
	.cfi_def_cfa sp,F_SIZE
	REST ldp
	RESTORE PATH_WIDE
	ldp x0,x1,[sp,#F_RESUME]
	br x1
	.cfi_restore_state
1:	mov x0,x19
	bl jump_to_frame
END \name
.endm

LABEL arch_general_start
	GENERAL enter_general,hit_enter
	GENERAL inside_general,hit_enter,inside=1
	GENERAL after_general,hit_after,inside=1,after=1
	GENERAL leave_general,hit_leave
	GENERAL far_general,jump_far,inside=1,after=1
LABEL arch_general_end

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
