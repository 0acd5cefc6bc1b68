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

#define SLOT(field) ((field) - ARCH_STUB_RETURN)
/* What a routine's handler may do; handler.c says exactly. */
#define BARE 0
#define LEAN 1
#define LIGHT 2

#define POOL_BITS 24
#define BUCKET_BITS 16
#define KEY_PATH (HOOK_KEY + LOW_BYTE(KEY_PATH_SHIFT / 8))
#define JUMP_TO_LR bclr 20,0,1 /* the hint says that it is no return, so calls and returns stay paired */

#if POOL_SIZE != 1 << POOL_BITS || RETURN_BUCKETS != 1 << BUCKET_BITS
#error "the return table has another size"
#endif

	.text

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

/* The volatile registers but for r3, r11 and r12. Bare and lean handlers can touch only the first of them. */
.macro SCRATCH do,tier
	\do 2,F_R2
	.irp n,4,8,9,10
	\do \n,F_ARG(\n)
	.endr
	.if \tier == LIGHT
	\do 0,F_R0
	OTHER_ARGUMENTS \do
	.endif
.endm

.macro PRESERVED do
	.irp n,13,14,15,16,17,18,19,20,21,22,23,24,25,26,27,28,29,30,31
	\do \n,F_HIGH(\n)
	.endr
.endm

.macro SAVE tier
	SCRATCH SAVE_ONE,\tier
	mfcr 9
	std 9,F_CR(1)
	.if \tier == LIGHT
	mfxer 10
	std 10,F_XER(1)
	.endif
.endm

.macro RESTORE_SCRATCH tier
	ld 9,F_CR(1)
	mtcr 9
	.if \tier == LIGHT
	ld 10,F_XER(1)
	mtxer 10
	.endif
	SCRATCH LOAD_ONE,\tier
.endm

.macro RESTORE tier
	RESTORE_SCRATCH \tier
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
	SAVE LIGHT
	PRESERVED SAVE_ONE
	mflr 0
	std 0,F_LR(1)
	PRESERVED DESCRIBE_ONE
	.cfi_offset DWARF_CR2,F_CR + LOW_BYTE(0) / 4 * 4 - F_TOP
	.if \inside
	ld 0,SITE_ADDRESS(11)
	.if \after
	ld 9,F_PC(1)
	subf 10,0,9
	cmpldi 10,8
	isel 0,0,9,1
	.endif
	std 0,F_RESUME(1)
	DESCRIBE_ONE DWARF_PC,F_RESUME
	SCRATCH DESCRIBE_ONE,LIGHT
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
	RESTORE LIGHT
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
.Lleave_general:
	std 3,F_ARG(3)(1)
	ld 12,SLOT(SLOT_RETURN_ADDRESS)(11)
	mtlr 12
	.cfi_restore DWARF_LR
	ld 11,SLOT(SLOT_SITE)(11)
	b return_general
END leave_general

.macro POP_FRAME
	ld 12,F_R12(1)
	addi 1,1,F_TOP
	.cfi_def_cfa_offset 0
.endm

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
	SAVE LIGHT
	PRESERVED SAVE_ONE
	mflr 0
	std 0,F_LR(1)
	stdu 1,-CONTEXT_FRAME(1)
	addi 3,1,CONTEXT
	li 4,0
	SWAP_CONTEXT
	bso 1f
	SCRATCH TO_CONTEXT,LIGHT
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
	RESTORE LIGHT
	ld 12,F_R12(1)
	ld 1,F_SP(1)
	bctr
END resume_anywhere

/* Label 9 gives up. */
.macro CHECK_MARK thread
	ld 9,THREAD_MARK(\thread)
	cmpdi 9,0
	bne- 9f
.endm

/* Leaves the hook in r10. Label 8 gives up. The order of the store and the load is argued in thread.c. */
.macro MARK path,thread,site
	lhz 9,SITE_TAG(\site)
	rldimi 9,1,MARK_FRAME_SHIFT,0
	std 9,THREAD_MARK(\thread)
	ld 10,SITE_SOLE(\site)
	lbz 9,KEY_PATH(10)
	cmpwi 9,\path
	bne- 8f
.endm

