/*
 * Vector and floating-point state. A hit leaves it in the registers, and saves it only around a full handler or a
 * system call. SAVE_VECTORS and RESTORE_VECTORS keep it in a struct vectors at the stack pointer, and use x2 to x6.
 */
#include "asm.h"

#define SVCR S3_3_C4_C2_2
#define SMSTART_SM .inst 0xd503437f
#define SMSTOP_SM .inst 0xd503427f

	.arch armv8-a+sve

.macro NEON do
	\do {v0.16b-v3.16b},[x6],#64
	\do {v4.16b-v7.16b},[x6],#64
	\do {v8.16b-v11.16b},[x6],#64
	\do {v12.16b-v15.16b},[x6],#64
	\do {v16.16b-v19.16b},[x6],#64
	\do {v20.16b-v23.16b},[x6],#64
	\do {v24.16b-v27.16b},[x6],#64
	\do {v28.16b-v31.16b},[x6],#64
.endm

.macro PREDICATES do,first
	.irp n,0,1,2,3,4,5,6,7,8,9,10,11,12,13,14,15
	\do p\n,[\first,#\n,mul vl]
	.endr
.endm

.macro EACH_VECTOR do,more:vararg
	.irp n,0,1,2,3,4,5,6,7,8,9,10,11,12,13,14,15,16,17,18,19,20,21,22,23,24,25,26,27,28,29,30,31
	\do \n,\more
	.endr
.endm

.macro MOVE_VECTOR n,do
	\do z\n,[x6,#\n,mul vl]
.endm

/* With x6 at the first vector and x2 at the first predicate. */
.macro SVE do
	PREDICATES \do,x2
	EACH_VECTOR MOVE_VECTOR,\do
.endm

.macro OPEN_FRAME size
	stp x29,x30,[sp,#-\size]!
	.cfi_def_cfa_offset \size
	.cfi_rel_offset x29,0
	.cfi_rel_offset x30,8
	mov x29,sp
	.cfi_def_cfa_register x29
.endm

.macro CLOSE_FRAME size
	mov sp,x29
	ldp x29,x30,[sp],#\size
	.cfi_def_cfa sp,0
	.cfi_restore x29
	.cfi_restore x30
.endm

/* Takes scalable_features. Leaves SME_BIT set only in streaming mode, and 0 if there are no scalable registers now. */
.macro FIND_MODE mode,temporary
	tbz \mode,#SME_BIT,1f
	mrs \temporary,SVCR
	and \mode,\mode,#1 << SVE_BIT
	tbz \temporary,#0,1f
	mov \mode,#1 << SVE_BIT | 1 << SME_BIT
1:
.endm

/* Pushes a vector that has a bit set in the lanes of p0, and notes that in x6. */
.macro PUSH_IF_LOST n,unused
	cmpne p1.b,p0/z,z\n\().b,#0
	b.none 1f
	addvl sp,sp,#-1
	str z\n,[sp]
	orr x6,x6,#1 << \n
1:
.endm

/* In the order of the pushes, with x30 above the next. */
.macro LOAD_IF_LOST n,unused
	tbz x6,#\n,1f
	addvl x30,x30,#-1
	ldr z\n,[x30]
1:
.endm

#define KEPT_CONTROL 16 /* ffr, or in streaming mode fpsr, which a change of mode overwrites */
#define KEPT_FRAME 48

/*
 * A system call for light handlers, with scalable_features in x9. The kernel zeroes all of a vector but its low 128
 * bits, and in streaming mode those too. Only vectors that this would change are saved, since the stack may be small.
 *
 * handler_analysis.c knows a copy of it in another module by its bytes, so nothing in it may need a relocation.
 */
FUNCTION svc_keeping_vectors,4
	FIND_MODE x9,x6
	cbnz x9,2f
	svc #0
	ret
2:	OPEN_FRAME KEPT_FRAME
	addvl sp,sp,#-2
	PREDICATES str,sp
	add x6,x29,#KEPT_CONTROL
	ptrue p0.b
	tbz x9,#SME_BIT,3f
	mrs x30,fpsr
	str x30,[x6]
	b 4f
3:	rdffr p1.b
	str p1,[x6]
	ptrue p1.b,vl16
	not p0.b,p0/z,p1.b
4:	mov x6,#0
	EACH_VECTOR PUSH_IF_LOST
	svc #0
	add x30,x29,#KEPT_CONTROL
	tbnz x9,#SME_BIT,5f
	ldr p0,[x30]
	wrffr p0.b
	b 6f
5:	SMSTART_SM
	ldr x30,[x30]
	msr fpsr,x30
6:	addvl x9,x29,#-2
	mov x30,x9
	EACH_VECTOR LOAD_IF_LOST
	PREDICATES ldr,x9
	CLOSE_FRAME KEPT_FRAME
	ret
END svc_keeping_vectors
LABEL svc_keeping_vectors_end

/* To write a NEON register zeroes the rest of its vector. */
.macro NARROW_VECTOR n,unused
	mov v\n\().16b,v\n\().16b
.endm

FUNCTION arch_narrow_vectors,4
	adrp x9,scalable_features
	ldr x9,[x9,#:lo12:scalable_features]
	FIND_MODE x9,x6
	cmp x9,#1 << SVE_BIT
	b.ne 2f
	EACH_VECTOR NARROW_VECTOR
2:	ret
END arch_narrow_vectors

/* Lowers the stack pointer, has fpcr in x2, and leaves SME's streaming mode, where only integer code can run. */
.macro SAVE_VECTORS
	adrp x5,scalable_features
	ldr x5,[x5,#:lo12:scalable_features]
	mrs x3,fpsr
	FIND_MODE x5,x2
	cbnz x5,2f
	mov x4,#16
	sub sp,sp,#V_REGISTERS + 32 * 16
	add x6,sp,#V_REGISTERS
	NEON st1
	b 4f
2:	rdvl x4,#1
	addvl sp,sp,#-3
	mov x2,sp
	addvl sp,sp,#-32
	mov x6,sp
	sub sp,sp,#V_REGISTERS
	SVE str
	tbnz x5,#SME_BIT,3f
	rdffr p0.b
	str p0,[x2,#16,mul vl]
	b 4f
3:	SMSTOP_SM
4:	mrs x2,fpcr
	stp x3,x2,[sp,#V_FPSR]
	stp x4,x5,[sp,#V_LENGTH]
.endm

.macro RESTORE_VECTORS
	ldp x4,x5,[sp,#V_LENGTH]
	add x6,sp,#V_REGISTERS
	cbnz x5,1f
	NEON ld1
	b 4f
1:	add x2,x6,x4,lsl #5
	tbz x5,#SME_BIT,2f
	SMSTART_SM
	b 3f
2:	ldr p0,[x2,#16,mul vl]
	wrffr p0.b
3:	SVE ldr
	/* Writing these stalls some processors, and they have seldom changed. */
4:	ldp x3,x4,[sp,#V_FPSR]
	mrs x2,fpsr
	cmp x2,x3
	b.eq 5f
	msr fpsr,x3
5:	mrs x2,fpcr
	cmp x2,x4
	b.eq 6f
	msr fpcr,x4
6:
.endm

/* arch_call_full(frame, data, handler). The agent's Go sites have the same frame. */
FUNCTION arch_call_full,4
#ifdef AGENT
LABEL arch_go_call_full
#endif
	OPEN_FRAME 16
	mov x16,x2
	SAVE_VECTORS
	cbz x2,1f
	msr fpcr,xzr
1:	mov x2,sp
	str x2,[x0,#F_STATE + STATE_VECTORS]
	blr x16
	RESTORE_VECTORS
	CLOSE_FRAME 16
	ret
END arch_call_full

FUNCTION scalable_length,4
	adrp x9,scalable_features
	ldr x9,[x9,#:lo12:scalable_features]
	FIND_MODE x9,x6
	mov x0,#0
	cbz x9,2f
	rdvl x0,#1
2:	ret
END scalable_length
