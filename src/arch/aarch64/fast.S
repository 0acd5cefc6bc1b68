/*
 * The fast routines: one probe on a function's entry, in assembly. They start as those of hit.S do, and give up to
 * them: by label 9, or by 8 once the thread is marked and the flags are in the frame.
 *
 * The narrow routines serve the paths below wide. Their handlers leave x5 to x7 alone, and below atomic x4 too, so they
 * keep their own state there: the thread in x5. Such a handler loads nothing from its hit but arguments, the result
 * and call data. It cannot reach the thread's records either, so their top moves only as the mark is cleared.
 */
#include "asm.h"

/* The wide routines have their own use for three fields of the frame. */
#define STUB F_RESUME
#define KEPT F_NEXT

#if THREAD_TOP != THREAD_MARK + 8
#error "one store sets the mark and the top"
#endif

#define KEY_PATH (HOOK_KEY + KEY_PATH_SHIFT / 8)
#define KEY_DATA_BITS (0xffff & -(2 * RECORD_SIZE)) /* one of them is set if the hook has call data */

.macro LOAD_RETURN_TABLE buckets,slots
#ifdef AGENT
	adrp \buckets,return_buckets
	add \buckets,\buckets,#:lo12:return_buckets
	adrp \slots,return_slots
	ldr \slots,[\slots,#:lo12:return_slots]
#else
	adrp \slots,cpu
	ldp \buckets,\slots,[\slots,#CPU_BUCKETS]
#endif
.endm

/* Leaves the first slot that may be this call's. Each load depends on the one before, which orders them. */
.macro FIRST_SLOT slot,offset
	LOAD_RETURN_TABLE x2,x3
	add w\offset,w30,w1
	and w\offset,w\offset,#RETURN_BUCKETS - 1
	ldr w\offset,[x2,x\offset,lsl #2]
	add \slot,x3,x\offset
.endm

/*
 * Label 11 goes back to label 10 with the next slot. Label 12: a record with our own stack pointer is live only if this
 * is a tail call.
 */
.macro OPEN_CALL_RARELY slot,offset,temporary
11:	ldr w\offset,[\slot,#SLOT_NEXT]
	cbz w\offset,8f
	LOAD_RETURN_TABLE \slot,x3
	add \slot,x3,x\offset
	b 10b
12:	b.lo 8f
	ldr \temporary,[\slot,#SLOT_CALLER]
	cmp \temporary,x30
	b.ne 13b
.endm

.macro STUB_OF stub,slot
	sub \stub,\slot,#POOL_SIZE / 2
	sub \stub,\stub,#POOL_SIZE / 2
.endm

/* Leaves the frame in x0, and the flags as they were. The hook is to be loaded after this; see grace_period.c. */
.macro MARK thread
	ldp x2,x3,[x1,#SITE_TAG]
	mrs \thread,tpidr_el0
	ldr \thread,[\thread,x3]
#ifdef AGENT
	cbz \thread,9f
#endif
	ldr x3,[\thread,#THREAD_MARK]
	cbnz x3,9f
	mov x0,sp
	bfi x2,x0,#MARK_FRAME_SHIFT,#64 - MARK_FRAME_SHIFT
	str x2,[\thread,#THREAD_MARK]
.endm

/* With the site in x1, and x30 as it was. */
.macro GIVE_UP name,general,thread,path,with_x6=1
	.cfi_restore x30
8:	str xzr,[\thread,#THREAD_MARK]
	ldr x2,[sp,#F_FLAGS]
	msr nzcv,x2
9:	SCRATCH ldp,\path,\with_x6
	b \general
END \name
.endm

.macro NARROW name,path,with_x6=1
ROUTINE \name
	SCRATCH stp,\path,\with_x6
	MARK x5
.endm

/* Leaves `eq` if the key has this path, and no call data. */
.macro COMPARE_KEY key,temporary,path
	and \temporary,\key,#0xff << KEY_PATH_SHIFT | KEY_DATA_BITS
	cmp \temporary,#(\path + PATH_RETURNS) << KEY_PATH_SHIFT
.endm

.macro ENTER_NARROW name,path,resume,with_x6=1
NARROW \name,\path,\with_x6
	ldp x3,\resume,[x1,#SITE_SOLE]
	SAVE_LINK
	ldrb w2,[x3,#KEY_PATH]
	cmp w2,#\path
	b.ne 8f
	ldp x2,x1,[x3,#HOOK_ON_ENTRY]
	blr x2
	str xzr,[x5,#THREAD_MARK]
	mov x0,\resume
	RESTORE \path,\with_x6
	br x0
	GIVE_UP \name,enter_general,x5,\path,\with_x6
.endm

/* One branch decides the usual case, and label 3 takes the others step by step. The slot stays in x6. */
.macro ENTER_NARROW_RETURN name,path
NARROW \name,\path
	ldp x4,x3,[x1,#SITE_SOLE]
	mrs x2,nzcv
	stp x2,x3,[sp,#F_FLAGS]
	FIRST_SLOT x6,7
	ldr x2,[x4,#HOOK_KEY]
	COMPARE_KEY w2,w3,\path
	ldp x3,x7,[x6,#SLOT_RETURN_ADDRESS]
	ccmp x3,x30,#0,eq
	ccmp x7,x1,#0,eq
	ldp x7,x3,[x5,#THREAD_TOP]
	ccmp x3,x7,#0,eq
	ldur x3,[x7,#RECORD_SP - RECORD_SIZE]
	ccmp x3,x0,#0,hi
	b.ls 3f
4:	stp x0,x2,[x7],#RECORD_SIZE
	.cfi_escape DW_CFA_expression, 30, 2, DW_OP_breg(6), SLOT_RETURN_ADDRESS
	ldp x2,x1,[x4,#HOOK_ON_ENTRY]
	blr x2
	stp xzr,x7,[x5,#THREAD_MARK]
	ldp x2,x0,[sp,#F_FLAGS]
	msr nzcv,x2
	STUB_OF x30,x6
	.cfi_escape DW_CFA_expression, 30, 8, DW_OP_breg(30), SLOT_RETURN_ADDRESS, DW_OP_const4u, BYTES4(POOL_SIZE), \
		DW_OP_plus
	SCRATCH ldp,\path
	br x30
	.cfi_restore x30
3:	ubfx w7,w2,#KEY_PATH_SHIFT,#8
	cmp w7,#\path + PATH_RETURNS
	b.ne 8f
10:	ldp x3,x7,[x6,#SLOT_RETURN_ADDRESS]
	cmp x3,x30
	ccmp x7,x1,#0,eq
	b.ne 11f
	ldp x7,x3,[x5,#THREAD_TOP]
	sub x3,x3,x7
	cmp x3,w2,uxth
	b.lo 8f
	ldur x3,[x7,#RECORD_SP - RECORD_SIZE]
	cmp x3,x0
	b.ls 12f
13:	str x7,[sp,#F_CALL_DATA]
	uxth w3,w2
14:	subs w3,w3,#16
	b.eq 4b
	stp xzr,xzr,[x7],#16
	b 14b
	OPEN_CALL_RARELY x6,7,x3
	GIVE_UP \name,enter_general,x5,\path
.endm

/* Pops the call's record. Nested hits push none, so its data stays intact. Label 3 is for a call that has some. */
.macro LEAVE_NARROW name,path,top=x4,with_x6=0
NARROW \name,\path,\with_x6
	SAVE_LINK
	ldr \top,[x5,#THREAD_TOP]
	ldp x2,x30,[\top,#-RECORD_SIZE]!
	COMPARE_KEY w30,w3,\path
	ccmp x2,x0,#0,eq
	ldr x3,[x1,#SITE_SOLE]
	ldr x2,[x3,#HOOK_KEY]
	ccmp x2,x30,#0,eq
	b.ne 3f
4:	ldp x1,x2,[x3,#HOOK_DATA]
	blr x2
	stp xzr,\top,[x5,#THREAD_MARK]
	RESTORE \path,\with_x6
	ldp x0,x1,[sp],#F_SIZE
	RETURN
3:	cmp x2,x30
	ubfx w30,w2,#KEY_PATH_SHIFT,#8
	ccmp w30,#\path + PATH_RETURNS,#0,eq
	ldr x30,[\top,#RECORD_SP]
	ccmp x30,x0,#0,eq
	add \top,\top,#RECORD_SIZE
	sub \top,\top,w2,uxth
	str \top,[sp,#F_CALL_DATA]
	b.eq 4b
	ldr x30,[sp,#F_X30]
	GIVE_UP \name,leave_general,x5,\path,\with_x6
.endm

/* Once the frame is popped. What follows has it again. */
.macro RETURN
	.cfi_remember_state
	.cfi_def_cfa_offset 0
	.cfi_restore x30
	ret
	.cfi_restore_state
.endm

/* Leaves the thread in x17, the hook in x16 and `resume` in x15. */
.macro WIDE name,path
ROUTINE \name
	SCRATCH stp,PATH_WIDE
	SAVE_LINK
	MARK x17
	ldp x16,x15,[x1,#SITE_SOLE]
	ldrb w2,[x16,#KEY_PATH]
	cmp w2,#\path
	b.ne 8f
.endm

/* Label 6 looks through a return stub, and comes back to label 5 with the real caller in x30. */
.macro FIND_CALLER
	adrp x4,return_stubs
	ldr x4,[x4,#:lo12:return_stubs]
	sub x4,x30,x4
	tst x4,#-POOL_SIZE
	b.eq 6f
.endm

.macro FIND_CALLER_RARELY
6:	add x4,x30,#POOL_SIZE / 2
	add x4,x4,#POOL_SIZE / 2
	ldur x30,[x4,#SLOT_CALLER - ARCH_STUB_RETURN]
	b 5b
.endm

/* With the handler in x2 and its data in x1. Leaves `resume` in x0. */
.macro CALL_WIDE
	add x4,sp,#F_SIZE
	stp xzr,x4,[sp,#F_SKIPPED]
	stp x15,x17,[sp,#KEPT]
	blr x2
	ldp x0,x17,[sp,#KEPT]
	str xzr,[x17,#THREAD_MARK]
.endm

/* Label 2 skips the function, and comes back to label 1. */
.macro RUN_WIDE_ENTRY
	ldp x2,x1,[x16,#HOOK_ON_ENTRY]
	CALL_WIDE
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

.macro ENTER_WIDE name
WIDE \name,PATH_WIDE
	FIND_CALLER
5:	str x30,[sp,#F_CALLER]
	RUN_WIDE_ENTRY
1:	RESTORE PATH_WIDE
	br x0
	SKIP
	FIND_CALLER_RARELY
	GIVE_UP \name,enter_general,x17,PATH_WIDE
.endm

.macro ENTER_WIDE_RETURN name
WIDE \name,PATH_WIDE_RETURN
	FIRST_SLOT x14,7
10:	ldp x3,x7,[x14,#SLOT_RETURN_ADDRESS]
	cmp x3,x30
	ccmp x7,x1,#0,eq
	b.ne 11f
	ldp x3,x5,[x17,#THREAD_TOP]
	ldur x2,[x3,#RECORD_SP - RECORD_SIZE]
	cmp x2,x0
	b.ls 12f
13:	ldr x2,[x16,#HOOK_KEY]
	add x6,x3,w2,uxth
	cmp x6,x5
	b.hi 8f
	ldr x4,[x14,#SLOT_CALLER]
	stp x4,x3,[sp,#F_CALLER]
	/* With no call data this zeroes the record itself. */
	sub x4,x6,#RECORD_SIZE
14:	stp xzr,xzr,[x3],#16
	cmp x3,x4
	b.lo 14b
	stp x0,x2,[x4,#RECORD_SP]
	str x6,[x17,#THREAD_TOP]
	STUB_OF x14,x14
	str x14,[sp,#STUB]
	RUN_WIDE_ENTRY
1:	ldp x2,x30,[sp,#F_FLAGS]
	msr nzcv,x2
	SCRATCH ldp,PATH_WIDE
	br x30
	SKIP
	OPEN_CALL_RARELY x14,7,x7
	GIVE_UP \name,enter_general,x17,PATH_WIDE
.endm

.macro LEAVE_WIDE name
WIDE \name,PATH_WIDE_RETURN
	ldr x3,[x17,#THREAD_TOP]
	ldr x2,[x16,#HOOK_KEY]
	ldp x4,x5,[x3,#RECORD_SP - RECORD_SIZE]
	cmp x4,x0
	ccmp x5,x2,#0,eq
	b.ne 8f
	sub x3,x3,w2,uxth
	str x3,[x17,#THREAD_TOP]
	FIND_CALLER
5:	stp x30,x3,[sp,#F_CALLER]
	ldp x1,x2,[x16,#HOOK_DATA]
	CALL_WIDE
	RESTORE PATH_WIDE
	ldr x0,[sp,#F_RETVAL]
	ldp xzr,x1,[sp],#F_SIZE
	RETURN
	FIND_CALLER_RARELY
	GIVE_UP \name,leave_general,x17,PATH_WIDE
.endm

	ENTER_NARROW enter_minimal,PATH_MINIMAL,x4,with_x6=0
	ENTER_NARROW enter_light,PATH_LIGHT,x6
	ENTER_NARROW enter_atomic,PATH_ATOMIC,x6
	ENTER_WIDE enter_wide
	ENTER_NARROW_RETURN enter_minimal_return,PATH_MINIMAL
	ENTER_NARROW_RETURN enter_light_return,PATH_LIGHT
	ENTER_NARROW_RETURN enter_atomic_return,PATH_ATOMIC
	ENTER_WIDE_RETURN enter_wide_return
	LEAVE_NARROW leave_minimal,PATH_MINIMAL
	LEAVE_NARROW leave_light,PATH_LIGHT
	LEAVE_NARROW leave_atomic,PATH_ATOMIC,x6,with_x6=1
	LEAVE_WIDE leave_wide