/* Leaves the thread in r3. A bare handler does not touch that, so it gets the thread in place of its hit. */
.macro CALL_HANDLER which,tier,thread
	.if \tier != BARE
	std \thread,F_THREAD(1)
	addi 3,1,F_HIT
	.elseif \thread != 3
	mr 3,\thread
	.endif
	ld 12,\which(10)
	mtctr 12
	ld 4,HOOK_DATA(10)
	bctrl
	.if \tier != BARE
	ld 3,F_THREAD(1)
	.endif
.endm

.macro UNMARK thread
	li 9,0
	std 9,THREAD_MARK(\thread)
.endm

.macro ENTRY_ROUTINE name,tier
ROUTINE \name
	.cfi_def_cfa_offset F_TOP
	SAVE \tier
	.if \tier == LEAN
	OTHER_ARGUMENTS SAVE_ONE
	.endif
	mflr 8
.endm

.macro GIVE_UP name,tier
8:	UNMARK 3
9:	RESTORE_SCRATCH \tier
	b enter_general
END \name
.endm

/*
 * Runs the entry handler, and leaves the `resume` in CTR. A light hit keeps that in hit.skipped, which probe_skip()
 * makes odd, and then goes to label 2.
 */
.macro RUN_ENTRY tier
	.if \tier == LIGHT
	ld 9,SITE_RESUME(11)
	std 9,F_SKIPPED(1)
	addi 9,1,F_TOP + FIRST_STACK_ARG
	std 9,F_STACK_ARGS(1)
	CALL_HANDLER HOOK_ON_ENTRY,\tier,3
	ld 12,F_SKIPPED(1)
	andi. 9,12,1
	bne- 2f
	std 9,THREAD_MARK(3)
	.else
	CALL_HANDLER HOOK_ON_ENTRY,\tier,3
	ld 12,SITE_RESUME(11)
	UNMARK 3
	.endif
1:	mtctr 12
.endm

.macro SKIP tier
	.if \tier == LIGHT
2:	UNMARK 3
	ld 9,F_RETVAL(1)
	std 9,F_ARG(3)(1)
	bcl 20,31,3f
3:	mflr 12
	addi 12,12,resume_and_return - 3b
	b 1b
	.endif
.endm

.macro ENTER name,path,tier
ENTRY_ROUTINE \name,\tier
	std 8,F_CALLER(1)
	DESCRIBE_CALLER F_CALLER
	CHECK_MARK 3
	.if \tier != BARE
	/* Only a caller that lies above this code can be a return stub, which the general routine sees through. */
	cmpld 8,12
	bgt- 6f
	.endif
5:	MARK \path,3,11
	RUN_ENTRY \tier
	ld 8,F_CALLER(1)
	mtlr 8
	RESTORE \tier
	bctr
	SKIP \tier
	.if \tier != BARE
6:	LOAD_GLOBAL 9,return_stubs,12,\name
	subf 9,9,8
	srdi. 9,9,POOL_BITS
	bne+ 5b
	.endif
	GIVE_UP \name,\tier
.endm

.macro ENTER_RETURN name,path,tier
ENTRY_ROUTINE \name,\tier
	DESCRIBE_ONE 2,F_R2
	CHECK_MARK 3
	/* Find the return slot, in r2. */
	add 9,8,11
	clrlsldi 9,9,64 - BUCKET_BITS,2
	addis 2,12,(return_buckets - \name)@ha
	add 9,9,2
	lwz 2,(return_buckets - \name)@l(9)
	LOAD_GLOBAL 12,return_slots,12,\name
10:	ldux 9,2,12
	ld 10,SLOT_SITE(2)
	cmpd 9,8
	bne- 11f
	cmpd 10,11
	bne- 11f
	MARK \path,3,11
	/* Push the call's record. */
	ld 4,SLOT_CALLER(2)
	std 4,F_CALLER(1)
	DESCRIBE_CALLER F_CALLER
	ld 12,THREAD_TOP(3)
	ld 9,RECORD_SP - RECORD_SIZE(12)
	cmpld 9,1
	ble- 12f
13:	ld 8,HOOK_KEY(10)
	clrldi 4,8,48
	.if \tier != BARE
	std 12,F_CALL_DATA(1)
	cmpdi 1,4,RECORD_SIZE
	.endif
	add 4,12,4
	ld 9,THREAD_LIMIT(3)
	cmpld 4,9
	bgt- 8f
	.if \tier != BARE
	bne 1,14f
	.endif
