/*
 * The fast routines: one probe on a function's entry, in assembly. They start as those of hit.S do, and give up to
 * them.
 */
#include "asm.h"

/* They have their own use for three fields of the frame. */
#define STUB F_RESUME
#define KEPT F_NEXT

/* Leaves the frame in x0, the thread in x17, the pool in x15 and &cpu in x14. Label 9 gives up. */
.macro FAST name,level,returned=0
ROUTINE \name
	SAVE \level,\returned
	.cfi_remember_state
	adrp x14,cpu
	ldp x16,x15,[x14,#CPU_THREAD_OFFSET]
	mrs x17,tpidr_el0
	ldr x17,[x17,x16]
	ldr x2,[x17,#THREAD_MARK]
	cbnz x2,9f
	mov x0,sp
.endm

/*
 * Leaves the hook in x16, and `ne` if it has another path; then label 8 gives up. Keeps the thread, and beside it x3,
 * which is `resume`, or x1. The order of the store and the load is argued in wait.c.
 */
.macro MARK path,kept
	ldrh w2,[x1,#SITE_TAG]
	orr x2,x2,x0,lsl #MARK_FRAME_SHIFT
	str x2,[x17,#THREAD_MARK]
	ldp x16,x3,[x1,#SITE_SOLE]
	stp \kept,x17,[sp,#KEPT]
	ldrb w2,[x16,#HOOK_KEY + KEY_PATH_SHIFT / 8]
	cmp w2,#\path
.endm

/* With the data in x1. Leaves what MARK kept in x0. */
.macro CALL_HANDLER which
	ldr x2,[x16,#\which]
	blr x2
	ldp x0,x17,[sp,#KEPT]
	str xzr,[x17,#THREAD_MARK]
.endm

.macro GIVE_UP name,general,level
8:	str xzr,[x17,#THREAD_MARK]
9:	SCRATCH stp,(\level + 1),LIGHT
	b \general\()_saved
END \name
.endm

.macro OPEN_HIT
	add x4,sp,#F_SIZE
	stp xzr,x4,[sp,#F_SKIPPED]
.endm

/* Label 2 skips the function, and comes back to label 1. */
.macro CHECK_SKIP
	ldr x2,[sp,#F_SKIPPED]
	cbnz x2,2f
.endm

.macro SKIP
2:	ldr x2,[sp,#F_RETVAL]
	str x2,[sp]
	adrp x0,resume_and_return
	add x0,x0,#:lo12:resume_and_return
	b 1b
.endm

.macro ENTER name,path,level
FAST \name,\level
	MARK \path,x3
	b.ne 8f
	ldr x1,[x16,#HOOK_DATA]
	.if \level
	OPEN_HIT
	sub x4,x30,x15
	tst x4,#-POOL_SIZE
	b.eq 6f
5:	str x30,[sp,#F_CALLER]
	.endif
	CALL_HANDLER HOOK_ON_ENTRY
	.if \level
	CHECK_SKIP
	.endif
1:	RESTORE \level
	br x0
	.cfi_restore_state
	.if \level
	SKIP
	/* Look through a return stub. */
6:	add x4,x30,#POOL_SIZE / 2
	add x4,x4,#POOL_SIZE / 2
	ldur x30,[x4,#SLOT_CALLER - ARCH_STUB_RETURN]
	b 5b
	.endif
	GIVE_UP \name,enter_general,\level
.endm

.macro ENTER_RETURN name,path,level
FAST \name,\level
	/* Find the return slot, in x14, and keep its stub. Each load depends on the one before, which orders them. */
	ldp x2,x3,[x14,#CPU_BUCKETS]
	add w16,w30,w1
	and w16,w16,#RETURN_BUCKETS - 1
	ldr w16,[x2,x16,lsl #2]
10:	add x14,x3,x16
	add x16,x15,x16
	str x16,[sp,#STUB]
	ldp x2,x16,[x14,#SLOT_RETURN_ADDRESS]
	cmp x2,x30
	ccmp x16,x1,#0,eq
	b.ne 11f
	MARK \path,x3
	b.ne 8f
	/* Push the call's record. */
	ldp x3,x15,[x17,#THREAD_TOP]
	ldur x2,[x3,#RECORD_SP - RECORD_SIZE]
	cmp x2,x0
	b.ls 12f
13:	ldp x1,x2,[x16,#HOOK_DATA]
	add x30,x3,w2,uxth
	cmp x30,x15
	b.hi 7f
	stp x0,x2,[x30,#RECORD_SP - RECORD_SIZE]
	.if \level
	ldr x4,[x14,#SLOT_CALLER]
	stp x4,x3,[sp,#F_CALLER]
	tst x2,#0xffff & -(2 * RECORD_SIZE)
	b.ne 14f
15:	OPEN_HIT
	.endif
	str x30,[x17,#THREAD_TOP]
	CALL_HANDLER HOOK_ON_ENTRY
	.if \level
	CHECK_SKIP
	.endif
1:	ldp x2,x30,[sp,#F_FLAGS]
	msr nzcv,x2
	SCRATCH ldp,BARE,\level
	br x30
	.cfi_restore_state
11:	ldr w16,[x14,#SLOT_NEXT]
	cbnz w16,10b
	b 9f
	/* A record with our own stack pointer is live only if this is a tail call. */
12:	b.lo 8f
	ldr x2,[x14,#SLOT_CALLER]
	cmp x2,x30
	b.ne 13b
	b 8f
	.if \level
14:	sub x4,x30,#RECORD_SIZE
16:	stp xzr,xzr,[x3],#16
	cmp x3,x4
	b.ne 16b
	b 15b
	SKIP
	.endif
7:	ldr x1,[x14,#SLOT_SITE]
	GIVE_UP \name,enter_general,\level
.endm

.macro LEAVE name,path,level
FAST \name,\level,returned=1
	MARK \path,x1
	/* Pop the call's record. Nested hits push none, so its data stays intact. */
	ldr x3,[x17,#THREAD_TOP]
	ldp x1,x2,[x16,#HOOK_DATA]
	ldp x14,x15,[x3,#RECORD_SP - RECORD_SIZE]
	ccmp x14,x0,#0,eq
	ccmp x15,x2,#0,eq
	b.ne 7f
	sub x3,x3,w2,uxth
	str x3,[x17,#THREAD_TOP]
	.if \level
	stp x30,x3,[sp,#F_CALLER]
	ldr x2,[sp]
	str x2,[sp,#F_RETVAL]
	OPEN_HIT
	.endif
	CALL_HANDLER HOOK_ON_RETURN
	RESTORE \level
	.if \level
	ldr x0,[sp,#F_RETVAL]
	ldp xzr,x1,[sp],#F_SIZE
	.else
	ldp x0,x1,[sp],#F_SIZE
	.endif
	.cfi_def_cfa_offset 0
	.cfi_restore x30
	ret
	.cfi_restore_state
7:	ldr x1,[sp,#KEPT]
	GIVE_UP \name,leave_general,\level
.endm

	ROUTINES_OF_EVERY_LEVEL
