/*
 * The fast routines: one probe on a function's entry, in assembly. They start as those of hit.S do, and give up to
 * them.
 */
#include "asm.h"

#define KEY_PATH (HOOK_KEY + KEY_PATH_SHIFT / 8)

#if POOL_SIZE != 1 << POOL_BITS
#error "the return table has another size"
#endif

/* Label 9 gives up. */
.macro CHECK_MARK thread
#ifdef AGENT
	cmpdi \thread,0
	beq- 9f
#endif
	ld 9,THREAD_MARK(\thread)
	cmpdi 9,0
	bne- 9f
.endm

/* Leaves the hook in r10. Label 8 gives up. The order of the store and the load is argued in grace_period.c. */
.macro MARK path,thread,site
	lhz 9,SITE_TAG(\site)
	rldimi 9,1,MARK_FRAME_SHIFT,0
	std 9,THREAD_MARK(\thread)
	ld 10,SITE_SOLE(\site)
	lbz 9,KEY_PATH(10)
	cmpwi 9,\path
	bne- 8f
.endm

/* Leaves the thread in r3. A minimal handler does not touch that, so it gets the thread in place of its hit. */
.macro CALL_HANDLER which,path,thread
	.if \path != PATH_MINIMAL
	std \thread,F_THREAD(1)
	addi 3,1,F_HIT
	.elseif \thread != 3
	mr 3,\thread
	.endif
	ld 12,\which(10)
	mtctr 12
	ld 4,HOOK_DATA(10)
	bctrl
	.if \path != PATH_MINIMAL
	ld 3,F_THREAD(1)
	.endif
.endm

.macro UNMARK thread
	li 9,0
	std 9,THREAD_MARK(\thread)
.endm

.macro ENTRY_ROUTINE name,path
ROUTINE \name
	.cfi_def_cfa_offset F_TOP
	SAVE \path
	.if \path == PATH_LIGHT
	OTHER_ARGUMENTS SAVE_ONE
	.endif
	mflr 8
.endm

.macro GIVE_UP name,path
8:	UNMARK 3
9:	RESTORE_SCRATCH \path
	b enter_general
END \name
.endm

/*
 * Runs the entry handler, and leaves the `resume` in CTR. A wide hit keeps that in hit.skipped, which probe_skip()
 * makes odd, and then goes to label 2.
 */
.macro RUN_ENTRY path
	.if \path == PATH_WIDE
	ld 9,SITE_RESUME(11)
	std 9,F_SKIPPED(1)
	addi 9,1,F_TOP + FIRST_STACK_ARG
	std 9,F_STACK_ARGS(1)
	CALL_HANDLER HOOK_ON_ENTRY,\path,3
	ld 12,F_SKIPPED(1)
	andi. 9,12,1
	bne- 2f
	std 9,THREAD_MARK(3)
	.else
	CALL_HANDLER HOOK_ON_ENTRY,\path,3
	ld 12,SITE_RESUME(11)
	UNMARK 3
	.endif
1:	mtctr 12
.endm

.macro SKIP path
	.if \path == PATH_WIDE
2:	UNMARK 3
	ld 9,F_RETVAL(1)
	std 9,F_ARG(3)(1)
	bcl 20,31,3f
3:	mflr 12
	addis 12,12,(resume_and_return - 3b)@ha
	addi 12,12,(resume_and_return - 3b)@l
	b 1b
	.endif
.endm

/* Leaves "equal" if the caller, in r8, is a return stub. */
.macro COMPARE_WITH_POOL name
	LOAD_GLOBAL 9,return_stubs,12,\name
	subf 9,9,8
	srdi. 9,9,POOL_BITS
.endm

.macro ENTER name,path
ENTRY_ROUTINE \name,\path
	std 8,F_CALLER(1)
	DESCRIBE_CALLER F_CALLER
	CHECK_MARK 3
	.if \path != PATH_MINIMAL
	/* The general routine sees through a return stub. In the library, only a caller above this code can be one. */
#ifdef AGENT
	COMPARE_WITH_POOL \name
	beq- 9f
#else
	cmpld 8,12
	bgt- 6f