15:	std 1,RECORD_SP - RECORD_SIZE(4)
	std 8,RECORD_KEY - RECORD_SIZE(4)
	std 4,THREAD_TOP(3)
	std 2,F_NEXT(1)
	RUN_ENTRY \tier
	ld 8,F_NEXT(1)
	addis 8,8,-(POOL_SIZE >> 16)
	mtlr 8
	RESTORE \tier
	JUMP_TO_LR
	SKIP \tier
	.if \tier != BARE
	/* Zero the call data, from its end. */
14:	li 9,0
	addi 8,4,-RECORD_SIZE
16:	std 9,-8(8)
	stdu 9,-16(8)
	cmpld 8,12
	bgt 16b
	ld 8,HOOK_KEY(10)
	b 15b
	.endif
	.cfi_restore DWARF_LR
	DESCRIBE_ONE 2,F_R2
11:	lwz 2,SLOT_NEXT(2)
	cmpwi 2,0
	bne 10b
	b 9f
	/* A record with our own stack pointer is live only if this is a tail call. */
12:	blt 8f
	cmpd 4,8
	bne 13b
	GIVE_UP \name,\tier
.endm

/* Only a light handler can touch r11, or change the result. */
.macro LEAVE name,path,tier
ROUTINE \name\()_far
	IN_STUB
	LOAD_GLOBAL 12,thread_offset,12,\name\()_far
	ldx 12,13,12
	b \name
END \name\()_far

ROUTINE \name
	FROM_STUB
	SAVE \tier
	std 3,F_RETVAL(1)
	.if \tier == BARE
	DESCRIBE_ONE 2,F_R2
	.else
	ld 9,SLOT(SLOT_CALLER)(11)
	std 9,F_CALLER(1)
	DESCRIBE_CALLER F_CALLER
	.endif
	ld 8,SLOT(SLOT_SITE)(11)
	CHECK_MARK 12
	MARK \path,12,8
	/* Pop the call's record. Nested hits push none, so its data stays intact. */
	ld 3,THREAD_TOP(12)
	ld 4,HOOK_KEY(10)
	ld 9,RECORD_SP - RECORD_SIZE(3)
	ld 2,RECORD_KEY - RECORD_SIZE(3)
	cmpd 9,1
	bne- 8f
	cmpd 2,4
	bne- 8f
	clrldi 4,4,48
	subf 3,4,3
	std 3,THREAD_TOP(12)
	.if \tier != BARE
	std 3,F_CALL_DATA(1)
	.endif
	.if \tier == LIGHT
	addi 9,1,F_TOP + FIRST_STACK_ARG
	std 9,F_STACK_ARGS(1)
	std 11,F_NEXT(1)
	.endif
	CALL_HANDLER HOOK_ON_RETURN,\tier,12
	UNMARK 3
	.if \tier == LIGHT
	ld 11,F_NEXT(1)
	.endif
	ld 8,SLOT(SLOT_RETURN_ADDRESS)(11)
	mtlr 8
	.cfi_remember_state
	.cfi_restore DWARF_LR
	ld 12,F_CTR(1)
	mtctr 12
	RESTORE_SCRATCH \tier
	.cfi_restore 2
	ld 3,F_RETVAL(1)
	ld 11,F_R11(1)
	POP_FRAME
	blr
	.cfi_restore_state
8:	UNMARK 12
9:	RESTORE_SCRATCH \tier
	ld 3,F_RETVAL(1)
	b .Lleave_general
END \name
.endm

	ENTER enter_bare,PATH_BARE,BARE
	ENTER enter_lean,PATH_LEAN,LEAN
	ENTER enter_light,PATH_LIGHT,LIGHT
	ENTER_RETURN enter_bare_return,PATH_BARE_RETURN,BARE
	ENTER_RETURN enter_lean_return,PATH_LEAN_RETURN,LEAN
	ENTER_RETURN enter_light_return,PATH_LIGHT_RETURN,LIGHT
	LEAVE leave_bare,PATH_BARE_RETURN,BARE
	LEAVE leave_lean,PATH_LEAN_RETURN,LEAN
	LEAVE leave_light,PATH_LIGHT_RETURN,LIGHT

	.section .note.GNU-stack,"",@progbits
