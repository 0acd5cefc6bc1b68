/*
 * The routines that a detour or a return stub jumps to. Each starts with the frame made, the program's x0 and x1 in it,
 * and the site in x1; after a return, x30 points at the stub's slot. No branch can restore its own register, so each
 * leaves through code that pops x0 and x1. At a function's entry and return they unwind as if they were the function.
 */
#include "frame.h"

#define DWARF_PC 32

/* The fast routines have their own use for three fields of the frame. */
#define STUB F_RESUME
#define KEPT F_NEXT

	.text

.macro ROUTINE name
	.p2align 6
	.globl \name
	.hidden \name
	.type \name,%function
\name:
	.cfi_startproc
	.cfi_def_cfa_offset F_SIZE
.endm

.macro END name
	.cfi_endproc
	.size \name,.-\name
.endm

.macro PAIR do,a,b
	.if \a < 8
	\do x\a,x\b,[sp,#8 * \a]
	.else
	\do x\a,x\b,[sp,#F_X8 + 8 * (\a - 8)]
	.endif
.endm

/* How much a handler may do. Above BARE it has a hit. */
#define BARE 0
#define LEAN 1
#define LIGHT 2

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

.macro REST do
	PAIR \do,18,19
	PAIR \do,20,21
	PAIR \do,22,23
	PAIR \do,24,25
	PAIR \do,26,27
	PAIR \do,28,29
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

/* Says that the pc is at this offset from the CFA. libgcc knows no size for that column, so it must be a value. */
.macro DESCRIBE_PC offset
	.cfi_escape 0x16, DWARF_PC, 4, 0x08, F_SIZE - \offset, 0x1c, 0x06
.endm

/*
 * A system call discards SVE state, and the core may make one, so these save the vector registers before anything else.
 * Inside a function they unwind like a signal frame. After an instruction, the detour has set pc and origin.
 */
.macro GENERAL name,core,inside=0,after=0,returned=0
ROUTINE \name
	.cfi_personality 0x1b,hit_personality
	.if \inside
	.cfi_signal_frame
	.cfi_return_column DWARF_PC
	.cfi_undefined DWARF_PC
	.endif
	SAVE LIGHT,\returned
.Lsaved_\name:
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
	RESTORE LIGHT
	ldp x0,x1,[sp,#F_RESUME]
	br x1
	.cfi_restore_state
1:	mov x0,x19
	bl jump_to_frame
END \name
.endm

	.globl arch_general_start, arch_general_end
	.hidden arch_general_start, arch_general_end
arch_general_start:
	GENERAL enter_general,hit_enter
	GENERAL inside_general,hit_enter,inside=1
	GENERAL after_general,hit_after,inside=1,after=1
	GENERAL leave_general,hit_leave,returned=1
	GENERAL far_general,jump_far,inside=1,after=1
arch_general_end:

ROUTINE resume_and_return
	ldp x0,x1,[sp],#F_SIZE
	.cfi_def_cfa_offset 0
	ret
END resume_and_return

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
 * which is `resume`, or x1. The order of the store and the load is argued in thread.c.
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
	b .Lsaved_\general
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
	adr x0,resume_and_return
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

	ENTER enter_bare,PATH_BARE,BARE
	ENTER enter_lean,PATH_LEAN,LEAN
	ENTER enter_light,PATH_LIGHT,LIGHT
	ENTER_RETURN enter_bare_return,PATH_BARE_RETURN,BARE
	ENTER_RETURN enter_lean_return,PATH_LEAN_RETURN,LEAN
	ENTER_RETURN enter_light_return,PATH_LIGHT_RETURN,LIGHT
	LEAVE leave_bare,PATH_BARE_RETURN,BARE
	LEAVE leave_lean,PATH_LEAN_RETURN,LEAN
	LEAVE leave_light,PATH_LIGHT_RETURN,LIGHT

	.section .note.GNU-stack,"",%progbits