#endif
	.endif
5:	MARK \path,3,11
	RUN_ENTRY \path
	ld 8,F_CALLER(1)
	mtlr 8
	RESTORE \path
	bctr
	SKIP \path
#ifndef AGENT
	.if \path != PATH_MINIMAL
6:	COMPARE_WITH_POOL \name
	bne+ 5b
	.endif
#endif
	GIVE_UP \name,\path
.endm

.macro ENTER_RETURN name,path
ENTRY_ROUTINE \name,\path
	DESCRIBE_ONE 2,F_R2
	CHECK_MARK 3
	/* Find the return slot, in r2. */
	add 9,8,11
	clrlsldi 9,9,64 - RETURN_BUCKET_BITS,2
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
	MARK (\path + PATH_RETURNS),3,11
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
	.if \path != PATH_MINIMAL
	std 12,F_CALL_DATA(1)
	cmpdi 1,4,RECORD_SIZE
	.endif
	add 4,12,4
	ld 9,THREAD_LIMIT(3)
	cmpld 4,9
	bgt- 8f
	.if \path != PATH_MINIMAL
	bne 1,14f
	.endif
15:	std 1,RECORD_SP - RECORD_SIZE(4)
	std 8,RECORD_KEY - RECORD_SIZE(4)
	std 4,THREAD_TOP(3)
	std 2,F_NEXT(1)
	RUN_ENTRY \path
	ld 8,F_NEXT(1)
	addis 8,8,-(POOL_SIZE >> 16)
	mtlr 8
	RESTORE \path
	JUMP_TO_LR
	SKIP \path
	.if \path != PATH_MINIMAL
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
	GIVE_UP \name,\path
.endm

/* Only a wide handler can touch r11, or change the result. */
.macro LEAVE name,path
ROUTINE \name\()_far
	IN_STUB
	LOAD_GLOBAL 12,thread_offset,12,\name\()_far
	ldx 12,13,12
	b \name
END \name\()_far

ROUTINE \name
	FROM_STUB
	SAVE \path
	std 3,F_RETVAL(1)
	.if \path == PATH_MINIMAL
	DESCRIBE_ONE 2,F_R2
	.else
	ld 9,SLOT(SLOT_CALLER)(11)
	std 9,F_CALLER(1)
	DESCRIBE_CALLER F_CALLER
	.endif
	ld 8,SLOT(SLOT_SITE)(11)
	CHECK_MARK 12
	MARK (\path + PATH_RETURNS),12,8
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
	.if \path != PATH_MINIMAL
	std 3,F_CALL_DATA(1)
	.endif
	.if \path == PATH_WIDE
	addi 9,1,F_TOP + FIRST_STACK_ARG
	std 9,F_STACK_ARGS(1)
	std 11,F_NEXT(1)
	.endif
	CALL_HANDLER HOOK_ON_RETURN,\path,12
	UNMARK 3
	.if \path == PATH_WIDE
	ld 11,F_NEXT(1)
	.endif
	ld 8,SLOT(SLOT_RETURN_ADDRESS)(11)
	mtlr 8
	.cfi_remember_state
	.cfi_restore DWARF_LR
	ld 12,F_CTR(1)
	mtctr 12
	RESTORE_SCRATCH \path
	.cfi_restore 2
	ld 3,F_RETVAL(1)
	ld 11,F_R11(1)
	POP_FRAME
	blr
	.cfi_restore_state
8:	UNMARK 12
9:	RESTORE_SCRATCH \path
	ld 3,F_RETVAL(1)
	b leave_general_framed
END \name
.endm

	ENTER enter_minimal,PATH_MINIMAL
	ENTER enter_light,PATH_LIGHT
	ENTER enter_wide,PATH_WIDE
	ENTER_RETURN enter_minimal_return,PATH_MINIMAL
	ENTER_RETURN enter_light_return,PATH_LIGHT
	ENTER_RETURN enter_wide_return,PATH_WIDE
	LEAVE leave_minimal,PATH_MINIMAL
	LEAVE leave_light,PATH_LIGHT
	LEAVE leave_wide,PATH_WIDE
