/*
 * The routines that a detour or a return stub jumps to. Each starts with r11, r12 and CTR saved in the frame.
 *
 *   from a detour   r3 is saved too, and holds the thread; r11 holds the site, and r12 the routine's own address
 *   from a stub     r11 holds the slot plus ARCH_STUB_RETURN, and r12 the thread, if one load can reach that
 *
 * At a function's entry and return they unwind as if they were the function itself.
 */
#include <asm/unistd.h>

#include "asm.h"

/*
 * Inside a function, a routine unwinds like a signal frame, to the probed instruction. After one that may have moved
 * the stack pointer, only the rules of the next fit.
 */
.macro GENERAL name,core,inside,after=0
ROUTINE \name
	.cfi_personality 0x1b,hit_personality
	.cfi_def_cfa_offset F_TOP
	.if \inside
	.cfi_signal_frame
	.cfi_return_column DWARF_PC
	.cfi_escape DW_CFA_expression, DWARF_PC, 2, DW_OP_breg(11), SITE_ADDRESS
	.endif
	SAVE PATH_WIDE
	PRESERVED SAVE_ONE
	mflr 0
	std 0,F_LR(1)
	PRESERVED DESCRIBE_ONE
	.cfi_offset DWARF_CR2,F_CR - F_TOP
	.if \inside
	ld 0,SITE_ADDRESS(11)
	.if \after
	ld 9,F_PC(1)
	subf 10,0,9
	cmpldi 10,9
	isel 0,9,0,0 /* as the first choice, r0 would mean zero */
	.endif
	std 0,F_RESUME(1)
	DESCRIBE_ONE DWARF_PC,F_RESUME
	SCRATCH DESCRIBE_ONE,PATH_WIDE
	DESCRIBE_ONE 3,F_ARG(3)
	DESCRIBE_ONE 11,F_R11
	DESCRIBE_ONE 12,F_R12
	DESCRIBE_ONE DWARF_LR,F_LR
	.else
	DESCRIBE_CALLER F_LR
	.endif
	bcl 20,31,1f
1:	mflr 2
	addis 2,2,(.TOC. - 1b)@ha
	addi 2,2,(.TOC. - 1b)@l
	addi 3,1,F_HIT
	mr 4,11
	bl \core
	nop
	PRESERVED LOAD_ONE
	ld 12,F_NEXT(1)
	mtctr 12
	ld 0,F_LR(1)
	mtlr 0
	RESTORE PATH_WIDE
	bctr
END \name
.endm

LABEL arch_general_start
	GENERAL enter_general,hit_enter,0
	GENERAL inside_general,hit_enter,1
	GENERAL after_general,hit_after,1,1
	GENERAL return_general,hit_leave,0
#include "replace.S"
LABEL arch_general_end

ROUTINE leave_general
	FROM_STUB
LABEL leave_general_framed
	std 3,F_ARG(3)(1)
	ld 12,SLOT(SLOT_RETURN_ADDRESS)(11)
	mtlr 12
	.cfi_restore DWARF_LR
	ld 11,SLOT(SLOT_SITE)(11)
	b return_general
END leave_general

.macro RESUME name,branch
ROUTINE \name
	.cfi_def_cfa_offset F_TOP
	ld 12,F_CTR(1)
	mtctr 12
	POP_FRAME
	\branch
END \name
.endm

	RESUME resume_and_return,blr
	RESUME resume_at_ctr,bctr

ROUTINE resume_through_stub
	.cfi_def_cfa_offset F_TOP
	DESCRIBE_ONE DWARF_LR,F_LR
	ld 12,F_STUB(1)
	mtlr 12
	ld 12,F_RESUME(1)
	mtctr 12
	JUMP_TO_LR
END resume_through_stub

#define CONTEXT HEADER_END
#define CONTEXT_FRAME (CONTEXT + CONTEXT_SIZE)
#define KEPT(slot) (CONTEXT_FRAME + (slot))

.macro TO_CONTEXT index,slot
	ld 0,KEPT(\slot)(1)
	std 0,CONTEXT + CONTEXT_REGISTERS + 8 * \index(1)
.endm

.macro SWAP_CONTEXT
	li 5,CONTEXT_SIZE
	li 0,__NR_swapcontext
	sc
.endm

/*
 * Goes to F_PC with the stack pointer F_SP. No instruction can do that and leave both LR and CTR alone, but the kernel
 * can. It fills in a context, which is changed and given back. If it will not, CTR is what gets lost.
 */
ROUTINE resume_anywhere
	.cfi_undefined DWARF_LR
	std 3,F_ARG(3)(1)
	std 11,F_R11(1)
	SAVE PATH_WIDE
	PRESERVED SAVE_ONE
	mflr 0
	std 0,F_LR(1)
	stdu 1,-CONTEXT_FRAME(1)
	addi 3,1,CONTEXT
	li 4,0
	SWAP_CONTEXT
	bso 1f
	SCRATCH TO_CONTEXT,PATH_WIDE
	PRESERVED TO_CONTEXT
	TO_CONTEXT 1,F_SP
	TO_CONTEXT 3,F_ARG(3)
	TO_CONTEXT 11,F_R11
	TO_CONTEXT 12,F_R12
	TO_CONTEXT 32,F_PC
	TO_CONTEXT 35,F_CTR
	TO_CONTEXT 36,F_LR
	TO_CONTEXT 37,F_XER
	TO_CONTEXT 38,F_CR
	li 3,0
	addi 4,1,CONTEXT
	SWAP_CONTEXT
1:	addi 1,1,CONTEXT_FRAME
	ld 12,F_PC(1)
	mtctr 12
	RESTORE PATH_WIDE
	ld 12,F_R12(1)
	ld 1,F_SP(1)
	bctr
END resume_anywhere
